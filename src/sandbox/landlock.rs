//! Landlock's rights, by kernel version.
//!
//! The mounts decide what can be read. Landlock adds what mounts cannot say: which programs start,
//! and that no named pipe, socket or reopened descriptor leads out of a read-only view.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;
use rustix::path::Arg;
use rustix::process::{Resource, getrlimit};

use super::{Executable, sys};
use crate::failure::{Cannot, Failure, Result};

pub const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
pub const READ: u64 = READ_FILE | 1 << 3;
/// Removing and making entries of every kind, and moving them between folders.
const CHANGE_FOLDER: u64 = 0b11_1111_1111 << 4;
const TRUNCATE: u64 = 1 << 14;
/// Connecting to a named socket that was made outside the sandbox.
pub const CONNECT: u64 = 1 << 16;
pub const WRITE_ONE_FILE: u64 = WRITE_FILE | TRUNCATE;
pub const WRITE: u64 = WRITE_ONE_FILE | CHANGE_FOLDER;

/// Abstract sockets and signals stay inside the sandbox.
const SCOPES: u64 = 0b11;

/// Whether the kernel itself keeps a sandbox from the host's named sockets.
pub fn guards_sockets() -> bool {
    sys::landlock_abi() >= 9
}

/// Whether it keeps a sandbox from the host's abstract sockets.
pub fn has_scopes() -> bool {
    sys::landlock_abi() >= 6
}

/// Adds a rule for a file or a folder. A missing one needs none. Given a C string, it does not allocate.
pub fn allow(ruleset: BorrowedFd, path: impl Arg, rights: u64) -> rustix::io::Result<()> {
    let Ok(file) = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) else {
        return Ok(());
    };
    let add = |rights| {
        if rights == 0 { Ok(()) } else { sys::landlock_allow(ruleset, file.as_fd(), rights) }
    };
    match add(rights) {
        // It is no folder.
        Err(Errno::INVAL) => add(rights & (EXECUTE | READ_FILE | WRITE_ONE_FILE | CONNECT)),
        added => added,
    }
}

pub struct Ruleset {
    pub fd: OwnedFd,
    /// The rights that this kernel knows. A rule must name no other.
    pub known: u64,
}

impl Ruleset {
    /// `more` are further rights to withhold.
    pub fn new(more: u64) -> Result<Self> {
        let abi = sys::landlock_abi();
        if abi < 2 {
            return Err(Failure::error(
                "this kernel cannot limit which programs start. Use Linux 5.19 or later, with \
                 `landlock` in its lsm= list",
            ));
        }
        let since = |version: u32, bits: u64| if abi >= version { bits } else { 0 };
        let known =
            more | EXECUTE | WRITE_FILE | CHANGE_FOLDER | since(3, TRUNCATE) | since(9, CONNECT);
        let fd = sys::landlock_ruleset(known, since(6, SCOPES)).cannot("set up Landlock")?;
        Ok(Self { fd, known })
    }

    pub fn allow(&self, path: &std::path::Path, rights: u64) -> Result<()> {
        allow(self.fd.as_fd(), path, rights & self.known).cannot("add a Landlock rule")
    }

    /// Lets the program open an inherited stream again, as `/dev/stderr`. A pipe needs no rule.
    pub fn allow_stream(&self, stream: &OwnedFd) {
        let _ = sys::landlock_allow(
            self.fd.as_fd(),
            stream.as_fd(),
            (READ_FILE | WRITE_ONE_FILE) & self.known,
        );
    }

    /// A rule holds for a file, not a path, so these can be added from outside the sandbox.
    /// Returns files that it opened, so that closing them need not keep the program waiting.
    pub fn allow_programs(&self, executable: &Executable) -> Result<Vec<OwnedFd>> {
        let (mut added, mut files) = (Ok(()), Vec::new());
        // Only the lowest numbers are kept, and only under a limit far above them.
        let has_room = getrlimit(Resource::Nofile).current.is_none_or(|most| most >= 4096);
        executable.each_file(|folder, name| {
            match openat(folder, name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
                Ok(file) => {
                    added = added.and(sys::landlock_allow(self.fd.as_fd(), file.as_fd(), EXECUTE));
                    files.extend((has_room && file.as_raw_fd() < 256).then_some(file));
                }
                Err(errno @ (Errno::MFILE | Errno::NFILE)) => added = Err(errno),
                Err(_) => {}
            }
        });
        added.map(|()| files).cannot("add a Landlock rule")
    }
}
