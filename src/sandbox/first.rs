//! The first process of a sandbox with namespaces. It lays the groundwork while the supervisor is
//! still writing the plan, builds the rest as the orders come, and starts the program. When it dies
//! the kernel ends every process in the sandbox.
//!
//! It is a fork of the supervisor, so nothing here allocates.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::libc;
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};
use rustix::net::RecvFlags;
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::descriptors::{self, MOST_IN_MESSAGE};
use super::init::{self, BUILD_FAILED, ENDED, Init, Inside, SECCOMP_FAILED};
use super::mapping::Mapping;
use super::mount::Roots;
use super::order::{self, List, Start};
use super::step::{Step, Text};
use super::{renewal, sys};

pub struct First<'a> {
    pub inside: Inside<'a>,
    pub groundwork: &'a [Step<'a>],
    pub filter: &'a [libc::sock_filter],
    /// The caller's. Until the program starts, this process is kept off the supervisor's own.
    pub processors: Option<CpuSet>,
}

/// The program, the control socket, and the socket for new guards.
type Running = (Pid, OwnedFd, Option<OwnedFd>);

impl First<'_> {
    /// Called with every signal blocked.
    pub fn run(&self) -> ! {
        let inside = self.inside;
        // It may wait for long, and must hold no other call's pipe open. The standard numbers stay
        // taken, so that nothing which the program needs lands on them.
        let mut keep = [0, 1, 2, inside.control.as_raw_fd(), inside.ruleset.as_raw_fd()];
        // SAFETY: this process never returns to the code that owns the others.
        inside.must(unsafe { sys::close_all_but(&mut keep) });
        inside.must(process::set_parent_process_death_signal(Some(Signal::KILL)));
        inside.must(process::setsid());
        sys::default_signal_actions();
        let mut roots = None;
        inside.steps(BUILD_FAILED, self.groundwork.iter().zip(0..), &mut roots);
        let listener = inside.or_fail(SECCOMP_FAILED, 0, sys::seccomp_enforce(self.filter));

        let (program, control, renewal) = inside.must(self.obey(&mut roots, listener));
        let inside = Inside { control: control.as_fd(), ..inside };
        let renewal = renewal.as_ref().zip(roots.as_ref());
        let mut keep = [control.as_raw_fd(); 4];
        if let Some((socket, Roots { host, new })) = renewal {
            keep[1..].copy_from_slice(&[socket, host, new].map(AsRawFd::as_raw_fd));
        }
        // SAFETY: as above.
        inside.must(unsafe { sys::close_all_but(&mut keep) });
        let status = init::supervise(program, || {
            if let Some((socket, roots)) = renewal {
                let _ = renewal::receive(socket.as_fd(), |guard, at| roots.renew(guard, at));
            }
        });
        // Now the supervisor need not wait for the kernel to take the namespaces down.
        while process::wait(WaitOptions::NOHANG).is_ok() {
            sys::kill_namespace();
            let _ = process::wait(WaitOptions::empty());
        }
        let _ = inside.report(ENDED, status, 0, None);
        sys::exit(0)
    }

    fn obey(&self, roots: &mut Option<Roots>, listener: OwnedFd) -> Result<Running> {
        let mut indices = self.groundwork.len() as i32..;
        loop {
            let mut fds = [const { None }; MOST_IN_MESSAGE];
            descriptors::receive_into(self.inside.control, &mut [0], RecvFlags::empty(), &mut fds)?;
            let [file, fds @ ..] = &mut fds;
            // SAFETY: the supervisor has finished the file before it sends it.
            let mapping = unsafe { Mapping::of(file.take().ok_or(Errno::PIPE)?) }?;
            let (steps, start) = order::read(mapping.bytes()).ok_or(Errno::BADMSG)?;
            self.inside.steps(BUILD_FAILED, steps.iter().zip(&mut indices), roots);
            if let Some(start) = start {
                return self.start(&start, fds, listener);
            }
        }
    }

    /// `fds` are its streams, and for a sandbox that lasts the socket for new guards.
    fn start(
        &self,
        order: &Start,
        fds: &mut [Option<OwnedFd>],
        listener: OwnedFd,
    ) -> Result<Running> {
        let mut control = fcntl_dupfd_cloexec(self.inside.control, 0)?;
        init::clear_the_way(order.streams.iter(), fds.iter_mut().flatten().chain([&mut control]))?;
        let (streams, rest) = fds.split_at_mut_checked(order.streams.length).ok_or(Errno::MFILE)?;
        if streams.iter().any(Option::is_none) {
            return Err(Errno::MFILE);
        }
        let mut room = Mapping::pointers(order.argv.length + order.env.length + 2)?;
        let (argv, env) = room.slots().split_at_mut(order.argv.length + 1);
        point(argv, &order.argv);
        point(env, &order.env);
        let init = Init {
            inside: Inside { control: control.as_fd(), ..self.inside },
            program: &order.program,
            argv,
            env,
            has_terminal: order.has_terminal,
        };
        let _ = self.processors.map(|all| sched_setaffinity(None, &all));
        let program = sys::vfork(&|| {
            let streams = order.streams.iter().zip(streams.iter().flatten().map(AsFd::as_fd));
            init.become_program(order.confine.iter(), streams, || {
                Ok::<BorrowedFd, _>(listener.as_fd())
            })
        })?;
        Ok((program, control, rest.first_mut().and_then(Option::take)))
    }
}

/// The strings lie in the order itself. The last slot stays null.
fn point(slots: &mut [*const libc::c_char], strings: &List<Text>) {
    slots.iter_mut().zip(strings.iter()).for_each(|(slot, string)| *slot = string.as_ptr());
}
