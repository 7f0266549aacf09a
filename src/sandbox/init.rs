//! What a sandbox's first process and a warden have in common: they start the program, pass signals
//! on and report how it ended.
//!
//! It runs in forks, so nothing here allocates but `failure`.

use std::borrow::Borrow;
use std::ffi::{CStr, c_char};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::libc;
use nix::sys::signal::SigSet;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::mount::Roots;
use super::step::Step;
use super::{descriptors, sys};
use crate::failure::Failure;

/// A report is its kind and two numbers.
pub type Report = [[u8; 4]; 3];
/// Carries the seccomp listener.
pub const READY: i32 = 0;
/// With the program's wait status. No other process is left.
pub const ENDED: i32 = 1;
/// With the error number, and for the first two the step's index.
pub const BUILD_FAILED: i32 = 2;
pub const CONFINE_FAILED: i32 = 3;
pub const PROCESS_FAILED: i32 = 4;
pub const SECCOMP_FAILED: i32 = 5;
pub const EXEC_FAILED: i32 = 6;
/// Carries a socket of the gateway or the shims, or the sandbox's root.
pub const DESCRIPTOR: i32 = 7;

/// Explains a report that came in place of READY.
pub fn failure([kind, errno, index]: [i32; 3], build: &[Step], confine: &[Step]) -> Failure {
    let cause = std::io::Error::from_raw_os_error(errno);
    Failure::error(match kind {
        BUILD_FAILED => format!("cannot {}: {cause}", build[index as usize]),
        CONFINE_FAILED => format!("cannot {}: {cause}", confine[index as usize]),
        SECCOMP_FAILED => format!(
            "cannot install the system call filter: {cause}. wardsh does not run inside another \
             sandbox that listens on seccomp"
        ),
        _ => format!("cannot start the sandbox's processes: {cause}"),
    })
}

/// How long the program's children may go on after it, so that `cmd > >(tee log)` can finish.
const GRACE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 250_000_000 };

/// A sandbox's own end of what it shares with the supervisor.
#[derive(Clone, Copy)]
pub struct Inside<'a> {
    pub control: BorrowedFd<'a>,
    pub ruleset: BorrowedFd<'a>,
}

pub struct Init<'a> {
    pub inside: Inside<'a>,
    pub program: &'a CStr,
    /// C strings, and a null pointer after them.
    pub argv: &'a [*const c_char],
    pub env: &'a [*const c_char],
    /// Whether its stdin is to be its controlling terminal.
    pub has_terminal: bool,
}

impl Init<'_> {
    /// Called with every signal blocked. The program inherits `streams`, by number. Those and
    /// `control` have been through `clear_the_way`. `filter` gives the seccomp listener.
    pub fn become_program<'s, 'f, L: AsFd>(
        &self,
        confine: impl Iterator<Item = impl Borrow<Step<'s>>>,
        streams: impl Iterator<Item = (RawFd, BorrowedFd<'f>)>,
        filter: impl FnOnce() -> Result<L, Errno>,
    ) -> ! {
        let inside = self.inside;
        inside.must(process::setsid());
        // The sandbox's own /dev/null, because root could change the mode of the host's.
        let null =
            inside.must(fs::open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()));
        inside.steps(CONFINE_FAILED, confine.zip(0..), &mut None);
        let listener = inside.or_fail(SECCOMP_FAILED, 0, filter());
        // The supervisor adds the rules for programs meanwhile, and says when they are complete.
        inside.must(rustix::io::read(inside.control, &mut [0]));
        inside.must(sys::landlock_enforce(inside.ruleset));
        // This fails if the supervisor died before the first process asked to die with it.
        inside.must(inside.report(READY, 0, 0, Some(listener.as_fd())));
        drop(listener);
        inside.must(sys::close_all_on_exec());
        let renumber = |(number, fd): (RawFd, BorrowedFd)| {
            // SAFETY: from here on only `control` and the higher sources are used.
            inside.must(unsafe { sys::renumber(fd, number) })
        };
        (0..3).map(|number| (number, null.as_fd())).for_each(renumber);
        streams.for_each(renumber);
        if self.has_terminal {
            inside.must(process::ioctl_tiocsctty(rustix::stdio::stdin()));
        }
        let _ = SigSet::empty().thread_set_mask();
        // SAFETY: both lists are as the fields' comment says.
        inside.or_fail(EXEC_FAILED, 0, unsafe { sys::execve(self.program, self.argv, self.env) });
        sys::exit(1)
    }
}

/// Moves `fds` to where giving the streams these `numbers` will not overwrite them.
pub fn clear_the_way<'a>(
    numbers: impl Iterator<Item = RawFd>,
    fds: impl Iterator<Item = &'a mut OwnedFd>,
) -> Result<(), Errno> {
    let floor = numbers.fold(2, RawFd::max) + 1;
    for fd in fds.filter(|fd| fd.as_raw_fd() < floor) {
        *fd = rustix::io::fcntl_dupfd_cloexec(&fd, floor)?;
    }
    Ok(())
}

impl Inside<'_> {
    /// Each step comes with the index by which its failure is reported.
    pub fn steps<'s>(
        self,
        kind: i32,
        steps: impl Iterator<Item = (impl Borrow<Step<'s>>, i32)>,
        roots: &mut Option<Roots>,
    ) {
        let hand_over = |fd: BorrowedFd| self.report(DESCRIPTOR, 0, 0, Some(fd)).map(drop);
        for (step, index) in steps {
            self.or_fail(kind, index, step.borrow().run(roots, self.ruleset, hand_over));
        }
    }

    pub fn must<T>(self, result: Result<T, Errno>) -> T {
        self.or_fail(PROCESS_FAILED, 0, result)
    }

    pub fn or_fail<T>(self, kind: i32, index: i32, result: Result<T, Errno>) -> T {
        result.unwrap_or_else(|errno| {
            let _ = self.report(kind, errno.raw_os_error(), index, None);
            sys::exit(1)
        })
    }

    pub fn report(self, kind: i32, a: i32, b: i32, fd: Option<BorrowedFd>) -> Result<usize, Errno> {
        descriptors::send(
            self.control,
            [kind, a, b].map(i32::to_ne_bytes).as_flattened(),
            fd.as_slice(),
        )
    }
}

/// Reaps and passes on signals until the program has ended, and returns its wait status.
pub fn supervise(program: Pid, renew: impl Fn()) -> i32 {
    let (signals, mut status) = (SigSet::all(), None);
    let mut patience = 16; // children that keep forking do not keep the call open
    loop {
        let signal = sys::next_signal(signals.as_ref(), status.and(Some(&GRACE)));
        match signal.and_then(Signal::from_named_raw) {
            None | Some(Signal::CHILD) => {}
            Some(Signal::IO) => renew(),
            Some(signal) => drop(process::kill_process_group(program, signal)),
        }
        let alone = loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, ended))) if pid == program => {
                    status = status.or(Some(ended.as_raw()))
                }
                Ok(Some(_)) => {}
                Ok(None) => break false,
                Err(_) => break true,
            }
        };
        if let Some(status) = status {
            patience -= 1;
            if alone || signal.is_none() || patience == 0 {
                return status;
            }
        }
    }
}
