//! Operations on single descriptors.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::libc;
use rustix::io::Result;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::errno::check;

/// The size of `struct statx`. `struct stat` is smaller.
const STATX_SIZE: usize = 256;
const _: () = assert!(size_of::<libc::stat>() <= STATX_SIZE);

/// Lets a task wait until `fd` can be read.
pub fn awaitable(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, under one number, for as long as the `AsyncFd` holds it.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}

/// Duplicates this process's descriptor `number`, if that is open.
pub fn inherited(number: RawFd) -> Option<OwnedFd> {
    // SAFETY: this command takes no pointer, leaves `number` as it is, and fails if it is not open.
    let copy = check(unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) }).ok()?;
    // SAFETY: the kernel has just created this descriptor, so nothing else owns it.
    Some(unsafe { OwnedFd::from_raw_fd(copy as RawFd) })
}

/// The bytes of the kernel's `struct stat` for `file`.
pub fn raw_stat(file: BorrowedFd) -> Result<Vec<u8>> {
    let mut bytes = [0u8; STATX_SIZE];
    // SAFETY: the kernel writes one `struct stat`, which fits in `bytes`.
    check(unsafe { libc::syscall(libc::SYS_fstat, file.as_raw_fd(), bytes.as_mut_ptr()) })?;
    Ok(bytes[..size_of::<libc::stat>()].to_vec())
}

/// The bytes of the kernel's `struct statx` for `file`.
pub fn raw_statx(file: BorrowedFd, mask: u32) -> Result<Vec<u8>> {
    let mut bytes = [0u8; STATX_SIZE];
    let fd = file.as_raw_fd();
    let flags = libc::AT_EMPTY_PATH;
    // SAFETY: the kernel reads an empty C string, and writes one `struct statx` to `bytes`.
    check(unsafe {
        libc::syscall(libc::SYS_statx, fd, c"".as_ptr(), flags, mask, bytes.as_mut_ptr())
    })?;
    Ok(bytes.to_vec())
}
