//! Keeps the whole of a stream that was cut, for a while, so that the agent can read the rest.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::failure::Failure;

/// For each stream.
const MAX_BYTES: usize = 64 << 20;
/// For each workspace. The oldest files are removed first.
const MAX_TOTAL_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 1000;
const LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// A file that a redacted stream is being written to.
pub struct Saved {
    pub id: String,
    /// False once a write has failed, or the stream has gone over `MAX_BYTES`.
    pub is_whole: bool,
    file: File,
    /// How many more bytes may be written.
    room: usize,
}

impl Saved {
    /// Makes room in `folder`, and begins a file there with `start`.
    pub fn create(folder: &Path, start: &[u8]) -> io::Result<Self> {
        prune(folder);
        let (file, path) =
            tempfile::Builder::new().prefix("o").rand_bytes(9).tempfile_in(folder)?.keep()?;
        let id = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut saved = Self { id, is_whole: true, file, room: MAX_BYTES };
        saved.append(start);
        Ok(saved)
    }

    pub fn append(&mut self, text: &[u8]) {
        let part = &text[..text.len().min(self.room)];
        self.room -= part.len();
        self.is_whole =
            self.is_whole && self.file.write_all(part).is_ok() && part.len() == text.len();
    }
}

fn age(file: &fs::Metadata) -> Duration {
    file.modified().ok().and_then(|then| then.elapsed().ok()).unwrap_or_default()
}

/// Removes what has expired, and the oldest files until one more of the largest size fits.
fn prune(folder: &Path) {
    let Ok(entries) = fs::read_dir(folder) else { return };
    let mut newest_first = Vec::new();
    for entry in entries.flatten() {
        if let Ok(file) = entry.metadata() {
            newest_first.push((age(&file), file.len(), entry.path()));
        }
    }
    newest_first.sort();
    let mut total = MAX_BYTES as u64;
    for (index, (age, size, path)) in newest_first.into_iter().enumerate() {
        total += size;
        if age > LIFETIME || total > MAX_TOTAL_BYTES || index + 1 >= MAX_FILES {
            let _ = fs::remove_file(path);
        }
    }
}

/// The file of the output `id`, if one of `folders` has it and it has not expired.
pub fn find(id: &str, folders: impl IntoIterator<Item = PathBuf>) -> Result<PathBuf, Failure> {
    // The agent chooses the id, so it must not be able to lead out of the folder.
    if id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        for folder in folders {
            let path = folder.join(id);
            if path.metadata().is_ok_and(|file| file.is_file() && age(&file) <= LIFETIME) {
                return Ok(path);
            }
        }
    }
    Err(Failure::not_found(format!(
        "there is no saved output {id}. It is kept for a day at most; run the command again"
    )))
}
