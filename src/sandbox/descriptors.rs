//! Descriptors that cross a process boundary.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The most that a caller gives one program.
pub const MOST: usize = 16;
/// Those, its output and a few of our own.
pub const MOST_IN_MESSAGE: usize = MOST + 4;

/// Does not allocate.
pub fn send(socket: BorrowedFd, data: &[u8], fds: &[BorrowedFd]) -> rustix::io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_IN_MESSAGE))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !attached.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(rustix::io::Errno::MFILE);
    }
    net::sendmsg(socket, &[IoSlice::new(data)], &mut attached, SendFlags::NOSIGNAL)
}

/// Does not wait.
pub fn receive(socket: BorrowedFd, data: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut fds = [const { None }; MOST];
    let length = receive_into(socket, data, RecvFlags::DONTWAIT, &mut fds)?;
    Ok((length, fds.into_iter().flatten().collect()))
}

/// Does not allocate. Descriptors for which `fds` has no room are closed.
pub fn receive_into(
    socket: BorrowedFd,
    data: &mut [u8],
    flags: RecvFlags,
    fds: &mut [Option<OwnedFd>],
) -> rustix::io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_IN_MESSAGE))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | flags;
    let mut receive = || net::recvmsg(socket, &mut [IoSliceMut::new(data)], &mut attached, flags);
    // A peer that left something unread causes one error, ahead of its own last words.
    let length = receive()
        .or_else(
            |errno| if errno == rustix::io::Errno::CONNRESET { receive() } else { Err(errno) },
        )?
        .bytes;
    let mut slots = fds.iter_mut();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            rights.zip(&mut slots).for_each(|(fd, slot)| *slot = Some(fd));
        }
    }
    Ok(length)
}

/// Lets a task wait until `fd` can be read.
pub fn awaitable(fd: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, under one number, for as long as the `AsyncFd` holds it.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}

/// Whether it is a pipe with no name.
pub fn is_pipe(fd: &OwnedFd) -> bool {
    const PIPEFS: i64 = 0x5049_5045;
    rustix::fs::fstatfs(fd).is_ok_and(|filesystem| filesystem.f_type == PIPEFS)
}

/// A path that leads to the very file that `fd` has open, and no further even if that is a link.
pub fn path_of(fd: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

pub fn reopen(fd: &OwnedFd, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path_of(fd), flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())
}

pub fn in_memory(content: &[u8]) -> io::Result<File> {
    let file = File::from(memfd_create("wardsh", MemfdFlags::CLOEXEC)?);
    file.write_all_at(content, 0).map(|()| file)
}

/// Two joined sockets that keep messages apart.
pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

/// Like `receive`, but waits.
pub fn wait_for(socket: &OwnedFd, data: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(socket, PollFlags::IN)], None))?;
    receive(socket.as_fd(), data)
}

/// A copy of this process's descriptor `number`, if that is open.
pub fn inherited(number: RawFd) -> Option<OwnedFd> {
    // SAFETY: it is only duplicated, which fails cleanly for a number that is not open.
    (number >= 0).then(|| unsafe { BorrowedFd::borrow_raw(number) })?.try_clone_to_owned().ok()
}
