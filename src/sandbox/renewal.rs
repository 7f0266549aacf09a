//! Brings the guards of a running sandbox up to date.
//!
//! The supervisor sends one message for each guard, its kind and then its path, and a single byte
//! after the last. The answer is an error number, or 0.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::recipe::relative;
use super::{Guard, Mount, What};
use crate::failure::{Cannot, Result};

/// The supervisor's side.
pub struct Renewal {
    pub socket: OwnedFd,
    /// The folder that holds the sandbox's own files.
    pub root: OwnedFd,
}

impl Renewal {
    pub fn send(&self, guards: &[(PathBuf, Guard)]) -> Result<()> {
        let attempt = "hide a new secret file from the running sandbox";
        let say =
            |message: &[u8]| retry_on_intr(|| send(&self.socket, message, SendFlags::NOSIGNAL));
        for (path, guard) in guards {
            say(&[&[*guard as u8], relative(path)?.to_bytes_with_nul()].concat())
                .cannot(attempt)?;
        }
        say(&[0]).cannot(attempt)?;
        let mut answer = Errno::PIPE.raw_os_error().to_ne_bytes();
        retry_on_intr(|| recv(&self.socket, &mut answer, RecvFlags::empty())).cannot(attempt)?;
        match i32::from_ne_bytes(answer) {
            0 => Ok(()),
            errno => Err(Errno::from_raw_os_error(errno)).cannot(attempt),
        }
    }

    pub fn rewrite(&self, file: &Mount) -> Result<()> {
        let What::File(content) = &file.what else { return Ok(()) };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::CLOEXEC;
        let opened = fs::openat2(
            &self.root,
            &*relative(&file.at)?,
            flags,
            Mode::from(0o600),
            ResolveFlags::NO_SYMLINKS,
        );
        let written =
            opened.map_err(Into::into).and_then(|fd| std::fs::File::from(fd).write_all(content));
        written.cannot(format_args!("write {}", file.at.display()))
    }
}

/// The sandbox's side: takes one whole list. It does not allocate.
pub fn receive(
    socket: BorrowedFd,
    mut apply: impl FnMut(Guard, &CStr) -> rustix::io::Result<()>,
) -> rustix::io::Result<()> {
    let (mut message, mut applied) = ([0; 4200], Ok(()));
    while let (length @ 2.., _) = recv(socket, &mut message, RecvFlags::empty())? {
        let guard = Guard::ALL.get(usize::from(message[0]));
        let order = guard.zip(CStr::from_bytes_with_nul(&message[1..length]).ok());
        applied = applied.and(order.map_or(Err(Errno::INVAL), |(guard, at)| apply(*guard, at)));
    }
    let errno = applied.map_or_else(Errno::raw_os_error, |()| 0);
    send(socket, &errno.to_ne_bytes(), SendFlags::NOSIGNAL).map(drop)
}
