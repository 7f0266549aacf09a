//! A process's attempt to make, move or remove a file.
//!
//! The process can change its arguments after they were read. So the supervisor may use an event to
//! do something in the process's place or to explain a refusal, but never to keep anything from it.

use std::path::{Path, PathBuf};

use nix::libc;
use rustix::fs::{OFlags, RenameFlags};

use super::file_calls::{self, FileOp, PathArg};
use super::tracee::Tracee;
use crate::policy::WatchedNames;

/// An `open` with one of these flags is an event.
pub const WRITING_FLAGS: i32 = libc::O_CREAT | libc::O_TRUNC;

pub struct FileEvent {
    /// Absolute, and as the process spelled it. Of a rename, this is the new name.
    pub path: PathBuf,
    pub action: Action,
}

pub enum Action {
    Open(OFlags),
    MakeFolder,
    /// A hard link or a symlink.
    Link,
    Rename {
        from: PathBuf,
        flags: RenameFlags,
    },
    Remove,
    RemoveFolder,
}

impl FileEvent {
    pub fn read(tracee: &Tracee) -> Option<Self> {
        let (path, op) = file_calls::decode(tracee.syscall.number, tracee.syscall.args)?;
        let absolute = |path: PathArg| path.absolute(tracee).ok();
        let (path, action) = match op {
            FileOp::Open { flags, .. } => (path, Action::Open(OFlags::from_bits_retain(flags))),
            FileOp::MakeFolder { .. } => (path, Action::MakeFolder),
            FileOp::Link { .. } | FileOp::MakeSymlink { .. } => (path, Action::Link),
            FileOp::Rename { to, flags } => (
                to,
                Action::Rename {
                    from: absolute(path)?,
                    flags: RenameFlags::from_bits_retain(flags),
                },
            ),
            FileOp::Remove if path.has_flag(libc::AT_REMOVEDIR) => (path, Action::RemoveFolder),
            FileOp::Remove => (path, Action::Remove),
            _ => return None,
        };
        Some(Self { path: absolute(path)?, action })
    }
}

/// Whether a call with this operation may be an event.
pub fn is_change(op: &FileOp) -> bool {
    match op {
        FileOp::Open { flags, .. } => *flags as i32 & WRITING_FLAGS != 0,
        FileOp::MakeFolder { .. }
        | FileOp::Link { .. }
        | FileOp::MakeSymlink { .. }
        | FileOp::Rename { .. }
        | FileOp::Remove => true,
        _ => false,
    }
}

/// Whether the supervisor must see this call.
pub fn is_watched(
    tracee: &Tracee,
    path: PathArg,
    op: &FileOp,
    watched: Option<&WatchedNames>,
) -> bool {
    let Some(watched) = watched.filter(|_| is_change(op)) else { return false };
    let has_watched_name = |path: PathArg| {
        let text = tracee.read_string(path.address).unwrap_or_default();
        Path::new(&text).file_name().is_some_and(|name| watched.contains(name))
    };
    has_watched_name(path) || matches!(op, FileOp::Rename { to, .. } if has_watched_name(*to))
}
