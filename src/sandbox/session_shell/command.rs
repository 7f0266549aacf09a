//! The supervisor's side of one command.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use tokio::io::unix::AsyncFd;

use super::protocol::{Finished, RunCommand, SendSignal};
use crate::sandbox::descriptors;
use crate::sandbox::message::{self, Attachments};
use crate::sandbox::wire_path::WirePath;

/// Dropping this while the command runs kills the command's processes.
pub struct Command {
    socket: AsyncFd<OwnedFd>,
    has_ended: AtomicBool,
}

/// What to change in the shell's state before a command.
pub struct Changes<'a> {
    pub cwd: Option<&'a Path>,
    /// As an earlier command, of any session shell, has returned them.
    pub exports: Vec<u8>,
}

impl Command {
    /// Runs `text` at once, so update the sandbox's covers first. `session_shell` is the other end
    /// of the session shell's stdin.
    pub fn start(
        session_shell: &OwnedFd,
        text: &[u8],
        Changes { cwd, exports }: Changes,
        [stdout, stderr]: [OwnedFd; 2],
    ) -> io::Result<Self> {
        let (socket, shell_end) = descriptors::pair()?;
        let socket = descriptors::awaitable(socket)?;
        let text = descriptors::in_memory(text)?;
        let mut attachments = Attachments::default();
        let request = RunCommand {
            text: attachments.add(&text),
            stdout: attachments.add(&stdout),
            stderr: attachments.add(&stderr),
            socket: attachments.add(&shell_end),
            cwd: cwd.map(WirePath::new),
            exports,
        };
        message::send_with(session_shell, &request, attachments)?;
        Ok(Self { socket, has_ended: AtomicBool::new(false) })
    }

    /// Signals every process that the command has started.
    pub fn signal(&self, signal: Signal) {
        let _ = message::send(&self.socket, &SendSignal(signal.as_raw()));
    }

    /// Whether `wait` has seen the command end.
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Relaxed)
    }

    /// Returns the exit status, and the working directory and the exports of the next command. It
    /// returns `None` if the session shell is gone.
    pub async fn wait(&self) -> Option<(ExitStatus, PathBuf, Vec<u8>)> {
        let Ok(Some((Finished { wait_status, cwd, exports }, _))) =
            message::receive_async(&self.socket).await
        else {
            return None;
        };
        self.has_ended.store(true, Ordering::Relaxed);
        Some((ExitStatus::from_raw(wait_status), cwd.to_path_buf(), exports))
    }
}
