//! The home folder of one launch, and the way of a harness's answers back to the user's files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde_json::Value;
use tempfile::TempDir;

use super::copies::overwrite;
use crate::config_file;
use crate::failure::{Cannot, Result};
use crate::gateway::trust;
use crate::host::disk;
use crate::host::harness::{self, MAX_FILE_BYTES, answers};
use crate::policy::{AnswerFile, HarnessFacts, Machine, trusted};

/// Claude Code remembers a key by so much of its end.
const KEY_ENDING: usize = 20;

/// It is removed when this is dropped.
pub struct HarnessHome {
    folder: TempDir,
    /// The end of each real key, and of its placeholder.
    key_endings: Vec<(String, String)>,
}

impl HarnessHome {
    pub fn new(machine: &Machine) -> Result<Self> {
        let attempt = "make the harness's home folder";
        let folder = tempfile::Builder::new()
            .prefix("harness-")
            .tempdir_in(&machine.workspace.state)
            .cannot(attempt)?;
        let home = Self { folder, key_endings: Vec::new() };
        fs::create_dir(home.path()).cannot(attempt)?;
        Ok(home)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    /// Makes one file of the system's authorities and those that `harness` is told to add, if there are any.
    pub fn authorities(&self, machine: &Machine, harness: &str) -> Result<Option<PathBuf>> {
        let mut bundles = Vec::new();
        for name in harness::authority_variables(harness) {
            let written = machine.variable(name).and_then(|file| file.to_str()).unwrap_or_default();
            let file = trusted::ca_file(machine, Some(written), &format!("{name},"))?;
            bundles.extend(file.as_deref().map(trust::certificates_in));
        }
        if bundles.is_empty() {
            return Ok(None);
        }
        bundles.push(match trusted::ca_file(machine, None, "the CA bundle")? {
            Some(file) => trust::certificates_in(&file),
            None => trust::system_bundle(),
        });
        let file = self.folder.path().join("authorities.pem");
        fs::write(&file, bundles.join(&b'\n')).cannot("write the harness's authorities")?;
        Ok(Some(file))
    }

    /// Gives the harness a copy of each file that it must be able to rewrite.
    pub fn fill(&mut self, machine: &Machine, harness: &HarnessFacts) -> Result<()> {
        let ending = |key: &str| {
            key.get(key.len().saturating_sub(KEY_ENDING)..).map(|end| format!("\"{end}\""))
        };
        for (variable, placeholder) in &harness.placeholders {
            let real = machine.variable(variable).and_then(|key| ending(key.to_str()?));
            self.key_endings.extend(real.zip(ending(placeholder)));
        }
        for file in harness.answer_files.iter().filter(|file| file.is_copied) {
            let Some(text) = config_file::read(&file.path)
                .cannot(format_args!("read {}", file.path.display()))?
            else {
                continue;
            };
            let text =
                self.key_endings.iter().fold(text, |text, (real, fake)| text.replace(real, fake));
            config_file::replace(&self.copy_of(file), &text)
                .cannot("copy the harness's settings")?;
        }
        Ok(())
    }

    /// Carries the answers in the copies over to the real files.
    pub fn save_answers(&self, harness: &HarnessFacts) -> io::Result<()> {
        for file in harness.answer_files.iter().filter(|file| file.is_copied) {
            let Ok(copy) = disk::read_exactly(&self.copy_of(file), MAX_FILE_BYTES) else {
                continue;
            };
            let copy = String::from_utf8_lossy(&copy).into_owned();
            let copy =
                self.key_endings.iter().fold(copy, |text, (real, fake)| text.replace(fake, real));
            let Ok(written) = config_file::parse(&file.path, &copy) else { continue };
            let text = config_file::read(&file.path)?.unwrap_or_default();
            let real = parse(&file.path, &text)?;
            let answered = answers::taken(&real, &written, &file.keys);
            if answered != real {
                let text = config_file::rewritten(&file.path, &text, &answered);
                config_file::replace(
                    &file.path,
                    &text.map_err(|cause| io::Error::other(cause.to_string()))?,
                )?;
            }
        }
        Ok(())
    }

    fn copy_of(&self, file: &AnswerFile) -> PathBuf {
        self.path().join(file.path.file_name().unwrap_or_default())
    }
}

/// Gives `file` the answers in `text`, if those are all that is new in it. Returns whether it did.
pub fn save_only_answers(file: &AnswerFile, text: &[u8]) -> io::Result<bool> {
    let Ok(written) = parse(&file.path, &String::from_utf8_lossy(text)) else { return Ok(false) };
    let old = match disk::read_exactly(&file.path, MAX_FILE_BYTES) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        old => old?,
    };
    let old = String::from_utf8(old).map_err(io::Error::other)?;
    let answered = answers::taken(&parse(&file.path, &old)?, &written, &file.keys);
    if answered != written {
        return Ok(false);
    }
    // Not the harness's own text, which its parser might read in another way than ours does.
    let new = config_file::rewritten(&file.path, &old, &answered)
        .map_err(|cause| io::Error::other(cause.to_string()))?;
    // In place, because a sandbox's protection goes by the inode.
    overwrite(&file.path, OFlags::WRONLY | OFlags::CREATE, new.as_bytes())?;
    Ok(true)
}

fn parse(file: &Path, text: &str) -> io::Result<Value> {
    config_file::parse(file, text).map_err(|cause| io::Error::other(cause.to_string()))
}
