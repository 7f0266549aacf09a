//! Appends to the log's current file, and rotates it when it is full or old.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_BYTES: u64 = 16 << 20;
/// Files go by their age, not by their number, or the agent could push lines out with its own.
const DEFAULT_KEEP: Duration = Duration::from_secs(90 * 24 * 3600);
/// With `keep`, a file is closed after this fraction of it, so no line stays much longer.
const FILES_PER_KEEP: u32 = 10;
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
pub fn append(
    state: &Path,
    line: &str,
    keep: Option<Duration>,
    is_durable: bool,
) -> io::Result<()> {
    let (mut log, length) = lock(state, keep)?;
    // A crash or a full disk may have left half a line, which must not swallow this one.
    let mut last = [b'\n'];
    log.read_at(&mut last, length.saturating_sub(1))?;
    let start = if last == [b'\n'] { "" } else { "\n" };
    let written = log.write_all(format!("{start}{line}\n").as_bytes());
    // By hand, since a sandbox that was forked meanwhile shares the lock until it closes its copy.
    log.unlock()?;
    written.and_then(|()| if is_durable { log.sync_data() } else { Ok(()) })
}

/// The current file, locked and with room in it, and its length.
fn lock(state: &Path, keep: Option<Duration>) -> io::Result<(File, u64)> {
    let path = state.join(CURRENT);
    loop {
        let log = File::options().read(true).append(true).create(true).mode(0o600).open(&path)?;
        log.lock()?;
        let opened = log.metadata()?;
        if !path.metadata().is_ok_and(|named| named.ino() == opened.ino()) {
            continue; // another call has rotated it
        }
        let is_old = keep.is_some_and(|keep| age(&log) > Some(keep / FILES_PER_KEEP));
        if opened.len() < MAX_BYTES && !is_old {
            return Ok((log, opened.len()));
        }
        let number = older(state).last().map_or(1, |(number, _)| number.saturating_add(1));
        fs::rename(&path, state.join(format!("audit.{number}.jsonl")))?;
        for (_, file) in older(state) {
            if file
                .metadata()?
                .modified()?
                .elapsed()
                .is_ok_and(|age| age > keep.unwrap_or(DEFAULT_KEEP))
            {
                fs::remove_file(file)?;
            }
        }
    }
}

/// That of the first line.
fn age(log: &File) -> Option<Duration> {
    let mut start = [0; 64];
    log.read_at(&mut start, 0).ok()?;
    let start = String::from_utf8_lossy(&start);
    let time = start.split_once(r#""time":""#)?.1.split('"').next()?;
    humantime::parse_rfc3339(time).ok()?.elapsed().ok()
}
