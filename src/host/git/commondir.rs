//! Tells a `commondir` file that a call planted in a repository from one of the user's.
//!
//! git writes one only for a linked worktree, but obeys one anywhere, and then takes configuration
//! and hooks from wherever it points. It cannot be reserved, since git fails on an empty one. So it
//! is removed after the call, but only on evidence that it is new: the state folder records each
//! git folder that wardsh has seen without one.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags};

use crate::host::disk;

pub const NAME: &str = "commondir";

/// A git folder that has no `commondir` of the user's.
pub struct Watched {
    pub path: PathBuf,
    /// KnownSecrets open, because the call may move its checkout.
    pub folder: OwnedFd,
    /// The file in the state folder that says so, for the call after one that was killed.
    pub record: PathBuf,
}

impl Watched {
    /// `None` if the folder has had a `commondir` since before wardsh saw it.
    pub fn open(git_folder: &Path, state: &Path) -> io::Result<Option<Self>> {
        let folder = disk::open_folder(git_folder)?;
        let record = state.join(format!("git-{}", disk::identity(&folder)?));
        if !record.exists() && fs::statat(&folder, NAME, AtFlags::SYMLINK_NOFOLLOW).is_ok() {
            return Ok(None);
        }
        Ok(Some(Self { path: git_folder.to_owned(), folder, record }))
    }
}
