//! What `setup` has changed for one harness, so that `--undo` can take just that out again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::merge::undone;
use super::routing::Harness;
use crate::config_file;
use crate::dirs::private_folder;
use crate::failure::{Cannot, Result};

/// It lies in the state folder, since a harness's files may have tokens in them.
pub struct Record {
    path: PathBuf,
    pub changes: BTreeMap<PathBuf, Change>,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    /// `None` if there was no file.
    pub before: Option<String>,
    pub after: String,
}

impl Record {
    pub fn read(state: &Path, harness: Harness) -> Result<Self> {
        let path = state.join("setup").join(harness.name()).with_extension("json");
        let attempt = format!("read {}", path.display());
        let text = config_file::read(&path).cannot(&attempt)?;
        let changes = serde_json::from_str(text.as_deref().unwrap_or("{}")).cannot(&attempt)?;
        Ok(Self { path, changes })
    }

    /// Notes that `file`, which has `current`, is about to get `new`.
    pub fn note(&mut self, file: &Path, current: Option<&str>, new: &str) -> Result<()> {
        let before = self.without_changes(file, current)?;
        self.changes.insert(file.to_owned(), Change { before, after: new.to_owned() });
        Ok(())
    }

    /// What `file`, which has `current`, would have if `setup` had never run.
    pub fn without_changes(&self, file: &Path, current: Option<&str>) -> Result<Option<String>> {
        let Some((Change { before, after }, current)) = self.changes.get(file).zip(current) else {
            return Ok(current.map(str::to_owned));
        };
        if current == after {
            return Ok(before.clone());
        }
        let attempt = format!("take wardsh out of {}", file.display());
        let parse = |text: &str| config_file::parse(file, text).cannot(&attempt);
        let earlier = before.as_deref().map(parse).transpose()?;
        match undone(Some(&parse(current)?), earlier.as_ref(), Some(&parse(after)?)) {
            None if !current.contains(['#', '/']) => Ok(None),
            left => config_file::rewritten(file, current, &left.unwrap_or(json!({})))
                .cannot(&attempt)
                .map(Some),
        }
    }

    pub fn save(&self) -> Result<()> {
        let attempt = format!("write {}", self.path.display());
        if self.changes.is_empty() {
            return if self.path.exists() {
                std::fs::remove_file(&self.path).cannot(attempt)
            } else {
                Ok(())
            };
        }
        private_folder(self.path.parent().unwrap_or(&self.path))?;
        config_file::replace(&self.path, &serde_json::to_string(&self.changes).cannot(&attempt)?)
            .cannot(&attempt)
    }
}
