//! The changes that one run of `setup` makes. All are worked out before any is written, so that a
//! broken file leaves the others as they are.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config_file;
use crate::failure::{Cannot, Result};
use crate::harness::record::Record;

pub struct FileChange {
    pub file: PathBuf,
    /// `None` if there is no file.
    pub old: Option<String>,
    pub value: Value,
}

impl FileChange {
    /// It changes nothing so far.
    pub fn of(file: &Path) -> Result<Self> {
        let attempt = format!("merge the settings into {}", file.display());
        let old = config_file::read(file).cannot(&attempt)?;
        let value =
            config_file::parse(file, old.as_deref().unwrap_or_default()).cannot(&attempt)?;
        Ok(Self { file: file.to_owned(), old, value })
    }

    pub fn new_text(&self) -> Result<String> {
        config_file::rewritten(&self.file, self.old.as_deref().unwrap_or_default(), &self.value)
            .cannot(format_args!("merge the settings into {}", self.file.display()))
    }

    /// Keeps the user's own version beside the file, but without the tokens of the `moved` servers.
    pub fn back_up(&self, record: &Record, servers: Option<&str>, moved: &[String]) -> Result<()> {
        let backup = backup_of(&self.file);
        let attempt = format!("write {}", backup.display());
        let own = record.without_changes(&self.file, self.old.as_deref())?;
        let Some(text) = config_file::read(&backup).cannot(&attempt)?.or(own) else {
            return Ok(());
        };
        let mut value = config_file::parse(&self.file, &text).cannot(&attempt)?;
        if let Some(entries) = servers.and_then(|key| value.get_mut(key)?.as_object_mut()) {
            entries.retain(|name, _| !moved.contains(name));
        }
        config_file::replace(
            &backup,
            &config_file::rewritten(&self.file, &text, &value).cannot(&attempt)?,
        )
        .cannot(&attempt)
    }
}

pub fn backup_of(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or(file.to_owned()).with_added_extension("before-wardsh")
}

/// Each change is in the record before it is in its file. Returns whether the file has changed.
pub fn write(record: &mut Record, file: &Path, old: Option<&str>, new: &str) -> Result<bool> {
    if old == Some(new) {
        return Ok(false);
    }
    record.note(file, old, new)?;
    record.save()?;
    config_file::replace(file, new).cannot(format_args!("write {}", file.display()))?;
    Ok(true)
}
