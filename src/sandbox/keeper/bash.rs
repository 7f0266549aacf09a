//! A bash that starts before its command is known, since starting takes it longer than most commands.

use std::ffi::CStr;
use std::io::{self, PipeWriter, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use crate::sandbox::program::CStrings;
use crate::sandbox::{descriptors, sys, tree};

const ARGV: [&[u8]; 3] = [b"bash", b"-c", br#"eval -- "$BASH_EXECUTION_STRING""#];

/// It waits for the script that it runs first, which sets that variable.
pub struct Bash {
    process: Process,
    script: PipeWriter,
}

/// Dropping it ends it.
pub struct Process(Pid);

impl Bash {
    pub fn start(program: &CStr) -> io::Result<Self> {
        let list = |strings: &[&[u8]]| {
            let list = CStrings::new(strings.iter().map(|string| [string, &b""[..], b""]));
            list.map_err(|failure| io::Error::other(failure.message))
        };
        // Without HOME and SHELL, bash would look the user up. With LANG it loads the locale now.
        let shell = [b"SHELL=", program.to_bytes()].concat();
        let lang = [b"LANG=", std::env::var_os("LANG").unwrap_or_default().as_bytes()].concat();
        let (argv, env) =
            (list(&ARGV)?, list(&[b"BASH_ENV=/dev/stdin", b"HOME=/", &shell, &lang])?);
        let (argv, env, (stdin, script)) = (argv.pointers(), env.pointers(), io::pipe()?);
        let become_bash = || {
            process::setsid()?;
            // Orphans stay below it, where a time-out finds them.
            process::set_child_subreaper(Some(Pid::INIT))?;
            rustix::stdio::dup2_stdin(&stdin)?;
            // SAFETY: `pointers` gives such lists.
            unsafe { sys::execve(program, &argv, &env) }
        };
        let failure = std::cell::Cell::new(Ok(()));
        let process = Process(sys::vfork(&|| failure.set(become_bash()))?);
        Ok(failure.get().map(|()| Self { process, script })?)
    }

    /// Fails if it is no longer there.
    pub fn give(mut self, script: &[u8]) -> io::Result<Process> {
        process::kill_process(self.process.0, Signal::CONT)?; // a command may have stopped it
        self.script.write_all(script).map(|()| self.process)
    }
}

impl Process {
    /// Passes signals on until bash ends, and returns its wait status. A command that was signalled
    /// leaves no process behind.
    pub fn attend(self, socket: &OwnedFd) -> io::Result<i32> {
        let bash = self.0;
        let (ended, mut signalled) = (process::pidfd_open(bash, PidfdFlags::empty())?, Vec::new());
        loop {
            let mut events =
                [PollFd::new(&ended, PollFlags::IN), PollFd::new(socket, PollFlags::IN)];
            retry_on_intr(|| poll(&mut events, None))?;
            if !events[0].revents().is_empty() {
                break;
            }
            let mut number = [Signal::KILL.as_raw() as u8];
            let _ = descriptors::receive(socket.as_fd(), &mut number);
            let _ = process::kill_process(bash, Signal::STOP);
            signalled.extend(tree::stop_descendants(bash));
            let signal = Signal::from_named_raw(number[0].into()).unwrap_or(Signal::KILL);
            tree::signal_all(&[&signalled[..], &[bash]].concat(), signal);
        }
        for process in signalled {
            let _ = process::kill_process(process, Signal::STOP);
            tree::signal_all(
                &[tree::stop_descendants(process), vec![process]].concat(),
                Signal::KILL,
            );
        }
        Ok(ManuallyDrop::new(self).reap()?)
    }

    fn reap(&self) -> rustix::io::Result<i32> {
        let ended = retry_on_intr(|| process::waitpid(Some(self.0), WaitOptions::empty()))?;
        Ok(ended.map_or(0, |(_, status)| status.as_raw()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = process::kill_process(self.0, Signal::KILL);
        let _ = self.reap();
    }
}
