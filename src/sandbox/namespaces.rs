//! Starts a sandbox in namespaces of its own.

use std::os::fd::{AsFd, AsRawFd, RawFd};

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::Pid;

use super::init::{self, Init};
use super::landlock::{Ruleset, guards_sockets};
use super::program::Program;
use super::renewal::Renewal;
use super::{Network, Plan, Sandbox, Started, Watch, descriptors, recipe, seccomp, sys};
use crate::failure::{Cannot, Result};

/// How a machine says that it has no namespaces for us. Docker's does so at once, and Ubuntu's
/// only at a later step.
const DENIED: [Errno; 5] = [Errno::PERM, Errno::ACCESS, Errno::NOSPC, Errno::NOSYS, Errno::INVAL];

/// `None` if this machine does not allow it. Nothing has run then.
pub async fn start(plan: &Plan, program: &Program) -> Result<Option<Started>> {
    let ruleset = Ruleset::new(0)?;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let shims =
        plan.shims.then(|| net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None));
    let shims = shims.transpose().cannot("open the shims' socket")?;
    let credential = program.credential_file.as_ref().map(|content| &content[..]);
    let recipe = recipe::write(plan, credential, &ruleset, shims.as_ref().map(AsFd::as_fd))?;
    let (control, inside) = descriptors::pair().cannot("open a socket")?;
    let (renewal, renewal_inside) =
        plan.lasts.then(descriptors::pair).transpose().cannot("open a socket")?.unzip();
    program.own_streams(plan).for_each(|stream| ruleset.allow_stream(stream));

    let inside = program.above_streams(inside)?;
    let forked = fork(
        control.as_raw_fd(),
        &Init {
            recipe: &recipe,
            // Where Landlock cannot keep a tool from the shell's named sockets, it gets none at all.
            filter: &seccomp::filter(
                plan.shims || guards_sockets(),
                matches!(plan.network, Network::Gateway { .. }),
            ),
            program: &recipe::c_path(&plan.program)?,
            argv: &program.argv.pointers(),
            env: &program.env.pointers(),
            descriptors: &program.streams,
            control: inside.as_fd(),
            renewal: renewal_inside.as_ref().map(AsFd::as_fd),
            has_terminal: program.has_terminal(plan),
        },
    );
    let first = match forked {
        Err(errno) if DENIED.contains(&errno) => return Ok(None),
        forked => forked.cannot("create the sandbox")?,
    };
    drop((inside, renewal_inside));
    let mut sandbox = Sandbox::new(first, control, plan, None)?;
    // The child shares the ruleset, and waits for our word before it enforces it.
    leave_processor();
    ruleset.allow_programs(&plan.executable)?;
    let _ = descriptors::send(sandbox.control.as_fd(), &[0], &[]);

    let mut gateway = Vec::new();
    match sandbox.ready(&mut gateway).await? {
        Ok(listener) => {
            drop(recipe);
            sandbox.renewal =
                renewal.and_then(|socket| Some(Renewal { socket, root: gateway.pop()? }));
            let watch = Watch::new(listener, None).cannot("watch the sandbox")?;
            Ok(Some(Started { sandbox, watch, shims, gateway }))
        }
        Err([init::BUILD_FAILED, errno, index])
            if recipe.build[index as usize].is_privileged()
                && DENIED.contains(&Errno::from_raw_os_error(errno)) =>
        {
            Ok(None)
        }
        Err(report) => Err(init::failure(report, &recipe.build, &recipe.confine)),
    }
}

fn fork(supervisors_end: RawFd, init: &Init) -> rustix::io::Result<Pid> {
    let namespaces =
        libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
    // The child must not run the supervisor's signal handlers.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(|_| Errno::FAULT)?;
    // SAFETY: `Init::run` neither allocates nor returns.
    let forked = unsafe { sys::fork(namespaces) }.map(|pid| {
        pid.unwrap_or_else(|| {
            // SAFETY: the child never returns to this descriptor's owner. With it closed, a
            // report fails once the supervisor is gone.
            unsafe { libc::close(supervisors_end) };
            init.run()
        })
    });
    let _ = mask.thread_set_mask();
    forked
}

/// Moves this thread to another processor. The scheduler queues a new child behind its parent, and
/// the two would then work in turn.
fn leave_processor() {
    use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};
    let Ok(allowed) = sched_getaffinity(None) else { return };
    let mut others = allowed;
    others.unset(sched_getcpu());
    let _ = sched_setaffinity(None, &others).and_then(|()| sched_setaffinity(None, &allowed));
}
