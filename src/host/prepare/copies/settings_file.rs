//! A harness's file of settings. No change leaves the copy.

use std::io;

use super::store::Store;
use crate::host::git::reserved;
use crate::host::notice::Notice;
use crate::host::substitute::BASE;

pub fn sync(store: &Store) -> io::Result<Vec<Notice>> {
    let real = store.read_real()?;
    let real = if reserved::is_reserved(&real) { &[][..] } else { &real };
    let base = store.read_record(BASE);
    let copy = store.read_copy().unwrap_or_default();
    if base.as_deref() == Some(real) {
        let is_news = store.is_news(&copy)? && copy != real;
        return Ok(if is_news { vec![Notice::Private(store.name())] } else { Vec::new() });
    }

    store.write_copy(real)?;
    store.write_record(BASE, real)?;
    if base.is_some_and(|base| copy != base && copy != real) {
        let name = store.name();
        return Ok(vec![Notice::Line(format!(
            "{name} has changed outside, and that replaces the sandbox's own version"
        ))]);
    }
    Ok(Vec::new())
}
