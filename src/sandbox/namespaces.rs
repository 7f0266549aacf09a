//! Starts a sandbox in namespaces of its own. This is the supervisor's side.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::sched_getaffinity;

use super::first::First;
use super::init::{self, Inside};
use super::landlock::{Ruleset, guards_sockets};
use super::order::{self, Draft};
use super::program::Program;
use super::recipe::{self, Recipe};
use super::renewal::Renewal;
use super::{Leader, Mount, Outline, Plan, Sandbox, Started, Watch, descriptors, seccomp, sys};
use crate::failure::{Cannot, Result};

/// How a machine says that it has no namespaces for us. Docker's does so at once. Ubuntu's, and a
/// container's whose `/proc/sys` is read-only, do so only at a later step.
const DENIED: [Errno; 6] =
    [Errno::PERM, Errno::ACCESS, Errno::NOSPC, Errno::NOSYS, Errno::INVAL, Errno::ROFS];
/// A site may lack what the host has mounted since it was begun.
const FRESH: Duration = Duration::from_secs(1);

/// A sandbox that is begun, and waits for its plan. It has no program or credential yet.
pub struct Site {
    outline: Outline,
    begun: Instant,
    first: Leader,
    control: OwnedFd,
    ruleset: Ruleset,
    /// What the first process has been told so far.
    recipe: Recipe,
}

impl Site {
    /// `None` if this machine does not allow it.
    pub(super) fn new(outline: Outline) -> Result<Option<Self>> {
        let (ruleset, recipe) = (Ruleset::new(0)?, Recipe::groundwork(outline)?);
        let (control, inside) = descriptors::pair().cannot("open a socket")?;
        let forked = fork(&First {
            inside: Inside { control: inside.as_fd(), ruleset: ruleset.fd.as_fd() },
            groundwork: &recipe.steps,
            // Where Landlock cannot keep a tool from the shell's named sockets, it gets none at all.
            filter: &seccomp::filter(outline.shims || guards_sockets(), outline.gateway),
            processors: sched_getaffinity(None).ok(),
        });
        let first = match forked {
            Err(errno) if DENIED.contains(&errno) => return Ok(None),
            forked => forked.cannot("create the sandbox")?,
        };
        let first = Leader { pid: first, root: None };
        first.step_aside();
        Ok(Some(Self { outline, begun: Instant::now(), first, control, ruleset, recipe }))
    }

    pub fn suits(&self, outline: Outline) -> bool {
        self.outline == outline && self.begun.elapsed() < FRESH
    }

    /// Has a shell's site make the first of its mounts. `None` if that cannot be ordered.
    pub fn mount_ahead(mut self, mounts: Vec<Mount>) -> Option<Self> {
        if self.outline.shims {
            let given = self.recipe.steps.len();
            self.recipe.mount_ahead(mounts).ok()?;
            let order = order::write(&self.recipe.steps[given..], None).ok()?;
            send(self.control.as_fd(), &[order.as_fd()]).ok()?;
        }
        Some(self)
    }

    pub(super) fn leads_to(&self, plan: &Plan) -> bool {
        self.suits(plan.outline()) && self.recipe.leads_to(plan)
    }

    /// `None` if this machine does not allow it. Nothing has run then.
    pub(super) async fn build(self, plan: &Plan, program: &Program) -> Result<Option<Started>> {
        let Self { first, control, ruleset, recipe, .. } = self;
        let mut sandbox = Sandbox::new(first, control, plan)?;
        let credential = program.credential_file.as_ref().map(|content| &content[..]);
        let (given, steps) = (recipe.steps.len(), recipe.finish(plan, credential, &ruleset)?);
        let confine = recipe::confine(&plan.cwd, plan.max_processes, plan.max_open_files)?;
        let draft = Draft {
            confine: &confine,
            argv: program.argv.0.iter().map(|string| &string[..]).collect(),
            env: program.env.0.iter().map(|string| &string[..]).collect(),
            streams: program.streams.iter().map(|(number, _)| *number).collect(),
            program: recipe::text(&plan.program)?,
            has_terminal: program.has_terminal(plan),
        };
        let order = order::write(&steps[given..], Some(draft)).cannot("describe the sandbox")?;
        let (renewal, renewal_inside) =
            plan.lasts.then(descriptors::pair).transpose().cannot("open a socket")?.unzip();
        let streams = program.streams.iter().map(|(_, stream)| stream).chain(&renewal_inside);
        let fds: Vec<_> = [order.as_fd()].into_iter().chain(streams.map(AsFd::as_fd)).collect();
        send(sandbox.control.as_fd(), &fds)?;
        drop((order, renewal_inside));

        // It shares the ruleset, and waits for our word before it enforces it.
        program.own_streams(plan).for_each(|stream| ruleset.allow_stream(stream));
        let files = ruleset.allow_programs(&plan.executable)?;
        send(sandbox.control.as_fd(), &[])?;
        drop(files);

        let mut handed = Vec::new();
        let report = match sandbox.ready(&mut handed).await? {
            Ok(listener) => {
                sandbox.renewal =
                    renewal.and_then(|socket| Some(Renewal { socket, root: handed.pop()? }));
                let mut handed = handed.into_iter();
                let shims = plan.shims.then(|| handed.next()).flatten();
                let watch = Watch::new(listener, None).cannot("watch the sandbox")?;
                let gateway = crate::gateway::Sockets {
                    name_server: handed.next(),
                    listeners: handed.collect(),
                };
                return Ok(Some(Started { sandbox, watch, shims, gateway, backend: "namespaces" }));
            }
            Err(report) => report,
        };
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

fn send(control: BorrowedFd, fds: &[BorrowedFd]) -> Result<()> {
    match descriptors::send(control, &[0], fds) {
        Err(Errno::PIPE | Errno::CONNRESET) => Ok(()), // it has failed, and its report says why
        sent => sent.map(drop).cannot("reach the sandbox"),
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
