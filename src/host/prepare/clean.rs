//! Frees what the state folder keeps for a workspace.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, FlockOperation, Mode, OFlags, flock, openat, statat};

use crate::dirs::Dirs;
use crate::host::workspace::{self, ROOT_LINK};
use crate::policy::FROZEN_FOLDER;
use crate::sandbox::descriptors::path_of;

pub struct Kept {
    pub workspace: PathBuf,
    pub bytes: u64,
    pub is_in_use: bool,
}

/// Measures each workspace's folder, and if `removes`, empties those that no call is using.
pub fn clean(dirs: &Dirs, removes: bool) -> io::Result<Vec<Kept>> {
    let mut all = Vec::new();
    for state in workspace::state_folders(dirs) {
        let lock = File::open(&state)?;
        let is_in_use = flock(&lock, FlockOperation::NonBlockingLockExclusive).is_err();
        let workspace = fs::read_link(state.join(ROOT_LINK)).unwrap_or_default();
        let mut bytes = 0;
        let entries = fs::read_dir(&state)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        // A write that was killed has left these.
        let frozen = state.join("copies").join(FROZEN_FOLDER);
        if frozen.exists() && workspace.exists() {
            paths.push(frozen);
        }
        for path in paths {
            let name = path.file_name().unwrap_or_default();
            // These are tiny, and the state of a checkout depends on them.
            let is_record = name == ROOT_LINK
                || name == "evidence"
                || name == "copies"
                || name.as_encoded_bytes().starts_with(b"git-");
            if is_record && workspace.exists() {
                continue;
            }
            bytes += measure(CWD, &path, !is_in_use);
            if removes && !is_in_use {
                if path.is_dir() { fs::remove_dir_all(&path)? } else { fs::remove_file(&path)? }
            }
        }
        if removes && !is_in_use && !workspace.exists() {
            fs::remove_dir(&state)?;
        }
        all.push(Kept { workspace, bytes, is_in_use });
    }
    Ok(all)
}

/// The space that `name` takes. With `opens`, it also opens each closed or read-only folder, such
/// as Go makes. No symlink is followed.
fn measure(parent: impl AsFd, name: &Path, opens: bool) -> u64 {
    let mut bytes = 0;
    let mut ahead: Vec<(OwnedFd, fs::ReadDir)> = Vec::new();
    let mut visit = |parent: &dyn AsFd, name: &Path| {
        let stat = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        bytes += stat.st_blocks as u64 * 512;
        if FileType::from_raw_mode(stat.st_mode) != FileType::Directory {
            return None;
        }
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = openat(parent, name, flags, Mode::empty()).ok()?;
        if opens {
            let _ =
                rustix::fs::chmod(path_of(&folder), Mode::from_raw_mode(stat.st_mode) | Mode::RWXU);
        }
        let entries = fs::read_dir(path_of(&folder)).ok()?;
        Some((folder, entries))
    };
    ahead.extend(visit(&parent, name));
    while let Some((folder, entries)) = ahead.last_mut() {
        match entries.next() {
            Some(Ok(entry)) => {
                let inner = visit(folder, entry.file_name().as_ref());
                ahead.extend(inner);
            }
            _ => drop(ahead.pop()),
        }
    }
    bytes
}
