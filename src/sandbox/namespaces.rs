//! Starts a sandbox in namespaces of its own. This is the supervisor's side.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::first::First;
use super::init::{self, Inside};
use super::landlock::{Ruleset, guards_sockets};
use super::order::Draft;
use super::program::Program;
use super::renewal::Renewal;
use super::step::Step;
use super::{Leader, Outline, Plan, Sandbox, Started, Watch, descriptors, recipe, seccomp, sys};
use crate::failure::{Cannot, Result};

/// How a machine says that it has no namespaces for us. Docker's does so at once. Ubuntu's, and a
/// container's whose `/proc/sys` is read-only, do so only at a later step.
const DENIED: [Errno; 6] =
    [Errno::PERM, Errno::ACCESS, Errno::NOSPC, Errno::NOSYS, Errno::INVAL, Errno::ROFS];
/// Of the mounts that the host does not share, a site has those that were there when it was begun.
const FRESH: Duration = Duration::from_secs(1);

/// A sandbox that is begun, and waits for its plan. It has no program, file or credential yet.
pub struct Site {
    outline: Outline,
    begun: Instant,
    first: Leader,
    control: OwnedFd,
    ruleset: Ruleset,
    groundwork: Vec<Step<'static>>,
}

impl Site {
    /// `None` if this machine does not allow it.
    pub(super) fn new(outline: Outline) -> Result<Option<Self>> {
        let (ruleset, groundwork) = (Ruleset::new(0)?, recipe::groundwork(outline)?);
        let (control, inside) = descriptors::pair().cannot("open a socket")?;
        let processors = sched_getaffinity(None).ok();
        let forked = fork(&First {
            inside: Inside { control: inside.as_fd(), ruleset: ruleset.fd.as_fd() },
            groundwork: &groundwork,
            // Where Landlock cannot keep a tool from the shell's named sockets, it gets none at all.
            filter: &seccomp::filter(outline.shims || guards_sockets(), outline.gateway),
            processors,
        });
        let first = match forked {
            Err(errno) if DENIED.contains(&errno) => return Ok(None),
            forked => forked.cannot("create the sandbox")?,
        };
        // The scheduler would queue it behind this thread, and the two would work in turn.
        if let Some(mut others) = processors {
            others.unset(sched_getcpu());
            let _ = sched_setaffinity(Some(first), &others);
        }
        let first = Leader { pid: first, root: None };
        Ok(Some(Self { outline, begun: Instant::now(), first, control, ruleset, groundwork }))
    }

    pub fn suits(&self, outline: Outline) -> bool {
        self.outline == outline && self.begun.elapsed() < FRESH
    }

    /// `None` if this machine does not allow it. Nothing has run then.
    pub(super) async fn build(self, plan: &Plan, program: &Program) -> Result<Option<Started>> {
        let Self { first, control, ruleset, groundwork, .. } = self;
        let mut sandbox = Sandbox::new(first, control, plan)?;
        let credential = program.credential_file.as_ref().map(|content| &content[..]);
        let build = recipe::build(plan, credential, &ruleset)?;
        let confine = recipe::confine(&plan.cwd, plan.max_processes, plan.max_open_files)?;
        let draft = Draft {
            build: &build,
            confine: &confine,
            argv: program.argv.0.iter().map(|string| &string[..]).collect(),
            env: program.env.0.iter().map(|string| &string[..]).collect(),
            streams: program.streams.iter().map(|(number, _)| *number).collect(),
            program: recipe::text(&plan.program)?,
            has_terminal: program.has_terminal(plan),
        };
        let order = draft.to_file().cannot("describe the sandbox")?;
        let (renewal, renewal_inside) =
            plan.lasts.then(descriptors::pair).transpose().cannot("open a socket")?.unzip();
        let streams = program.streams.iter().map(|(_, stream)| stream).chain(&renewal_inside);
        let fds: Vec<_> = [order.as_fd()].into_iter().chain(streams.map(AsFd::as_fd)).collect();
        match descriptors::send(sandbox.control.as_fd(), &[0], &fds) {
            Err(Errno::PIPE | Errno::CONNRESET) => {} // it has failed, and its report says why
            sent => drop(sent.cannot("reach the sandbox")?),
        }
        drop((order, renewal_inside));

        // It shares the ruleset, and waits for our word before it enforces it.
        program.own_streams(plan).for_each(|stream| ruleset.allow_stream(stream));
        ruleset.allow_programs(&plan.executable)?;
        let _ = descriptors::send(sandbox.control.as_fd(), &[0], &[]);

        let mut handed = Vec::new();
        let report = match sandbox.ready(&mut handed).await? {
            Ok(listener) => {
                sandbox.renewal =
                    renewal.and_then(|socket| Some(Renewal { socket, root: handed.pop()? }));
                let mut handed = handed.into_iter();
                let shims = plan.shims.then(|| handed.next()).flatten();
                let watch = Watch::new(listener, None).cannot("watch the sandbox")?;
                return Ok(Some(Started { sandbox, watch, shims, gateway: handed.collect() }));
            }
            Err(report) => report,
        };
        let steps: Vec<_> = groundwork.into_iter().chain(build).collect();
        match report {
            [init::BUILD_FAILED, errno, index]
                if steps[index as usize].is_privileged()
                    && DENIED.contains(&Errno::from_raw_os_error(errno)) =>
            {
                Ok(None)
            }
            _ => Err(init::failure(report, &steps, &confine)),
        }
    }
}

fn fork(first: &First) -> rustix::io::Result<Pid> {
    let namespaces = libc::CLONE_NEWUSER | libc::CLONE_NEWPID;
    // The child must not run the supervisor's signal handlers.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(|_| Errno::FAULT)?;
    // SAFETY: `First::run` neither allocates nor returns.
    let forked = unsafe { sys::fork(namespaces) }.map(|pid| pid.unwrap_or_else(|| first.run()));
    let _ = mask.thread_set_mask();
    forked
}
