//! Passes descriptors over a Unix socket.
//!
//! There is no `unsafe` here. The file is in this folder because a forked child calls `send`, so
//! the soundness of `child.rs` depends on `send` not allocating.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

/// The most descriptors that one message can carry.
pub const MAX_IN_MESSAGE: usize = 24;
const SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_IN_MESSAGE));

/// Sends `data` with `fds` attached. It does not allocate.
pub fn send(socket: BorrowedFd, data: &[u8], fds: &[BorrowedFd]) -> rustix::io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(Errno::MFILE);
    }
    let data = [IoSlice::new(data)];
    retry_on_intr(|| net::sendmsg(socket, &data, &mut ancillary, SendFlags::NOSIGNAL))
}

/// Returns the length of the data, which is 0 once the peer has closed its end, and the attached
/// descriptors. The kernel drops descriptors for which this process has no room.
pub fn receive(
    socket: BorrowedFd,
    data: &mut [u8],
    flags: RecvFlags,
) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut data = [IoSliceMut::new(data)];
    let flags = flags | RecvFlags::CMSG_CLOEXEC;
    let mut attempt = || retry_on_intr(|| net::recvmsg(socket, &mut data, &mut ancillary, flags));
    let received = match attempt() {
        // A peer that exits with unread input causes this error once, ahead of its last message.
        Err(Errno::CONNRESET) => attempt()?,
        other => other?,
    };
    let mut fds = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    Ok((received.bytes, fds))
}
