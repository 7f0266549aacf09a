//! Descriptors that cross a process boundary.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The most that one message carries.
pub const MOST: usize = 16;

/// Does not allocate.
pub fn send(socket: BorrowedFd, data: &[u8], fds: &[BorrowedFd]) -> rustix::io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !attached.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(rustix::io::Errno::MFILE);
    }
    net::sendmsg(socket, &[IoSlice::new(data)], &mut attached, SendFlags::NOSIGNAL)
}

/// Does not wait.
pub fn receive(socket: BorrowedFd, data: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    let mut receive = || net::recvmsg(socket, &mut [IoSliceMut::new(data)], &mut attached, flags);
    // A peer that left something unread causes one error, ahead of its own last words.
    let length = receive()
        .or_else(
            |errno| if errno == rustix::io::Errno::CONNRESET { receive() } else { Err(errno) },
        )?
        .bytes;
    let mut fds = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    Ok((length, fds))
}

/// Lets a task wait until `fd` can be read.
pub fn awaitable(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, under one number, for as long as the `AsyncFd` holds it.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}

/// A copy of this process's descriptor `number`, if that is open.
pub fn inherited(number: RawFd) -> Option<OwnedFd> {
    // SAFETY: it is only duplicated, which fails cleanly for a number that is not open.
    (number >= 0).then(|| unsafe { BorrowedFd::borrow_raw(number) })?.try_clone_to_owned().ok()
}
