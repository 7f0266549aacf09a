//! A file from whose copy no change leaves, such as a harness's settings.

use std::io;

use super::store::Store;
use crate::host::git::reserved;
use crate::host::notice::Notice;
use crate::host::substitute::BASE;

/// The copy has `added` after the real file's text.
pub fn sync(store: &Store, added: &[u8]) -> io::Result<Vec<Notice>> {
    let real = store.read_real()?;
    let real = if reserved::is_reserved(&real) { &[][..] } else { &real };
    let real = &[real, added].concat()[..];
    let base = store.read_record(BASE);
    let copy = store.read_copy().unwrap_or_default();
    if base.as_deref() == Some(real) {
        let name = store.name();
        let notice = if copy.is_empty() {
            Notice::Emptied { name, copy: store.substitute.copy() }
        } else {
            Notice::Private(name)
        };
        return Ok(if store.is_news(&copy)? && copy != real { vec![notice] } else { Vec::new() });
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
