//! Passes a caller's input to a program.
//!
//! The program never gets the caller's own descriptor: it could reopen that for writing, and so
//! hand a credential back past the redactor. Nor do we read ahead of the program, or the first
//! tool in a `while read` loop would swallow the loop's input.

use std::io;
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self, FileType, Mode, OFlags, SeekFrom};
use rustix::net::{RecvFlags, recv};
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice, tee};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::unix::pipe;
use tokio::task::JoinSet;

use crate::sandbox::descriptors;

const PAGE: usize = 4096;

/// Returns what the program reads from, or `None` if there is nothing to read. The task that
/// feeds it goes into `tasks`, and is to be dropped when the program has ended.
pub fn connect(source: OwnedFd, tasks: &mut JoinSet<()>) -> io::Result<Option<OwnedFd>> {
    let (file, flags) = (fs::fstat(&source)?, fs::fcntl_getfl(&source)?);
    let kind = FileType::from_raw_mode(file.st_mode);
    let is_null = kind == FileType::CharacterDevice && file.st_rdev == fs::makedev(1, 3);
    if is_null || kind == FileType::Directory || flags.intersects(OFlags::WRONLY | OFlags::PATH) {
        return Ok(None);
    }
    if rustix::termios::isatty(&source) {
        // Programs ask whether this is a terminal. Landlock keeps them from reopening it to write.
        return Ok(descriptors::reopen(&source, OFlags::RDONLY).ok());
    }
    let (sink, reader) = pipe::pipe()?;
    let reader = reader.into_blocking_fd()?;
    let mut relay = Relay { source, kind, unread: reader.try_clone()?, offered: 0 };
    tasks.spawn(async move {
        let _ = relay.run(sink).await;
        std::future::pending().await
    });
    Ok(Some(reader))
}

struct Relay {
    source: OwnedFd,
    kind: FileType,
    /// The program's end of the pipe, to see how much it left there.
    unread: OwnedFd,
    /// Copied into the pipe, but still in the source too.
    offered: usize,
}

impl Relay {
    async fn run(&mut self, mut sink: pipe::Sender) -> io::Result<()> {
        if !matches!(self.kind, FileType::Fifo | FileType::Socket) {
            let (start, mut buffer) = (fs::tell(&self.source)?, vec![0; 16 * PAGE]);
            loop {
                match rustix::io::pread(&self.source, &mut buffer, start + self.offered as u64)? {
                    0 => return Ok(()),
                    length => self.offered += sink.write(&buffer[..length]).await?,
                }
            }
        }
        // A pipe of one page has room again only when the program has read all of it.
        fcntl_setpipe_size(&sink, PAGE)?;
        let source = descriptors::awaitable(self.source.try_clone()?)?;
        loop {
            self.offered = source.async_io(Interest::READABLE, |_| Ok(self.offer(&sink)?)).await?;
            if self.offered == 0 {
                return Ok(());
            }
            let has_room = || match poll(
                &mut [PollFd::new(&sink, PollFlags::OUT)],
                Some(&Timespec::default()),
            )? {
                0 => Err(io::Error::from(io::ErrorKind::WouldBlock)),
                _ => Ok(()),
            };
            while sink.writable().await.map(|()| sink.try_io(has_room))?.is_err() {}
            self.take(0)?;
        }
    }

    fn offer(&self, sink: &pipe::Sender) -> rustix::io::Result<usize> {
        if self.kind == FileType::Fifo {
            return tee(&self.source, sink, PAGE, SpliceFlags::NONBLOCK);
        }
        let mut page = [0; PAGE];
        let (length, _) = recv(&self.source, &mut page, RecvFlags::PEEK | RecvFlags::DONTWAIT)?;
        rustix::io::write(sink, &page[..length])
    }

    /// Removes from the source what was offered, but for the last `left` bytes.
    fn take(&mut self, left: usize) -> rustix::io::Result<()> {
        match (std::mem::take(&mut self.offered).saturating_sub(left), self.kind) {
            (0, _) => Ok(()),
            (length, FileType::Fifo) => {
                let nowhere =
                    fs::open("/dev/null", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
                splice(&self.source, None, nowhere, None, length, SpliceFlags::NONBLOCK).map(drop)
            }
            (length, FileType::Socket) => {
                recv(&self.source, &mut [0; PAGE][..length], RecvFlags::DONTWAIT).map(drop)
            }
            (length, _) => fs::seek(&self.source, SeekFrom::Current(length as i64)).map(drop),
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.take(rustix::io::ioctl_fionread(&self.unread).unwrap_or(0) as usize);
    }
}
