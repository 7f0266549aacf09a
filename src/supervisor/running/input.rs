//! Passes a caller's input to a program.
//!
//! The program never gets the caller's own descriptor: it could reopen that for writing, and so
//! hand a credential back past the redactor. Nor do we read ahead of the program, or the first
//! tool in a `while read` loop would swallow the loop's input.

use std::future::poll_fn;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::task::Poll;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::ioctl_fionread;
use rustix::pipe::fcntl_setpipe_size;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use super::source::{Peeked, Source};
use crate::failure::{Cannot, Failure, Result};
use crate::redact::{LONGEST_MASK_PREFIX, find_mask};
use crate::sandbox::descriptors;

const PAGE: usize = 4096;
const POLL_PERIOD: Duration = Duration::from_millis(5);
/// A write's input is kept in memory, because it is part of the write's key.
pub const MAX_KEPT: usize = 64 << 20;

/// What one program may read.
#[derive(Default)]
pub struct Inputs {
    /// The program's ends, by descriptor number.
    pub descriptors: Vec<(RawFd, OwnedFd)>,
    pub relays: Vec<Relay>,
}

impl Inputs {
    pub fn connect(sources: Vec<(RawFd, OwnedFd)>) -> io::Result<Self> {
        let mut inputs = Self::default();
        for (number, fd) in sources {
            if rustix::termios::isatty(&fd) {
                // Programs ask whether this is a terminal. Landlock keeps them from reopening it
                // to write.
                if let Ok(terminal) = descriptors::reopen(&fd, OFlags::RDONLY) {
                    inputs.descriptors.push((number, terminal));
                }
            } else if let Some(source) = Source::open(fd)? {
                inputs.relay(number, source)?;
            }
        }
        Ok(inputs)
    }

    pub fn relay(&mut self, number: RawFd, source: Source) -> io::Result<&mut Relay> {
        let (sink, reader) = pipe::pipe()?;
        let reader = reader.into_blocking_fd()?;
        self.descriptors.push((number, reader.try_clone()?));
        Ok(self.relays.push_mut(Relay {
            source,
            sink: Some(sink),
            reader,
            sent: 0,
            taken: 0,
            kept: None,
        }))
    }

    /// Feeds the program for as long as it is polled. It returns only on failure, with the pipe
    /// still open: the program must be ended before it takes a part of its input for the whole.
    pub async fn feed(&mut self) -> Failure {
        let mut running: Vec<_> =
            self.relays.iter_mut().map(|relay| Box::pin(relay.run())).collect();
        poll_fn(|context| {
            let mut polls = running.iter_mut().map(|relay| relay.as_mut().poll(context));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        })
        .await
    }
}

/// Copies a source into the pipe that a program reads. Dropping it removes from the source what
/// the program has read.
pub struct Relay {
    source: Source,
    /// Closed once the whole input is in the pipe.
    sink: Option<pipe::Sender>,
    /// The program's end, to see how much it left there.
    reader: OwnedFd,
    /// How many bytes have gone into the pipe.
    sent: usize,
    /// How many bytes have been removed from the source.
    taken: usize,
    /// For a write: the input from its start.
    kept: Option<Vec<u8>>,
}

/// What a program did with its input.
pub struct Consumed {
    pub bytes: Vec<u8>,
    /// Whether the input ended after them.
    pub is_last: bool,
    /// How many more had been read ahead, and are lost to the caller.
    pub lost: usize,
}

impl Relay {
    /// Keeps a copy of the input, which begins with `ahead`: bytes that have left the source.
    pub fn keep(&mut self, ahead: Vec<u8>) {
        self.taken = ahead.len();
        self.kept = Some(ahead);
    }

    /// Call it when the program has ended.
    pub fn finish(mut self) -> io::Result<Consumed> {
        let length = self.take_consumed()?;
        let lost = self.taken - length;
        let mut bytes = self.kept.take().unwrap_or_default();
        bytes.truncate(length);
        Ok(Consumed { bytes, is_last: lost == 0 && self.source.peek(1)?.is_at_end(), lost })
    }

    async fn run(&mut self) -> Failure {
        if let Err(failure) = self.copy().await {
            return failure;
        }
        self.sink = None;
        std::future::pending().await
    }

    async fn copy(&mut self) -> Result<()> {
        let attempt = "pass on the input";
        if let Some(sink) = self.sink.as_ref().filter(|_| !self.source.is_file()) {
            // A pipe of one page has room again only when the program has read all of it.
            fcntl_setpipe_size(sink, PAGE).cannot(attempt)?;
        }
        let ahead = self.kept.clone().unwrap_or_default();
        self.send_up_to_mask(&ahead).await?;
        loop {
            let next = self.next().await.cannot(attempt)?;
            if let Some(kept) = &mut self.kept {
                kept.extend(&next.bytes);
                if kept.len() > MAX_KEPT {
                    return Err(too_long());
                }
            }
            self.send_up_to_mask(&next.bytes).await?;
            if next.is_last {
                return Ok(());
            }
        }
    }

    /// A write gets no mask. It is refused only when its program has read up to one, since the
    /// input may be a loop's, which the program leaves alone.
    async fn send_up_to_mask(&mut self, bytes: &[u8]) -> Result<()> {
        let attempt = "pass on the input";
        let searched = self.sent.saturating_sub(LONGEST_MASK_PREFIX);
        let Some(mask) = self.kept.as_ref().and_then(|kept| find_mask(&kept[searched..])) else {
            return self.send(bytes).await.cannot(attempt);
        };
        let harmless = searched + mask.end - 1 - self.sent;
        self.send(&bytes[..harmless]).await.cannot(attempt)?;
        while ioctl_fionread(&self.reader).cannot(attempt)? > 0 {
            tokio::time::sleep(POLL_PERIOD).await;
        }
        Err(mask_refusal("the input"))
    }

    async fn next(&mut self) -> io::Result<Peeked> {
        if self.source.is_file() {
            return self.source.peek_file(self.sent - self.taken, 16 * PAGE);
        }
        if let Some(sink) = &self.sink {
            let has_room = || {
                let mut events = [PollFd::new(sink, PollFlags::OUT)];
                match poll(&mut events, Some(&Timespec::default()))? {
                    0 => Err(io::Error::from(io::ErrorKind::WouldBlock)),
                    _ => Ok(()),
                }
            };
            while has_room().is_err() {
                sink.writable().await?;
                let _ = sink.try_io(has_room);
            }
        }
        // A pipe shows its next page only when the last has been removed.
        self.source.discard(self.sent - self.taken)?;
        self.taken = self.sent;
        self.source.wait().await?;
        self.source.peek(PAGE)
    }

    async fn send(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(sink) = self.sink.as_mut().filter(|_| !bytes.is_empty()) {
            let length = sink.write(bytes).await?;
            self.sent += length;
            bytes = &bytes[length..];
        }
        Ok(())
    }

    /// Removes from the source what the program has read, and returns how much that is in all.
    fn take_consumed(&mut self) -> io::Result<usize> {
        let consumed = self.sent.saturating_sub(ioctl_fionread(&self.reader)? as usize);
        let fresh = consumed.saturating_sub(self.taken);
        self.taken += fresh;
        self.source.discard(fresh)?;
        Ok(consumed)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.take_consumed();
    }
}

pub fn too_long() -> Failure {
    Failure::refused("the write's input is over 64 MiB. Name it as a file instead")
}

/// `place` is where the write has it.
pub fn mask_refusal(place: &str) -> Failure {
    Failure::refused(format_args!(
        "{place} has a mask in it, such as [REDACTED:name], which would be sent in the place of the \
         real value. Send only the fields that change"
    ))
}
