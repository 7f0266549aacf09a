//! Removes a `commondir` file that a call put into a repository's own git folder.
//!
//! git writes one only for a linked worktree, but obeys one anywhere, and then takes configuration
//! and hooks from wherever it points. It cannot be reserved, since git fails on an empty one. It is
//! removed only on evidence that it is new: the state folder records each git folder that wardsh
//! has seen without one, so that the next call can clean up after one that was killed.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;

use crate::sandbox::descriptors;

const NAME: &str = "commondir";

/// A git folder that had no `commondir`. It is held open, because the call may move its checkout.
pub struct Watched {
    path: PathBuf,
    folder: OwnedFd,
}

impl Watched {
    /// `None` if the folder has had a `commondir` since before wardsh saw it, which is the user's.
    pub fn new(git_folder: &Path, state: &Path) -> io::Result<Option<Self>> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = fs::openat2(CWD, git_folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        // The time of birth tells it from a later folder with the same inode.
        let stat =
            fs::statx(&folder, "", AtFlags::EMPTY_PATH, StatxFlags::INO | StatxFlags::BTIME)?;
        let born = stat.stx_btime;
        let record = state.join(format!("git-{}-{}-{}", stat.stx_ino, born.tv_sec, born.tv_nsec));
        if !record.exists() {
            if fs::statat(&folder, NAME, AtFlags::SYMLINK_NOFOLLOW).is_ok() {
                return Ok(None);
            }
            // On a full disk reads still run, and this call still cleans up after itself.
            let _ = File::create(record);
        }
        Ok(Some(Self { path: git_folder.to_owned(), folder }))
    }

    /// Says what it did, if there was a `commondir`.
    pub fn clean(&self) -> Option<String> {
        let held = descriptors::path_of(&self.folder);
        let remove = || fs::unlinkat(&self.folder, NAME, AtFlags::empty());
        let mut removed = remove();
        if removed == Err(Errno::ACCESS) {
            // The call may have closed the folder behind itself.
            let mode = Mode::from_raw_mode(fs::fstat(&self.folder).ok()?.st_mode);
            fs::chmod(&held, mode | Mode::RWXU).ok()?;
            removed = remove();
            let _ = fs::chmod(&held, mode);
        }
        let file = || std::fs::read_link(&held).unwrap_or(self.path.clone()).join(NAME);
        let why = "git's configuration and hooks cannot be redirected";
        match removed {
            Ok(()) => Some(format!("removed {}: {why}", file().display())),
            Err(Errno::NOENT | Errno::ROFS) => None,
            Err(cause) => Some(format!(
                "cannot remove {}: {cause}. Ask the operator to remove it before they run git",
                file().display()
            )),
        }
    }
}
