//! What the monitors of both back ends do: start the program, forward signals to it, serve the
//! supervisor's requests, and wait for it to end.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::libc::sock_filter;
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::de::DeserializeOwned;

use super::landlock::Ruleset;
use super::message::{self, Attachments, Received, Slot};
use super::program::{Invocation, Stream, WipedBytes};
use super::report::{Exit, Fault, ReadyReply, Report};
use super::requests::{self, Requests};
use super::sys::child::{self, Confinement};
use super::sys::spawn::Exec;

/// How long the monitor waits for the program's children after the program has ended, so that
/// `cmd > >(tee log)` can finish. Each child that ends starts a new period.
const GRACE_PERIOD: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
/// Children that keep forking must not keep the call open.
const MAX_GRACE_PERIODS: u32 = 15;

/// Blocks every signal, for `wait_for_program` to read, and returns the control socket. A monitor
/// calls this before it starts a thread.
pub fn begin() -> io::Result<OwnedFd> {
    SigSet::all().thread_set_mask()?;
    io::stdin().as_fd().try_clone_to_owned()
}

pub fn receive_order<Order: DeserializeOwned>(control: &OwnedFd) -> io::Result<(Order, Received)> {
    message::receive_large(control)?.ok_or_else(|| Errno::PIPE.into())
}

pub fn take_streams(
    streams: &[Stream<Slot>],
    received: &mut Received,
) -> io::Result<Vec<Stream<OwnedFd>>> {
    let mut taken = Vec::new();
    for stream in streams {
        let fd = received.take(stream.fd)?;
        taken.push(Stream { number: stream.number, fd, may_reopen: stream.may_reopen });
    }
    Ok(taken)
}

/// Starts the program under `filter` and `ruleset`, and returns its id and its seccomp listener.
///
/// It consumes the invocation and the streams, so that the monitor keeps neither the credential in
/// the environment nor the program's pipes.
pub fn start_program(
    control: &OwnedFd,
    invocation: Invocation,
    streams: Vec<Stream<OwnedFd>>,
    filter: &[sock_filter],
    ruleset: &Ruleset,
) -> Result<(Pid, OwnedFd), Fault> {
    let streams: Vec<_> = streams.iter().map(|stream| (stream.number, stream.fd.as_fd())).collect();
    let exec = Exec {
        program: &c_path(&invocation.path)?,
        argv: &c_strings(&invocation.argv)?,
        env: &c_strings(&invocation.env)?,
        streams: &streams,
    };
    let confinement = Confinement {
        cwd: &c_path(&invocation.cwd)?,
        filter,
        ruleset: ruleset.as_fd(),
        max_processes: invocation.max_processes,
        max_open_files: invocation.max_open_files,
        has_terminal: invocation.has_terminal,
    };
    let (child, listener) = child::spawn_confined(&exec, &confinement)?;

    let mut attachments = Attachments::default();
    let ready = Report::Ready { seccomp_listener: attachments.add(&listener) };
    message::send_with(control, &ready, attachments)?;

    // If the supervisor has died or given up, the program never runs.
    let Some((ReadyReply::RunProgram, _)) = message::receive(control)? else {
        return Err(Errno::PIPE.into());
    };
    let pid = child.pid;
    child.exec()?;
    Ok((pid, listener))
}

/// Serves the sandbox until `program` has ended and its children have had their grace.
/// The supervisor's requests arrive on `request_socket`.
pub fn wait_for_program(
    program: Pid,
    request_socket: OwnedFd,
    sandbox: &impl Requests,
) -> io::Result<Exit> {
    let mut request_socket = Some(request_socket);
    let signals =
        SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    let mut wait_status = None;
    let mut grace_periods = 0;
    loop {
        let mut sources = vec![PollFd::new(&signals, PollFlags::IN)];
        if let Some(socket) = &request_socket {
            sources.push(PollFd::new(socket, PollFlags::IN));
        }
        let timeout = if wait_status.is_some() { Some(&GRACE_PERIOD) } else { None };
        let has_timed_out = retry_on_intr(|| poll(&mut sources, timeout))? == 0;
        let has_request = sources.get(1).is_some_and(|source| !source.revents().is_empty());

        if has_request
            && let Some(socket) = &request_socket
            && requests::serve_one(socket, sandbox).is_err()
        {
            // The supervisor sees the closed socket as a failed update, and ends the sandbox.
            request_socket = None;
        }
        if let Some(info) = signals.read_signal()?
            && let Some(signal) = Signal::from_named_raw(info.ssi_signo as i32)
            && signal != Signal::CHILD
        {
            let _ = process::kill_process_group(program, signal);
        }
        let has_children = reap(program, &mut wait_status);

        if let Some(wait_status) = wait_status {
            if !has_children || has_timed_out || grace_periods == MAX_GRACE_PERIODS {
                return Ok(Exit { wait_status, has_left_processes: has_children });
            }
            grace_periods += 1;
        }
    }
}

/// Tells the supervisor how the sandbox ended. Call it once no process of the sandbox is left.
pub fn report_end(control: &OwnedFd, end: Result<Exit, Fault>) -> io::Result<()> {
    let report = match end {
        Ok(exit) => Report::Exited(exit),
        Err(fault) => Report::Failed(fault),
    };
    message::send(control, &report)
}

/// Reaps every child that has ended, and returns whether any is left.
fn reap(program: Pid, wait_status: &mut Option<i32>) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            // A later process can be given the program's id again.
            Ok(Some((pid, status))) if pid == program && wait_status.is_none() => {
                *wait_status = Some(status.as_raw());
            }
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn c_strings(strings: &[WipedBytes]) -> io::Result<Vec<&CStr>> {
    strings.iter().map(WipedBytes::as_c_str).collect()
}
