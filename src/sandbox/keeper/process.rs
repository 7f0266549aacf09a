//! The keeper itself. Each command has a thread, which starts its bash before the command is there.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use super::bash::Bash;
use super::state::{Files, State};
use crate::sandbox::descriptors::{self, in_memory};

/// A command's script and the survey keep two processors busy for this long. The next bash waits.
const HEAD_START: Duration = Duration::from_micros(700);

struct Keeper {
    requests: OwnedFd,
    bash: CString,
    state: Mutex<State>,
}

/// Serves commands from stdin until that closes.
pub fn run(bash: OsString) -> io::Result<()> {
    let (bash, state) = (CString::new(bash.into_vec())?, Mutex::new(State::first()?));
    // bash would complain at each start once that folder is gone.
    std::env::set_current_dir("/")?;
    let requests = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Arc::new(Keeper { requests, bash, state }).take_turn();
    loop {
        thread::park();
    }
}

impl Keeper {
    /// Serves one command, and the next too if no thread can be had for that.
    fn take_turn(self: Arc<Self>) {
        let mut is_relieved = false;
        while !is_relieved {
            let early = Bash::start(&self.bash);
            let Ok((1.., fds)) = descriptors::wait_for(&self.requests, &mut [0]) else {
                std::process::exit(0);
            };
            let Ok([socket, text, gate, stdout, stderr]) = <[OwnedFd; 5]>::try_from(fds) else {
                continue;
            };
            let (keeper, streams) = (self.clone(), [stdout, stderr].map(File::from));
            let relieve = || {
                thread::sleep(HEAD_START);
                keeper.take_turn()
            };
            is_relieved = thread::Builder::new().spawn(relieve).is_ok();
            let status = self.serve(early, &socket, &text.into(), &gate.into(), &streams);
            let status = status.unwrap_or_else(|cause| {
                let _ = writeln!(&streams[1], "wardsh: cannot start bash: {cause}");
                125 << 8
            });
            drop(streams);
            let report = [&status.to_ne_bytes()[..], &self.state().cwd].concat();
            let _ = descriptors::send(socket.as_fd(), &report, &[]);
        }
    }

    /// Returns the wait status.
    fn serve(
        &self,
        early: io::Result<Bash>,
        socket: &OwnedFd,
        command: &File,
        gate: &File,
        streams: &[File; 2],
    ) -> io::Result<i32> {
        let (notes, before) = (in_memory(b"")?, self.state().clone());
        let script = before.script(&Files { command, gate, streams, notes: &notes });
        // An earlier command may have killed it, or left no room for it.
        let bash = early.and_then(|bash| bash.give(&script));
        let status = bash.or_else(|_| Bash::start(&self.bash)?.give(&script))?.attend(socket)?;

        let mut noted = Vec::with_capacity(4 * script.len());
        notes.take(16 << 20).read_to_end(&mut noted)?;
        self.state().update(&before, &noted);
        Ok(status)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
