//! Typed messages between wardsh's processes, over a socket from `descriptors::pair`.
//!
//! A message is a serde value with descriptors attached. As in D-Bus, the value names each
//! descriptor by a [`Slot`] in one of its fields, so no code relies on the order of attachment.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::io::Errno;
use rustix::net::RecvFlags;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use zeroize::Zeroizing;

use super::descriptors;
use super::sys::scm_rights;

/// Enough for a message with a path in it. A longer one needs `send_large`.
const MAX_SIZE: usize = 16 << 10;

/// Names one descriptor of a message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Slot(usize);

/// The descriptors to send with a message.
#[derive(Default)]
pub struct Attachments<'a>(Vec<BorrowedFd<'a>>);

impl<'a> Attachments<'a> {
    pub fn add(&mut self, fd: &'a impl AsFd) -> Slot {
        self.0.push(fd.as_fd());
        Slot(self.0.len() - 1)
    }
}

/// The descriptors that arrived with a message. Dropping this closes those that were not taken.
pub struct Received(Vec<Option<OwnedFd>>);

impl Received {
    /// A descriptor is missing when this process had no room for it, so the error is EMFILE.
    pub fn take(&mut self, slot: Slot) -> io::Result<OwnedFd> {
        let fd = self.0.get_mut(slot.0).and_then(Option::take);
        fd.ok_or_else(|| Errno::MFILE.into())
    }
}

/// Sends a message that has no descriptor.
pub fn send(socket: impl AsFd, message: &impl Serialize) -> io::Result<()> {
    send_with(socket, message, Attachments::default())
}

pub fn send_with(
    socket: impl AsFd,
    message: &impl Serialize,
    attachments: Attachments,
) -> io::Result<()> {
    let bytes = encode(message)?;
    // An empty message would look like the end of the connection.
    if bytes.is_empty() || bytes.len() > MAX_SIZE {
        return Err(Errno::MSGSIZE.into());
    }
    scm_rights::send(socket.as_fd(), &bytes, &attachments.0)?;
    Ok(())
}

/// Waits for a message. Returns `None` once the peer has closed its end.
pub fn receive<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<Option<(T, Received)>> {
    receive_with_flags(socket.as_fd(), RecvFlags::empty())
}

/// Like `receive`, but lets other tasks run meanwhile.
pub async fn receive_async<T: DeserializeOwned>(
    socket: &AsyncFd<OwnedFd>,
) -> io::Result<Option<(T, Received)>> {
    let attempt = |socket: &OwnedFd| receive_with_flags(socket.as_fd(), RecvFlags::DONTWAIT);
    socket.async_io(Interest::READABLE, attempt).await
}

/// Sends a message of any size, as a file in memory.
pub fn send_large(
    socket: impl AsFd,
    message: &impl Serialize,
    attachments: Attachments,
) -> io::Result<()> {
    let file = descriptors::in_memory(&encode(message)?)?;
    let mut attachments = Attachments(attachments.0);
    let slot = attachments.add(&file);
    send_with(socket, &slot, attachments)
}

/// Receives what `send_large` sent. The peer chooses its size, so it must be the supervisor.
pub fn receive_large<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<Option<(T, Received)>> {
    let Some((slot, mut received)) = receive(socket)? else {
        return Ok(None);
    };
    let file = File::from(received.take(slot)?);
    let mut bytes = Zeroizing::new(vec![0; file.metadata()?.len() as usize]);
    file.read_exact_at(&mut bytes, 0)?;
    Ok(Some((decode(&bytes)?, received)))
}

fn receive_with_flags<T: DeserializeOwned>(
    socket: BorrowedFd,
    flags: RecvFlags,
) -> io::Result<Option<(T, Received)>> {
    let mut bytes = vec![0; MAX_SIZE];
    let (length, fds) = scm_rights::receive(socket, &mut bytes, flags)?;
    if length == 0 {
        return Ok(None);
    }
    let received = Received(fds.into_iter().map(Some).collect());
    Ok(Some((decode(&bytes[..length])?, received)))
}

/// The buffer has its full size from the start, since growing would leave copies of a credential.
fn encode(message: &impl Serialize) -> io::Result<Zeroizing<Vec<u8>>> {
    let size = postcard::serialize_with_flavor(message, postcard::ser_flavors::Size::default());
    let mut bytes = Zeroizing::new(vec![0; size.map_err(io::Error::other)?]);
    postcard::to_slice(message, &mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn content(fd: OwnedFd) -> String {
        io::read_to_string(File::from(fd)).unwrap()
    }

    #[test]
    fn a_large_message_arrives_whole_and_each_slot_names_its_descriptor() {
        let (sender, receiver) = descriptors::pair().unwrap();
        let one = descriptors::in_memory(b"one").unwrap();
        let two = descriptors::in_memory(b"two").unwrap();
        let mut attachments = Attachments::default();
        let slots = [attachments.add(&one), attachments.add(&two)];
        let text = "x".repeat(1 << 20);
        send_large(&sender, &(&text, slots), attachments).unwrap();

        let ((arrived, slots), mut received): ((String, [Slot; 2]), _) =
            receive_large(&receiver).unwrap().unwrap();
        assert!(arrived == text);
        assert_eq!(content(received.take(slots[1]).unwrap()), "two");
        assert_eq!(content(received.take(slots[0]).unwrap()), "one");
        assert!(received.take(slots[0]).is_err());
        assert!(received.take(Slot(99)).is_err());
    }

    #[test]
    fn a_malformed_message_is_an_error_and_a_closed_socket_is_the_end() {
        let (sender, receiver) = descriptors::pair().unwrap();
        assert!(send(&sender, &"x".repeat(MAX_SIZE)).is_err());
        send(&sender, &7u8).unwrap();
        drop(sender);
        assert!(receive::<bool>(&receiver).is_err());
        assert!(receive::<bool>(&receiver).unwrap().is_none());
    }
}
