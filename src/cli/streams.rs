//! Connects a call to this process's own streams and signals.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Mode, OFlags, fstat, open};
use rustix::io::fcntl_getfd;
use rustix::process::Signal;
use rustix::stdio::{stderr, stdin, stdout};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::policy::Offered;
use crate::redact::Redacted;
use crate::sandbox::{self, descriptors};
use crate::supervisor::Source;

const FORWARDED: [Signal; 6] =
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];

/// The first thing that wardsh does.
pub fn prepare() -> io::Result<()> {
    // A write to a closed pipe, or past `ulimit -f`, then fails and says why.
    // Rust ignores SIGPIPE, which programs would inherit. They do not inherit a handler.
    sandbox::survive(Signal::PIPE);
    if is_not_ignored(&Signal::XFSZ) {
        sandbox::survive(Signal::XFSZ);
    }
    // A file of ours must not take a closed stream's number, and so be read or written as that.
    for _ in [stdin(), stdout(), stderr()].iter().filter(|stream| fcntl_getfd(stream).is_err()) {
        std::mem::forget(open(c"/dev/null", OFlags::RDWR, Mode::empty())?);
    }
    Ok(())
}

/// Stdin, and the pipes that `args` name, as `<(command)` does. Call it before opening anything.
pub fn inputs(args: &[OsString]) -> Vec<(RawFd, OwnedFd)> {
    let named = args.iter().filter_map(|arg| arg.to_str()?.rsplit_once("/dev/fd/")?.1.parse().ok());
    let is_pipe = |fd: &OwnedFd| {
        fstat(fd).is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::Fifo)
    };
    let pipes = named
        .filter(|&number| number > 2)
        .filter_map(|number| Some((number, descriptors::inherited(number).filter(is_pipe)?)));
    pipes.take(descriptors::MOST - 1).chain(descriptors::inherited(0).map(|fd| (0, fd))).collect()
}

/// What this process's stdin holds for the call.
pub fn offered() -> Offered {
    let source = descriptors::inherited(0).and_then(|fd| Source::open(fd).ok().flatten());
    let Some(start) = source.and_then(|source| source.peek(1).ok()) else {
        return Offered::Nothing;
    };
    // The stdin of a loop or a script is also that of the shell which started this process.
    let identity = |file: rustix::fs::Stat| (file.st_dev, file.st_ino);
    let parents = rustix::fs::stat(format!("/proc/{}/fd/0", std::os::unix::process::parent_id()));
    let is_shared = parents.map(|parents| fstat(stdin()).map(identity) == Ok(identity(parents)));
    match is_shared {
        _ if start.is_at_end() => Offered::Nothing,
        Ok(true) => Offered::Shared,
        Ok(false) if !start.bytes.is_empty() => Offered::ForThisCall,
        _ => Offered::Open,
    }
}

/// Whether stdout and stderr lead to the same place, where their order matters.
pub fn are_merged() -> bool {
    let identity = |file: rustix::fs::Stat| (file.st_dev, file.st_ino);
    fstat(io::stdout()).map(identity) == fstat(io::stderr()).map(identity)
}

/// One that is ignored, as under `nohup`, stays so.
fn is_not_ignored(signal: &Signal) -> bool {
    !sandbox::is_ignored(signal.as_raw())
}

pub fn signals() -> io::Result<mpsc::Receiver<Signal>> {
    let (sender, receiver) = mpsc::channel(8);
    for number in FORWARDED.into_iter().filter(is_not_ignored) {
        let mut arrivals = signal(SignalKind::from_raw(number.as_raw()))?;
        let sender = sender.clone();
        tokio::spawn(async move {
            // Once the call is over, nothing else would end a wardsh whose reader has stalled.
            while arrivals.recv().await.is_some() {
                if sender.send(number).await.is_err() {
                    sandbox::die_by(number.as_raw());
                }
            }
        });
    }
    Ok(receiver)
}

/// Writes what arrives to `stream`, on a thread, so that a slow reader holds up no time limit.
pub async fn deliver(mut texts: mpsc::Receiver<Redacted>, mut stream: Standard) -> io::Result<()> {
    let Some(first) = texts.recv().await else { return Ok(()) };
    let write = move || {
        let mut all = std::iter::once(first).chain(std::iter::from_fn(|| texts.blocking_recv()));
        all.try_for_each(|text| match text.bytes() {
            [] if stream.has_lost_its_reader() => Err(io::ErrorKind::BrokenPipe.into()),
            bytes => stream.write_all(bytes),
        })
    };
    match tokio::task::spawn_blocking(write).await? {
        // The program gets its SIGPIPE, and that is all there is to say.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub async fn collect(mut texts: mpsc::Receiver<Redacted>, into: &mut Vec<u8>) {
    while let Some(text) = texts.recv().await {
        into.append(&mut text.into_bytes());
    }
}

/// An unbuffered standard stream, which waits even if the caller made it non-blocking.
#[derive(Clone, Copy)]
pub struct Standard(pub std::os::fd::BorrowedFd<'static>);

impl Standard {
    fn has_lost_its_reader(self) -> bool {
        // Errors and hang-ups are reported unasked.
        poll(&mut [PollFd::new(&self.0, PollFlags::empty())], Some(&Timespec::default())) == Ok(1)
    }
}

impl Write for Standard {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(self.0, bytes) {
                Err(rustix::io::Errno::AGAIN) => {
                    poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?
                }
                written => return Ok(written?),
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
