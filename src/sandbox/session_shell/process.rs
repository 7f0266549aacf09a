//! The session shell's own process. Each command is served by a thread.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::sync::mpsc::{self, SendError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::bash::{Bash, Inputs};
use super::protocol::{Finished, RunCommand};
use super::state::State;
use crate::failure::Kind;
use crate::sandbox::descriptors;
use crate::sandbox::message::{self, Received};
use crate::sandbox::wire_path::WirePath;

/// No more than this is read of what a command has noted of its state.
const MAX_NOTES: u64 = 16 << 20;
/// The wait status of a command that could not be started.
const CANNOT_START: i32 = (Kind::Error as i32) << 8;

struct SessionShell {
    bash: CString,
    state: Mutex<State>,
}

/// A [`RunCommand`] with its descriptors.
struct Job {
    text: File,
    stdout: File,
    stderr: File,
    socket: OwnedFd,
}

/// Serves the requests that arrive on stdin, until that is closed.
pub fn run(bash: OsString) -> io::Result<()> {
    let shell = Arc::new(SessionShell {
        bash: CString::new(bash.into_vec())?,
        state: Mutex::new(State::of_this_process()?),
    });
    // If the first working directory were deleted, bash would complain at each start.
    std::env::set_current_dir("/")?;
    let requests = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;

    while let Some((request, received)) = message::receive(&requests)? {
        let request: RunCommand = request;
        shell.state().apply(request.cwd.as_deref(), &request.exports);
        // If a descriptor was lost, the supervisor sees the command's socket close.
        if let Ok(job) = Job::new(request, received) {
            shell.serve_in_thread(job);
        }
    }
    Ok(())
}

impl Job {
    fn new(request: RunCommand, mut received: Received) -> io::Result<Self> {
        Ok(Self {
            text: received.take(request.text)?.into(),
            stdout: received.take(request.stdout)?.into(),
            stderr: received.take(request.stderr)?.into(),
            socket: received.take(request.socket)?,
        })
    }
}

impl SessionShell {
    /// At the limit on processes there is no thread to be had, and the job is served on this one.
    fn serve_in_thread(self: &Arc<Self>, job: Job) {
        let (sender, receiver) = mpsc::channel();
        let shell = self.clone();
        let _ = thread::Builder::new().spawn(move || {
            if let Ok(job) = receiver.recv() {
                shell.serve(job);
            }
        });
        if let Err(SendError(job)) = sender.send(job) {
            self.serve(job);
        }
    }

    fn serve(&self, job: Job) {
        let wait_status = self.run_command(&job).unwrap_or_else(|cause| {
            let _ = writeln!(&job.stderr, "wardsh: cannot start bash: {cause}");
            CANNOT_START
        });
        // The supervisor must see the end of the output before it sees the end of the command.
        drop(job.stdout);
        drop(job.stderr);
        let cwd = WirePath::new(self.state().cwd());
        let exports = self.state().changed_exports();
        let _ = message::send(&job.socket, &Finished { wait_status, cwd, exports });
    }

    /// Returns the wait status.
    fn run_command(&self, job: &Job) -> io::Result<i32> {
        let before = self.state().clone();
        let notes = descriptors::in_memory(b"")?;
        let prelude = descriptors::in_memory(&before.prelude(&notes))?;
        let inputs =
            Inputs { prelude: &prelude, text: &job.text, stdout: &job.stdout, stderr: &job.stderr };
        let wait_status = Bash::start(&self.bash, &inputs)?.wait(&job.socket)?;

        let mut noted = Vec::new();
        notes.take(MAX_NOTES).read_to_end(&mut noted)?;
        self.state().update(&before, &noted);
        Ok(wait_status)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
