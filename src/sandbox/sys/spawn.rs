//! Starts one of wardsh's own processes, or a session's bash, as the leader of a new session.
//!
//! This confines nothing. A sandbox's program is started by `child.rs`.

use std::convert::Infallible;
use std::os::fd::{AsFd, BorrowedFd};

use nix::libc;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno, Result, retry_on_intr};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid};
use rustix::thread::{self, CapabilitySet};

pub use super::fork::Exec;
use super::fork::{self, PreparedExec};

/// How the new process comes to be the parent of the orphans among its descendants.
#[derive(Clone, Copy)]
pub enum Reaper {
    /// It is process 1 of a new PID namespace, and has every capability in a new user namespace.
    Pid1,
    /// It is a child subreaper in the caller's namespaces.
    Subreaper,
}

/// Returns once the program has replaced the forked child. The caller must wait for the process.
pub fn spawn(exec: &Exec, reaper: Reaper) -> Result<Pid> {
    let prepared = PreparedExec::new(exec)?;
    let null = fs::open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?;
    let (error_reader, error_writer) = pipe_with(PipeFlags::CLOEXEC)?;
    let error_writer = prepared.move_aside(error_writer)?;
    let namespaces = match reaper {
        Reaper::Pid1 => libc::CLONE_NEWUSER | libc::CLONE_NEWPID,
        Reaper::Subreaper => 0,
    };
    let in_child = || {
        // SAFETY: this is the forked child, and `error_writer` has been moved aside.
        let Err(errno) = unsafe { become_program(&prepared, null.as_fd(), reaper) };
        let _ = io::write(&error_writer, &errno.raw_os_error().to_ne_bytes());
    };
    // SAFETY: the flags only name namespaces, and `in_child` only makes system calls.
    let pid = unsafe { fork::fork(namespaces, in_child) }?;
    drop(error_writer);

    // A successful `exec` closes the pipe.
    let mut error = [0; 4];
    let errno = match retry_on_intr(|| io::read(&error_reader, &mut error)) {
        Ok(0) => return Ok(pid),
        Ok(_) => Errno::from_raw_os_error(i32::from_ne_bytes(error)),
        Err(errno) => errno,
    };
    fork::kill_and_reap(pid);
    Err(errno)
}

/// # Safety
/// As for [`PreparedExec::install_streams`].
unsafe fn become_program(
    prepared: &PreparedExec,
    null: BorrowedFd,
    reaper: Reaper,
) -> Result<Infallible> {
    process::setsid()?;
    match reaper {
        Reaper::Pid1 => keep_capabilities_over_exec()?,
        // The argument only has to be some process id.
        Reaper::Subreaper => process::set_child_subreaper(Some(Pid::INIT))?,
    }
    // SAFETY: the caller promises what this needs.
    unsafe { prepared.install_streams(null) }?;
    Err(prepared.exec())
}

/// `exec` takes away every capability that is not ambient.
fn keep_capabilities_over_exec() -> Result<()> {
    let mut sets = thread::capabilities(None)?;
    sets.inheritable = sets.permitted;
    thread::set_capabilities(None, sets)?;
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        if sets.permitted.contains(capability) {
            thread::configure_capability_in_ambient_set(capability, true)?;
        }
    }
    Ok(())
}
