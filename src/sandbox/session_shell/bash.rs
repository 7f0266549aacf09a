//! Runs one command with `bash -c`, and passes signals on to all of its processes.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use super::protocol::SendSignal;
use crate::sandbox::message;
use crate::sandbox::process_tree;
use crate::sandbox::program::MAX_ARGUMENT;
use crate::sandbox::sys::spawn::{self, Exec, Reaper};

/// These files must stay open until bash has ended.
pub struct Inputs<'a> {
    /// A script that bash runs before the command.
    pub prelude: &'a File,
    /// The command.
    pub text: &'a File,
    pub stdout: &'a File,
    pub stderr: &'a File,
}

/// A running bash. It is a subreaper, so the orphans of its command remain its descendants.
pub struct Bash(Pid);

impl Bash {
    pub fn start(program: &CStr, inputs: &Inputs) -> io::Result<Self> {
        let command = command_argument(inputs.text)?;
        // The prelude replaces these with the session's variables. Without HOME and SHELL, bash
        // would look the user up.
        let bash_env = CString::new(format!("BASH_ENV={}", path_for_bash(inputs.prelude)))?;
        let shell = CString::new([b"SHELL=", program.to_bytes()].concat())?;
        let lang = std::env::var_os("LANG").unwrap_or_default();
        let lang = CString::new([b"LANG=", lang.as_bytes()].concat())?;
        let exec = Exec {
            program,
            argv: &[c"bash", c"-c", c"--", &command],
            env: &[&bash_env, c"HOME=/", &shell, &lang],
            streams: &[(1, inputs.stdout.as_fd()), (2, inputs.stderr.as_fd())],
        };
        Ok(Self(spawn::spawn(&exec, Reaper::Subreaper)?))
    }

    /// Passes on the signals that arrive on `socket` until bash ends, and returns its wait status.
    /// A command that was signalled leaves no process behind.
    pub fn wait(self, socket: &OwnedFd) -> io::Result<i32> {
        let signalled = self.forward_signals(socket);
        match &signalled {
            Ok(processes) => processes.iter().copied().for_each(kill_tree),
            Err(_) => kill_tree(self.0),
        }
        let ended = retry_on_intr(|| process::waitpid(Some(self.0), WaitOptions::empty()))?;
        signalled?;
        Ok(ended.map_or(0, |(_, status)| status.as_raw()))
    }

    /// Returns, once bash has ended, the descendants that were signalled.
    fn forward_signals(&self, socket: &OwnedFd) -> io::Result<Vec<Pid>> {
        let bash = self.0;
        let pidfd = process::pidfd_open(bash, PidfdFlags::empty())?;
        let mut signalled = Vec::new();
        loop {
            let mut sources =
                [PollFd::new(&pidfd, PollFlags::IN), PollFd::new(socket, PollFlags::IN)];
            retry_on_intr(|| poll(&mut sources, None))?;
            let has_ended = !sources[0].revents().is_empty();
            if has_ended {
                return Ok(signalled);
            }
            let signal = match message::receive(socket) {
                Ok(Some((SendSignal(number), _))) => Signal::from_named_raw(number),
                // The supervisor has dropped the command.
                Ok(None) | Err(_) => None,
            };
            let _ = process::kill_process(bash, Signal::STOP);
            signalled.extend(process_tree::stop_descendants(bash));
            let everyone = [&signalled[..], &[bash]].concat();
            process_tree::signal_and_continue(&everyone, signal.unwrap_or(Signal::KILL));
        }
    }
}

/// The path by which bash opens one of the session shell's files. bash does not inherit the
/// descriptor, because the command would then have it open too.
pub fn path_for_bash(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// The argument after `-c`: the command itself or, if Linux accepts no argument that long, a short
/// command that evaluates it.
fn command_argument(mut text: &File) -> io::Result<CString> {
    if text.metadata()?.len() > MAX_ARGUMENT as u64 {
        return Ok(CString::new(format!(r#"eval -- "$(<{})""#, path_for_bash(text)))?);
    }
    let mut command = Vec::new();
    text.read_to_end(&mut command)?;
    Ok(CString::new(command)?)
}

fn kill_tree(top: Pid) {
    let _ = process::kill_process(top, Signal::STOP);
    let mut processes = process_tree::stop_descendants(top);
    processes.push(top);
    process_tree::signal_and_continue(&processes, Signal::KILL);
}
