//! `fork` and `exec`, for `spawn.rs` and `child.rs` only.
//!
//! A forked child has a copy of every lock, and the thread that held one does not exist in it. So
//! between `fork` and `exec` the child may only make system calls, on data that was prepared
//! before. No function outside this folder can supply code to run there.

use std::ffi::{CStr, c_char, c_long};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::ptr;

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::errno::check;
use super::signal;

/// A program, and all that it inherits.
pub struct Exec<'a> {
    pub program: &'a CStr,
    pub argv: &'a [&'a CStr],
    pub env: &'a [&'a CStr],
    /// Its descriptors, each with the number that it will have. All others are closed.
    pub streams: &'a [(RawFd, BorrowedFd<'a>)],
}

/// An [`Exec`] in the form that the kernel takes, so that using it does not allocate.
pub struct PreparedExec<'a> {
    program: &'a CStr,
    /// Both lists point to strings that live for `'a`, and end with a null pointer.
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    /// Copies of the streams, numbered from `first_spare` up.
    streams: Vec<(RawFd, OwnedFd)>,
    /// The lowest number that is above the standard streams and above every stream's number.
    first_spare: RawFd,
}

impl<'a> PreparedExec<'a> {
    pub fn new(exec: &Exec<'a>) -> Result<Self> {
        let highest = exec.streams.iter().map(|(number, _)| *number).fold(2, RawFd::max);
        let first_spare = highest.saturating_add(1);
        let mut streams = Vec::new();
        for (number, stream) in exec.streams {
            streams.push((*number, fcntl_dupfd_cloexec(stream, first_spare)?));
        }
        Ok(Self {
            program: exec.program,
            argv: pointers(exec.argv),
            env: pointers(exec.env),
            streams,
            first_spare,
        })
    }

    /// Moves `fd` to a number that `install_streams` does not overwrite.
    pub fn move_aside(&self, fd: OwnedFd) -> Result<OwnedFd> {
        fcntl_dupfd_cloexec(fd, self.first_spare)
    }

    /// Gives the streams their numbers, and has `exec` close every other descriptor. A standard
    /// stream that was not given becomes `null`.
    ///
    /// # Safety
    /// This overwrites descriptors that other code owns. Call it only in a forked child that from
    /// then on uses no descriptor but those from `move_aside`.
    pub unsafe fn install_streams(&self, null: BorrowedFd) -> Result<()> {
        // SAFETY: with this flag the call closes nothing.
        check(unsafe {
            libc::syscall(libc::SYS_close_range, 0u32, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
        })?;
        for number in 0..3 {
            // SAFETY: the caller has given up the descriptor that had this number.
            check(unsafe { libc::dup2(null.as_raw_fd(), number) })?;
        }
        for (number, stream) in &self.streams {
            // SAFETY: the caller has given up the descriptor that had this number.
            check(unsafe { libc::dup2(stream.as_raw_fd(), *number) })?;
        }
        Ok(())
    }

    /// Unblocks all signals and becomes the program. It returns only if that fails.
    ///
    /// It uses `execveat`, which the seccomp filter does not report to the supervisor. wardsh
    /// itself chose this program, so there is nothing to explain.
    pub fn exec(&self) -> Errno {
        let _ = SigSet::empty().thread_set_mask();
        let program = self.program.as_ptr();
        let argv = self.argv.as_ptr();
        let env = self.env.as_ptr();
        // SAFETY: `program` is a C string, and `new` made both lists as the kernel requires.
        let returned =
            unsafe { libc::syscall(libc::SYS_execveat, libc::AT_FDCWD, program, argv, env, 0) };
        check(returned).err().unwrap_or(Errno::NOEXEC)
    }
}

fn pointers(strings: &[&CStr]) -> Vec<*const c_char> {
    let mut pointers: Vec<_> = strings.iter().map(|string| string.as_ptr()).collect();
    pointers.push(ptr::null());
    pointers
}

/// Forks, into the namespaces that the `CLONE_NEW*` flags in `namespaces` ask for. The child calls
/// `in_child` with every signal blocked and at its default action, and exits if that returns.
///
/// # Safety
/// `namespaces` has no other flags. `in_child` does not allocate, take a lock or panic.
pub unsafe fn fork(namespaces: i32, in_child: impl FnOnce()) -> Result<Pid> {
    // The child must not run this process's signal handlers.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(|_| Errno::INVAL)?;
    let flags = c_long::from(namespaces | libc::SIGCHLD);
    // SAFETY: with no stack and no CLONE_VM, the child runs on its own copy of the memory.
    let forked =
        check(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) });
    if forked == Ok(0) {
        signal::restore_default_actions();
        in_child();
        // SAFETY: this ends the child without running the parent's destructors or exit handlers.
        unsafe { libc::_exit(1) }
    }
    let _ = mask.thread_set_mask();
    Pid::from_raw(forked? as i32).ok_or(Errno::CHILD)
}

/// Ends a child that did not become its program.
pub fn kill_and_reap(child: Pid) {
    let _ = process::kill_process(child, Signal::KILL);
    let _ = retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
}
