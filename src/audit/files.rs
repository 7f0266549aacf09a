//! Appends to the log's current file, and rotates it when it is full.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::entry::{Entry, VERSION};

const MAX_BYTES: u64 = 16 << 20;
/// Files go by their age, not by their number, or the agent could push lines out with its own.
const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 3600);
pub const CURRENT: &str = "audit.jsonl";

/// The full files with their numbers, the oldest first.
pub fn older(state: &Path) -> Vec<(u64, PathBuf)> {
    let numbered = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        Some((name.strip_prefix("audit.")?.strip_suffix(".jsonl")?.parse().ok()?, entry.path()))
    };
    let mut files: Vec<_> =
        fs::read_dir(state).into_iter().flatten().flatten().filter_map(numbered).collect();
    files.sort();
    files
}

/// If `is_durable`, the line is on the disk when this returns.
pub fn append(state: &Path, entry: Entry, is_durable: bool) -> io::Result<()> {
    let (mut log, length) = lock(state)?;
    // A crash or a full disk may have left half a line, which must not swallow this one.
    let mut last = [b'\n'];
    log.read_at(&mut last, length.saturating_sub(1))?;
    let mut line = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
    // The format has no earlier time, and a clock may be set to one.
    let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    let time = humantime::format_rfc3339_millis(now).to_string();
    serde_json::to_writer(&mut line, &Entry { version: VERSION, time, ..entry })?;
    line.push(b'\n');
    let written = log.write_all(&line);
    // By hand, since a sandbox that was forked meanwhile shares the lock until it closes its copy.
    log.unlock()?;
    written.and_then(|()| if is_durable { log.sync_data() } else { Ok(()) })
}

/// The current file, locked and with room in it, and its length.
fn lock(state: &Path) -> io::Result<(File, u64)> {
    let path = state.join(CURRENT);
    loop {
        let log = File::options().read(true).append(true).create(true).mode(0o600).open(&path)?;
        log.lock()?;
        let opened = log.metadata()?;
        if !path.metadata().is_ok_and(|named| named.ino() == opened.ino()) {
            continue; // another call has rotated it
        }
        if opened.len() < MAX_BYTES {
            return Ok((log, opened.len()));
        }
        let older = older(state);
        let number = older.last().map_or(1, |(number, _)| number.saturating_add(1));
        fs::rename(&path, state.join(format!("audit.{number}.jsonl")))?;
        for (_, file) in older {
            if file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
                fs::remove_file(file)?;
            }
        }
    }
}
