//! A dotenv file. An edit of its twin reaches it, unless that would lose or misplace a secret.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::store::Store;
use crate::credential::has_same_value;
use crate::host::dotenv::{self, Content, Hidden, Refusal};
use crate::host::notice::Notice;
use crate::host::scan::dotenv::MAX_BYTES;
use crate::host::substitute::{BASE, Substitute};

const RECORD: &str = "twin";

/// What the twin was made from.
#[derive(Serialize, Deserialize)]
struct Base {
    /// Of the real file and its credentials' keys.
    digest: Vec<u8>,
    hidden: Vec<Hidden>,
    twin: String,
    /// The twin's, when it was made.
    mode: u32,
}

pub fn sync(store: &Store, credential_keys: &[String]) -> io::Result<Vec<Notice>> {
    let real = store.read_real()?;
    let real = str::from_utf8(&real).map_err(io::Error::other)?;
    let base: Option<Base> =
        store.read_record(RECORD).and_then(|record| postcard::from_bytes(&record).ok());
    let copy = store.read_copy().unwrap_or_default();
    let is_edited = base.as_ref().is_some_and(|base| base.twin.as_bytes() != copy);
    let name = store.name();
    let refusal = |reason: &dyn std::fmt::Display| {
        vec![Notice::Undone(format!("{name} is as it was, because {reason}"))]
    };

    let Some(mut base) = base.filter(|base| base.digest == digest(real, credential_keys)) else {
        if dotenv::content(real) == Content::Unknown {
            return Err(io::Error::other("it is no longer a dotenv file"));
        }
        let hidden = dotenv::hide(real, credential_keys);
        let twin = dotenv::twin(real, &hidden);
        store.write_copy(twin.as_bytes())?;
        save(
            store,
            &Base { digest: digest(real, credential_keys), hidden, twin, mode: store.copy_mode()? },
        )?;
        let lost = Notice::Undone(format!(
            "someone else has changed {name} meanwhile, so your change to it is undone. Make it again"
        ));
        return Ok(if is_edited { vec![lost] } else { Vec::new() });
    };
    let mode = store.copy_mode()?;
    if mode != base.mode {
        store.narrow_real_mode(mode)?;
        base.mode = mode;
        save(store, &base)?;
    }
    if !is_edited {
        return Ok(Vec::new());
    }

    let undo = |reason: &dyn std::fmt::Display| {
        store.write_copy(base.twin.as_bytes())?;
        Ok(refusal(reason))
    };
    let Some(edited) = String::from_utf8(copy).ok().filter(|text| !text.contains('\0')) else {
        return undo(&"the new text is not UTF-8");
    };
    let restored = match dotenv::restore(real, &base.hidden, &edited, credential_keys) {
        Ok(restored) => restored,
        Err(reason) => {
            return undo(&format_args!(
                "{reason}. Change only other lines, or ask the person to edit it"
            ));
        }
    };
    let new = Zeroizing::new(restored.real);
    if let Some(key) =
        credential_keys.iter().find(|key| !has_same_value([real.as_bytes(), new.as_bytes()], key))
    {
        return undo(&Refusal::TouchesCredential(key.clone()));
    }
    if new.len() as u64 > MAX_BYTES || dotenv::content(&new) == Content::Unknown {
        return undo(&"it would no longer be a dotenv file of at most 1 MiB");
    }
    if let Err(cause) = store.write_real(new.as_bytes()) {
        return undo(&format_args!("it cannot be written: {cause}"));
    }
    save(
        store,
        &Base {
            digest: digest(&new, credential_keys),
            hidden: restored.hidden,
            twin: edited,
            mode: base.mode,
        },
    )?;
    let stray = Notice::Line(format!(
        "a secret in {name} is restored only under its own key, so where you copied its placeholder, the real file has the placeholder too"
    ));
    Ok(if restored.has_stray_placeholder { vec![stray] } else { Vec::new() })
}

/// The secrets of the twin as it was last made.
pub fn hidden(substitute: &Substitute) -> Vec<Hidden> {
    let record = std::fs::read(substitute.store.join(RECORD)).unwrap_or_default();
    postcard::from_bytes(&record).map_or(Vec::new(), |base: Base| base.hidden)
}

fn digest(real: &str, credential_keys: &[String]) -> Vec<u8> {
    Sha256::new_with_prefix(credential_keys.join("\n"))
        .chain_update([0])
        .chain_update(real)
        .finalize()
        .to_vec()
}

fn save(store: &Store, base: &Base) -> io::Result<()> {
    store.write_record(BASE, base.twin.as_bytes())?;
    store.write_record(RECORD, &postcard::to_allocvec(base).map_err(io::Error::other)?)
}
