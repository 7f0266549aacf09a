//! Descriptors that cross a process boundary.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create};
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};

pub use super::sys::fd::{awaitable, inherited};
use super::sys::scm_rights;
pub use super::sys::scm_rights::send;

/// The most descriptors that a caller can give one program.
pub const MOST: usize = 16;
// An order also carries stdout, stderr, the ruleset, two sockets and its own text.
const _: () = assert!(MOST + 6 <= scm_rights::MAX_IN_MESSAGE);

/// Receives data, and at most [`MOST`] descriptors, without waiting.
pub fn receive(socket: BorrowedFd, data: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let (length, mut fds) = scm_rights::receive(socket, data, RecvFlags::DONTWAIT)?;
    fds.truncate(MOST);
    Ok((length, fds))
}

/// Whether `fd` is an anonymous pipe.
pub fn is_pipe(fd: &OwnedFd) -> bool {
    const PIPEFS_MAGIC: i64 = 0x5049_5045;
    rustix::fs::fstatfs(fd).is_ok_and(|filesystem| filesystem.f_type == PIPEFS_MAGIC)
}

/// A path to exactly the file that `fd` has open. If that file is a symlink, it is not followed.
pub fn path_of(fd: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

pub fn reopen(fd: &OwnedFd, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path_of(fd), flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
}

/// An anonymous file that holds `content`, open at its start.
pub fn in_memory(content: &[u8]) -> io::Result<File> {
    let file = File::from(memfd_create("wardsh", MemfdFlags::CLOEXEC)?);
    file.write_all_at(content, 0)?;
    Ok(file)
}

/// Two connected sockets that keep the boundaries between messages.
pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}
