//! The program of a sandbox that lasts for a connection: it starts one bash for each command.
//!
//! All of them descend from it, so a later command can see and signal an earlier one's server. It
//! is as confined as they are, and the supervisor trusts nothing that it says. This is the
//! supervisor's side.

mod bash;
mod process;
mod state;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use self::process::run;
use super::descriptors::{self, in_memory};

/// wardsh is the keeper when it is started under this name, with the path of bash.
pub const NAME: &str = "wardsh-session";

/// The supervisor's end of one command. Dropping it while the command runs ends its processes.
pub struct Command {
    socket: AsyncFd<OwnedFd>,
    /// bash waits for a line from here.
    gate: io::PipeWriter,
    has_ended: AtomicBool,
}

impl Command {
    /// Readies bash, which runs nothing until `release`.
    pub fn start(
        keeper: &OwnedFd,
        text: &[u8],
        [stdout, stderr]: [OwnedFd; 2],
    ) -> io::Result<Self> {
        let ((ours, theirs), text) = (descriptors::pair()?, in_memory(text)?);
        let (its_gate, gate) = io::pipe()?;
        descriptors::send(
            keeper.as_fd(),
            &[0],
            &[theirs.as_fd(), text.as_fd(), its_gate.as_fd(), stdout.as_fd(), stderr.as_fd()],
        )?;
        Ok(Self { socket: descriptors::awaitable(ours)?, gate, has_ended: false.into() })
    }

    pub fn release(&self) {
        let _ = (&self.gate).write(b"\n");
    }

    /// Signals every process that the command started.
    pub fn signal(&self, signal: Signal) {
        let _ = descriptors::send(self.socket.as_fd(), &[signal.as_raw() as u8], &[]);
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Relaxed)
    }

    /// How it ended, and the working directory of the next. `None` if the keeper is gone.
    pub async fn wait(&self) -> Option<(ExitStatus, PathBuf)> {
        let mut report = vec![0; 4200];
        let receive = |socket: &OwnedFd| descriptors::receive(socket.as_fd(), &mut report);
        let (length, _) = self.socket.async_io(Interest::READABLE, receive).await.ok()?;
        let (status, cwd) = report[..length].split_first_chunk()?;
        self.has_ended.store(true, Ordering::Relaxed);
        Some((
            ExitStatus::from_raw(i32::from_ne_bytes(*status)),
            OsString::from_vec(cwd.to_vec()).into(),
        ))
    }
}
