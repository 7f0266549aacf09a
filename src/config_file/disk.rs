//! Reads and replaces the file.

use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

/// `None` if there is no such file.
pub fn read(file: &Path) -> io::Result<Option<String>> {
    match std::fs::read_to_string(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some),
    }
}

/// Replaces the file in one step, with its mode and behind any link. Only its owner can read a new one.
pub fn replace(file: &Path, text: &str) -> io::Result<()> {
    // A link is written through, and never replaced, even if its target is missing.
    let file = if file.is_symlink() { file.canonicalize()? } else { file.to_owned() };
    let folder = file.parent().unwrap_or(&file);
    std::fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(text.as_bytes())?;
    if let Ok(old) = file.metadata() {
        new.as_file().set_permissions(old.permissions())?;
        // Only root can give a file away, and only root needs to.
        let _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
    }
    new.as_file().sync_all()?;
    new.persist(file).map(drop).map_err(Into::into)
}
