//! Landlock's rights, and which of them each kernel has.
//!
//! With namespaces, the mounts decide what can be read. Landlock adds what mounts cannot express:
//! which programs may start, and that no named pipe, socket or reopened descriptor leads out of a
//! read-only view. Under the syscall proxy it also limits reading, behind the proxy's own checks.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::message::{Attachments, Received, Slot};
use super::program::Program;
use super::sys;
use crate::failure::{Cannot, Failure, Result};
use crate::policy::ExecAllowlist;

// The kernel's `LANDLOCK_ACCESS_FS_*` bits.
pub const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
/// `REMOVE_DIR`, `REMOVE_FILE`, the seven `MAKE_*` rights and `REFER`.
const CHANGE_DIR: u64 = 0b11_1111_1111 << 4;
/// From ABI 3.
const TRUNCATE: u64 = 1 << 14;
/// Connecting to a named socket that was made outside the sandbox. From ABI 9.
pub const RESOLVE_UNIX: u64 = 1 << 16;

pub const READ: u64 = READ_FILE | READ_DIR;
pub const WRITE_CONTENT: u64 = WRITE_FILE | TRUNCATE;
pub const WRITE: u64 = WRITE_CONTENT | CHANGE_DIR;
/// The kernel rejects any other right in a rule for something that is not a folder.
const FILE_RIGHTS: u64 = EXECUTE | READ_FILE | WRITE_CONTENT | RESOLVE_UNIX;

/// Both `LANDLOCK_SCOPE_*` bits: abstract sockets and signals stay inside the sandbox. From ABI 6.
const SCOPES: u64 = 0b11;

/// Whether the kernel can keep a sandbox from the host's named sockets.
pub fn guards_sockets() -> bool {
    sys::landlock::abi() >= 9
}

/// Whether the kernel can keep a sandbox from the host's abstract sockets.
pub fn has_scopes() -> bool {
    sys::landlock::abi() >= 6
}

/// Whether a ruleset also denies reading, except where a rule allows it.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Unrestricted,
    Restricted,
}

pub struct Ruleset {
    fd: OwnedFd,
    /// The rights that the ruleset denies by default. A rule must name no other.
    handled: u64,
}

/// A [`Ruleset`] in a message. The sender and the receiver then share one kernel object.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct AttachedRuleset {
    fd: Slot,
    handled: u64,
}

impl Ruleset {
    pub fn new(reading: Reading) -> Result<Self> {
        let abi = sys::landlock::abi();
        if abi < 2 {
            return Err(Failure::error(
                "this kernel cannot limit which programs start. Use Linux 5.19 or later, with \
                 `landlock` in its lsm= list",
            ));
        }
        let mut handled = EXECUTE | WRITE_FILE | CHANGE_DIR;
        if reading == Reading::Restricted {
            handled |= READ;
        }
        if abi >= 3 {
            handled |= TRUNCATE;
        }
        if guards_sockets() {
            handled |= RESOLVE_UNIX;
        }
        let scopes = if has_scopes() { SCOPES } else { 0 };
        let fd = sys::landlock::create_ruleset(handled, scopes).cannot("set up Landlock")?;
        Ok(Self { fd, handled })
    }

    /// Allows `rights` on a file, or on a folder and all that is in it. A missing path needs no rule.
    pub fn allow(&self, path: &Path, rights: u64) -> rustix::io::Result<()> {
        let Ok(file) = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) else {
            return Ok(());
        };
        self.allow_file(&file, rights)
    }

    pub fn allow_file(&self, file: &OwnedFd, rights: u64) -> rustix::io::Result<()> {
        match self.add_rule(file, rights) {
            // It is not a folder.
            Err(Errno::INVAL) => self.add_rule(file, rights & FILE_RIGHTS),
            other => other,
        }
    }

    /// Allows the single files of `allowlist` to start. A rule holds for a file under any name, so
    /// these can be added from outside the sandbox.
    pub fn allow_programs(&self, allowlist: &ExecAllowlist) -> Result<()> {
        for path in &allowlist.files {
            let added = match fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
                Ok(file) => self.add_rule(&file, EXECUTE),
                // Without this error, a declared program would be refused for no visible reason.
                Err(errno @ (Errno::MFILE | Errno::NFILE)) => Err(errno),
                Err(_) => Ok(()),
            };
            added.cannot("add a Landlock rule")?;
        }
        Ok(())
    }

    /// Allows the program to open again those of its streams for which that is meant to work.
    pub fn allow_streams(&self, program: &Program) {
        for stream in &program.streams {
            if stream.may_reopen {
                // This fails for a pipe, which needs no rule.
                let _ = self.add_rule(&stream.fd, READ_FILE | WRITE_CONTENT);
            }
        }
    }

    /// Restricts the calling thread, and the threads and processes that it starts from now on.
    pub fn enforce_on_this_thread(&self) -> rustix::io::Result<()> {
        sys::landlock::restrict_self(self.fd.as_fd())
    }

    pub fn attach<'a>(&'a self, attachments: &mut Attachments<'a>) -> AttachedRuleset {
        AttachedRuleset { fd: attachments.add(&self.fd), handled: self.handled }
    }

    pub fn take(attached: AttachedRuleset, received: &mut Received) -> io::Result<Self> {
        Ok(Self { fd: received.take(attached.fd)?, handled: attached.handled })
    }

    fn add_rule(&self, file: &OwnedFd, rights: u64) -> rustix::io::Result<()> {
        let rights = rights & self.handled;
        if rights == 0 {
            return Ok(());
        }
        sys::landlock::add_rule(self.fd.as_fd(), file.as_fd(), rights)
    }
}

impl AsFd for Ruleset {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
