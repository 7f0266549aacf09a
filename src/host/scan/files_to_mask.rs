//! The files whose values the redactor must know.
//!
//! A covered dotenv file's values can come back through git's history and through logs, and a
//! sensitive file can simply be printed.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::findings::Findings;
use super::sensitive;
use crate::failure::{Failure, Result};
use crate::redact::Hint;

/// A larger file is data, whatever its name.
const MAX_SENSITIVE_BYTES: u64 = 64 << 10;
const MAX_TOTAL_BYTES: u64 = 32 << 20;

#[derive(Clone)]
pub struct FileToMask {
    pub path: PathBuf,
    /// `None` for a covered dotenv file.
    pub hint: Option<Hint>,
    pub size: u64,
    /// Its inode and change time, which differ once it has other contents.
    pub version: (u64, i64, i64),
}

impl FileToMask {
    /// `None` if there is nothing to mask in it.
    pub fn at(path: &Path, hint: Option<Hint>) -> Option<Self> {
        let found = path.metadata().ok().filter(Metadata::is_file)?;
        let version = (found.ino(), found.ctime(), found.ctime_nsec());
        (found.len() > 0 && (hint.is_none() || found.len() <= MAX_SENSITIVE_BYTES)).then(|| Self {
            path: path.to_owned(),
            hint,
            size: found.len(),
            version,
        })
    }
}

pub fn list(findings: &Findings) -> Result<Vec<FileToMask>> {
    let covered = findings.protections.covered.keys().filter(|path| sensitive::is_dotenv(path));
    let dotenv = covered
        .chain(&findings.dotenv_behind_symlinks)
        .chain(&findings.tracked_dotenv)
        .map(|path| (path, None));
    let sensitive = findings.sensitive.iter().map(|(path, hint)| (path, Some(*hint)));
    let files = dotenv.chain(sensitive).filter_map(|(path, hint)| FileToMask::at(path, hint));
    let files = Vec::from_iter(files);
    let total = files.iter().fold(0, |total, file| file.size.saturating_add(total));
    match files.iter().max_by_key(|file| file.size) {
        Some(largest) if total > MAX_TOTAL_BYTES => Err(Failure::error(format!(
            "the dotenv files and other files with a secret's name hold over 32 MiB, which is too much to mask. The \
             largest is {}. Ask the operator to remove those that hold no secret, or to list them in `not_secret`",
            largest.path.display()
        ))),
        _ => Ok(files),
    }
}
