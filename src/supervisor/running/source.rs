//! A caller's input, which can be looked at without taking it.
//!
//! The input may belong to a `while read` loop or be the rest of a script, so wardsh removes only
//! the bytes that a program has read.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self, FileType, Mode, OFlags, SeekFrom};
use rustix::io::{Errno, ioctl_fionread};
use rustix::net::{RecvFlags, recv};
use rustix::pipe::{SpliceFlags, fcntl_getpipe_size, fcntl_setpipe_size, splice, tee};
use tokio::io::Interest;

use crate::sandbox::descriptors;

/// A socket's buffer also counts each write's overhead, so this little may fill it.
const SMALL_SOCKET_BUFFER: usize = 256;

pub struct Source {
    fd: OwnedFd,
    kind: Kind,
}

enum Kind {
    File,
    /// With a pipe of our own, into which the kernel copies the bytes that we look at.
    Pipe(PipeReader, PipeWriter),
    Socket,
}

/// The next bytes of a source.
#[derive(Default)]
pub struct Peeked {
    pub bytes: Vec<u8>,
    /// Whether the input ends after them.
    pub is_last: bool,
}

impl Source {
    /// `None` if there is nothing to read, as for /dev/null, or if it is a terminal.
    pub fn open(fd: OwnedFd) -> io::Result<Option<Self>> {
        let file = fs::fstat(&fd)?;
        if fs::fcntl_getfl(&fd)?.intersects(OFlags::WRONLY | OFlags::PATH) {
            return Ok(None);
        }
        let kind = match FileType::from_raw_mode(file.st_mode) {
            FileType::Fifo => {
                let (reader, writer) = io::pipe()?;
                Kind::Pipe(reader, writer)
            }
            FileType::Socket => Kind::Socket,
            FileType::Directory => return Ok(None),
            FileType::CharacterDevice if file.st_rdev == fs::makedev(1, 3) => return Ok(None),
            _ if fs::tell(&fd).is_err() => return Ok(None),
            _ => Kind::File,
        };
        Ok(Some(Self { fd, kind }))
    }

    pub fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File)
    }

    /// Up to `most` of the bytes that are there now. It never waits.
    pub fn peek(&self, most: usize) -> io::Result<Peeked> {
        if self.is_file() {
            return self.peek_file(0, most);
        }
        // In this order: once the writer has left, the count can no longer grow.
        let is_closed = self.has(PollFlags::RDHUP)?;
        let waiting = ioctl_fionread(&self.fd)? as usize;
        let mut bytes = vec![0; waiting.min(most)];
        let length = match &self.kind {
            _ if bytes.is_empty() => Ok(0),
            Kind::Pipe(_, writer) => {
                // A larger pipe than ours is seen in part if ours cannot grow.
                let _ = fcntl_setpipe_size(writer, fcntl_getpipe_size(&self.fd)?);
                tee(&self.fd, writer, bytes.len(), SpliceFlags::NONBLOCK)
            }
            _ => recv(&self.fd, &mut bytes[..], RecvFlags::PEEK | RecvFlags::DONTWAIT)
                .map(|(length, _)| length),
        };
        // Another reader may have come first.
        bytes.truncate(if length == Err(Errno::AGAIN) { 0 } else { length? });
        if let Kind::Pipe(reader, _) = &self.kind {
            (&*reader).read_exact(&mut bytes)?;
        }
        Ok(Peeked { is_last: is_closed && bytes.len() == waiting, bytes })
    }

    /// Like `peek`, for the bytes of a file that come after the next `skip`.
    pub fn peek_file(&self, skip: usize, most: usize) -> io::Result<Peeked> {
        let start = fs::tell(&self.fd)? + skip as u64;
        let mut bytes = Vec::new();
        let mut buffer = vec![0; (most + 1).min(1 << 17)];
        while bytes.len() <= most {
            match rustix::io::pread(&self.fd, &mut buffer, start + bytes.len() as u64)? {
                0 => return Ok(Peeked { bytes, is_last: true }),
                length => bytes.extend(&buffer[..length]),
            }
        }
        bytes.truncate(most);
        Ok(Peeked { bytes, is_last: false })
    }

    /// Whether its writer may be waiting for room. A pipe's pages need not be more than half full.
    pub fn may_be_full(&self) -> io::Result<bool> {
        let capacity = fcntl_getpipe_size(&self.fd).unwrap_or(SMALL_SOCKET_BUFFER);
        Ok(2 * ioctl_fionread(&self.fd)? as usize >= capacity)
    }

    /// Removes the next `length` bytes, which have been peeked at.
    pub fn discard(&self, length: usize) -> io::Result<()> {
        match self.kind {
            _ if length == 0 => {}
            Kind::File => _ = fs::seek(&self.fd, SeekFrom::Current(length as i64))?,
            Kind::Socket => _ = recv(&self.fd, &mut vec![0; length][..], RecvFlags::DONTWAIT)?,
            Kind::Pipe(..) => {
                let null = fs::open("/dev/null", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
                splice(&self.fd, None, null, None, length, SpliceFlags::NONBLOCK)?;
            }
        }
        Ok(())
    }

    /// Waits until there is a byte to peek at, or the input has ended.
    pub async fn wait(&self) -> io::Result<()> {
        let is_ready = || self.has(PollFlags::IN | PollFlags::RDHUP);
        if is_ready()? {
            return Ok(());
        }
        let once_ready =
            |_: &OwnedFd| if is_ready()? { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) };
        descriptors::awaitable(self.fd.try_clone()?)?.async_io(Interest::READABLE, once_ready).await
    }

    /// A hang-up counts as any event.
    fn has(&self, events: PollFlags) -> io::Result<bool> {
        let now = Timespec::default();
        let ready = || poll(&mut [PollFd::new(&self.fd, events)], Some(&now));
        Ok(rustix::io::retry_on_intr(ready)? > 0)
    }
}

impl Peeked {
    pub fn is_at_end(&self) -> bool {
        self.bytes.is_empty() && self.is_last
    }
}
