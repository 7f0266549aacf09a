//! The twin of a harness's login. Each change reaches the real file, but for a placeholder.

use std::io;

use serde_json::Value;

use super::store::Store;
use crate::credential::oauth;
use crate::host::substitute::BASE;
use crate::policy::OAuthLogin;

pub fn sync(store: &Store, login: &OAuthLogin) -> io::Result<()> {
    let parse = |text: Vec<u8>| serde_json::from_slice::<Value>(&text).ok();
    let base = store.read_record(BASE).and_then(parse);
    let copy = store.read_copy().ok().and_then(parse).filter(Value::is_object);
    if let Some((base, copy)) = base.as_ref().zip(copy.as_ref()).filter(|(base, copy)| base != copy)
    {
        oauth::carry_over(login, base, copy)?;
    }

    let twin = oauth::twin(login)?;
    let text = serde_json::to_vec(&twin)?;
    if copy.as_ref() != Some(&twin) {
        store.write_copy(&text)?;
    }
    if base.as_ref() != Some(&twin) {
        store.write_record(BASE, &text)?;
    }
    Ok(())
}
