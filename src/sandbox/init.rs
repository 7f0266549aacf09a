//! The sandbox's first process. It builds the sandbox, starts the program, passes signals on and
//! reports how the program ended. When it dies the kernel ends every process in the sandbox.
//!
//! It is a fork of the supervisor, so nothing here allocates.

use std::ffi::{CStr, c_char};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use nix::libc;
use nix::sys::signal::SigSet;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::mount::Roots;
use super::recipe::Recipe;
use super::step::Step;
use super::{descriptors, renewal, sys};
use crate::failure::Failure;

/// A report is its kind and two numbers.
pub type Report = [[u8; 4]; 3];
/// Carries the seccomp listener.
pub const READY: i32 = 0;
/// With the program's wait status.
pub const ENDED: i32 = 1;
/// With the error number, and for the first two the step's index.
pub const BUILD_FAILED: i32 = 2;
pub const CONFINE_FAILED: i32 = 3;
pub const PROCESS_FAILED: i32 = 4;
pub const SECCOMP_FAILED: i32 = 5;
pub const EXEC_FAILED: i32 = 6;
/// Carries one of the gateway's sockets, or the sandbox's root.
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

pub struct Init<'a> {
    pub recipe: &'a Recipe<'a>,
    pub filter: &'a [libc::sock_filter],
    pub program: &'a CStr,
    /// C strings, and a null pointer after them.
    pub argv: &'a [*const c_char],
    pub env: &'a [*const c_char],
    /// What the program inherits, by number. These and `control` lie above every such number.
    pub descriptors: &'a [(RawFd, OwnedFd)],
    pub control: BorrowedFd<'a>,
    /// Where new guards arrive, after a SIGIO.
    pub renewal: Option<BorrowedFd<'a>>,
    /// Whether its stdin is to be its controlling terminal.
    pub has_terminal: bool,
}

impl Init<'_> {
    /// Called with every signal blocked.
    pub fn run(&self) -> ! {
        self.or_fail(
            PROCESS_FAILED,
            0,
            process::set_parent_process_death_signal(Some(Signal::KILL)),
        );
        self.or_fail(PROCESS_FAILED, 0, process::setsid());
        sys::default_signal_actions();
        let roots = self.steps(BUILD_FAILED, &self.recipe.build);
        let program = self.or_fail(PROCESS_FAILED, 0, sys::vfork(&|| self.become_program()));
        let renewal = self.renewal.zip(roots.as_ref());
        let mut keep = [self.control.as_raw_fd(); 4];
        if let Some((socket, Roots { host, new })) = renewal {
            keep[1..].copy_from_slice(&[socket.as_raw_fd(), host.as_raw_fd(), new.as_raw_fd()]);
        }
        // SAFETY: this process never returns to the code that owns those descriptors.
        self.or_fail(PROCESS_FAILED, 0, unsafe { sys::close_all_but(&mut keep) });
        let status = supervise(program, || {
            if let Some((socket, roots)) = renewal {
                let _ = renewal::receive(socket, |guard, at| roots.renew(guard, at));
            }
        });
        let _ = self.report(ENDED, status, 0, None);
        sys::exit(0)
    }

    pub fn become_program(&self) -> ! {
        self.or_fail(PROCESS_FAILED, 0, process::setsid());
        // The sandbox's own /dev/null, because root could change the mode of the host's.
        let null = self.or_fail(
            PROCESS_FAILED,
            0,
            fs::open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()),
        );
        self.steps(CONFINE_FAILED, &self.recipe.confine);
        let listener = self.or_fail(SECCOMP_FAILED, 0, sys::seccomp_enforce(self.filter));
        // The supervisor adds the rules for programs meanwhile, and says when they are complete.
        self.or_fail(PROCESS_FAILED, 0, rustix::io::read(self.control, &mut [0]));
        self.or_fail(PROCESS_FAILED, 0, sys::landlock_enforce(self.recipe.ruleset));
        // This fails if the supervisor died before the first process asked to die with it.
        self.or_fail(PROCESS_FAILED, 0, self.report(READY, 0, 0, Some(listener.as_fd())));
        drop(listener);
        self.or_fail(PROCESS_FAILED, 0, sys::close_all_on_exec());
        for (number, fd) in [(0, &null), (1, &null), (2, &null)]
            .into_iter()
            .chain(self.descriptors.iter().map(|(n, fd)| (*n, fd)))
        {
            // SAFETY: from here on only `control` and the higher sources are used.
            self.or_fail(PROCESS_FAILED, 0, unsafe { sys::renumber(fd.as_fd(), number) });
        }
        if self.has_terminal {
            self.or_fail(PROCESS_FAILED, 0, process::ioctl_tiocsctty(rustix::stdio::stdin()));
        }
        let _ = SigSet::empty().thread_set_mask();
        // SAFETY: both lists are as the fields' comment says.
        self.or_fail(EXEC_FAILED, 0, unsafe { sys::execve(self.program, self.argv, self.env) });
        sys::exit(1)
    }

    fn steps(&self, kind: i32, steps: &[Step]) -> Option<Roots> {
        let mut roots = None;
        for (index, step) in steps.iter().enumerate() {
            self.or_fail(
                kind,
                index as i32,
                step.run(&mut roots, |fd| self.report(DESCRIPTOR, 0, 0, Some(fd)).map(drop)),
            );
        }
        roots
    }

    fn or_fail<T>(&self, kind: i32, index: i32, result: Result<T, Errno>) -> T {
        result.unwrap_or_else(|errno| {
            let _ = self.report(kind, errno.raw_os_error(), index, None);
            sys::exit(1)
        })
    }

    fn report(&self, kind: i32, a: i32, b: i32, fd: Option<BorrowedFd>) -> Result<usize, Errno> {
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
