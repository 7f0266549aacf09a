//! Carries out a [`Plan`] with namespaces, mounts, Landlock and seccomp. It decides nothing.
//!
//! This is the only module with `unsafe` code.
#![allow(unsafe_code)]

pub mod descriptors;
mod executable;
mod init;
pub mod keeper;
mod landlock;
mod mount;
mod plan;
mod recipe;
mod renewal;
mod seccomp;
mod step;
mod sys;
mod tree;
mod watch;

use std::ffi::c_char;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::io::retry_on_intr;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use zeroize::Zeroizing;

pub use self::executable::Executable;
pub use self::landlock::guards_sockets;
pub use self::plan::{Access, CREDENTIAL_FILE, Guard, INSIDE, Mount, Network, Plan, SOCKET, What};
use self::renewal::Renewal;
pub use self::sys::is_ignored;
pub use self::watch::Watch;
use crate::credential::Injection;
use crate::failure::{Cannot, Failure, Kind, Result};

const NO_NAMESPACES: &str = "wardsh needs unprivileged user namespaces. Allow them (the sysctls \
    user.max_user_namespaces and kernel.apparmor_restrict_unprivileged_userns, or the container's \
    seccomp profile)";

/// A running sandbox. Dropping it ends every process in it.
pub struct Sandbox {
    init: Pid,
    control: AsyncFd<OwnedFd>,
    program: PathBuf,
    renewal: Option<Renewal>,
}

pub struct Started {
    pub sandbox: Sandbox,
    /// The program starts nothing until this is served.
    pub watch: Watch,
    /// A listening socket, if the plan has shims.
    pub shims: Option<OwnedFd>,
    /// The name server's socket and the listeners, if the plan has a gateway.
    pub gateway: Vec<OwnedFd>,
}

/// Starts the plan's program with `descriptors` as its only open files.
///
/// The sandbox dies with the calling thread, so call this on the main one.
pub async fn start(
    plan: &Plan,
    credential: Injection,
    descriptors: Vec<(RawFd, OwnedFd)>,
) -> Result<Started> {
    let ruleset = landlock::Ruleset::new(&plan.network)?;
    let (unix, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
    let shims = plan
        .shims
        .then(|| net::socket_with(unix, SocketType::STREAM, flags | SocketFlags::NONBLOCK, None));
    let shims = shims.transpose().cannot("open the shims' socket")?;
    let recipe = recipe::write(plan, credential.file(), &ruleset, shims.as_ref().map(AsFd::as_fd))?;
    let (control, inside) =
        net::socketpair(unix, SocketType::SEQPACKET, flags, None).cannot("open a socket")?;
    let control = descriptors::awaitable(control).cannot("watch a socket")?;
    let renewal = plan.lasts.then(|| net::socketpair(unix, SocketType::SEQPACKET, flags, None));
    let (renewal, renewal_inside) = renewal.transpose().cannot("open a socket")?.unzip();
    for (_, stream) in descriptors.iter().filter(|(number, _)| plan.lasts && *number > 0) {
        ruleset.allow_stream(stream);
    }
    let sockets = (inside, renewal_inside);
    let init = fork_init(plan, &recipe, &credential, descriptors, sockets, control.as_raw_fd())?;
    let mut sandbox = Sandbox { init, control, program: plan.program.clone(), renewal: None };
    // The child shares the ruleset, and waits for our word before it enforces it.
    leave_processor();
    ruleset.allow_programs(&plan.executable)?;
    let _ = descriptors::send(sandbox.control.as_fd(), &[0], &[]);

    let mut gateway = Vec::new();
    let [kind, errno, index] = loop {
        match sandbox.report().await? {
            Some(([init::DESCRIPTOR, ..], socket)) => gateway.extend(socket),
            Some((_, Some(listener))) => {
                drop(recipe);
                sandbox.renewal =
                    renewal.and_then(|socket| Some(Renewal { socket, root: gateway.pop()? }));
                return Ok(Started {
                    sandbox,
                    watch: Watch::new(listener).cannot("watch the sandbox")?,
                    shims,
                    gateway,
                });
            }
            Some((failure, None)) => break failure,
            None => break [init::PROCESS_FAILED, libc::ESRCH, 0],
        }
    };
    let cause = io::Error::from_raw_os_error(errno);
    Err(Failure::error(match kind {
        init::BUILD_FAILED if errno == libc::EPERM || errno == libc::ENOSPC => {
            format!("cannot {}: {cause}. {NO_NAMESPACES}", recipe.build[index as usize])
        }
        init::BUILD_FAILED => format!("cannot {}: {cause}", recipe.build[index as usize]),
        init::CONFINE_FAILED => format!("cannot {}: {cause}", recipe.confine[index as usize]),
        init::SECCOMP_FAILED => format!(
            "cannot install the system call filter: {cause}. wardsh does not run inside another \
             sandbox that listens on seccomp"
        ),
        _ => format!("cannot start the sandbox's processes: {cause}"),
    }))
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

fn fork_init(
    plan: &Plan,
    recipe: &recipe::Recipe,
    credential: &Injection,
    descriptors: Vec<(RawFd, OwnedFd)>,
    (control, renewal): (OwnedFd, Option<OwnedFd>),
    supervisors_end: RawFd,
) -> Result<Pid> {
    // Move every source above every target, so that renumbering overwrites nothing still needed.
    let floor = descriptors.iter().map(|(number, _)| number + 1).fold(3, RawFd::max);
    let raise = |fd: OwnedFd| match fd.as_raw_fd() >= floor {
        true => Ok(fd),
        false => rustix::io::fcntl_dupfd_cloexec(fd, floor).cannot("copy a descriptor"),
    };
    let control = raise(control)?;
    let descriptors = descriptors.into_iter().map(|(number, fd)| Ok((number, raise(fd)?)));
    let descriptors = descriptors.collect::<Result<Vec<_>>>()?;

    let argv = CStrings::new(plan.argv.iter().map(|argument| [argument.as_bytes(), b"", b""]))?;
    let env = plan.env.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
    let injected = || credential.variables(CREDENTIAL_FILE);
    let env = env.filter(|(name, _)| injected().all(|(taken, _)| taken != *name));
    let env = CStrings::new(env.chain(injected()).map(|(name, value)| [name, b"=", value]))?;
    let init = init::Init {
        recipe,
        // Where Landlock cannot keep a tool from the shell's named sockets, it gets none at all.
        filter: &seccomp::filter(
            plan.shims || guards_sockets(),
            matches!(plan.network, Network::Gateway { .. }),
        ),
        program: &recipe::c_path(&plan.program)?,
        argv: &argv.pointers(),
        env: &env.pointers(),
        descriptors: &descriptors,
        control: control.as_fd(),
        renewal: renewal.as_ref().map(AsFd::as_fd),
        has_terminal: plan.lasts
            && descriptors.iter().any(|(number, fd)| *number == 0 && rustix::termios::isatty(fd)),
    };

    let namespaces =
        libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
    // The child must not run the supervisor's signal handlers.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).cannot("block signals")?;
    // SAFETY: `Init::run` neither allocates nor returns.
    let forked = unsafe { sys::fork(namespaces) }.map(|pid| {
        pid.unwrap_or_else(|| {
            // SAFETY: the child never returns to this descriptor's owner. With it closed, a
            // report fails once the supervisor is gone.
            unsafe { libc::close(supervisors_end) };
            init.run()
        })
    });
    mask.thread_set_mask().cannot("unblock signals")?;
    forked.map_err(|cause| {
        Failure::error(format!("cannot create the sandbox: {cause}. {NO_NAMESPACES}"))
    })
}

/// Ends this process by `signal`, as the program that it stands in for ended.
pub fn die_by(signal: i32) {
    sys::default_signal_actions();
    let _ = Signal::from_named_raw(signal)
        .map(|signal| process::kill_process(process::getpid(), signal));
}

impl Sandbox {
    /// Signals the program's process group.
    pub fn signal(&self, signal: Signal) {
        let _ = process::kill_process(self.init, signal);
    }

    /// Adds the `guards` that it lacks, and rewrites `files`. Only for a plan that lasts.
    pub fn renew(&self, guards: &[(PathBuf, Guard)], files: &[Mount]) -> Result<()> {
        let renewal = self
            .renewal
            .as_ref()
            .ok_or_else(|| Failure::error("the sandbox takes no new guards"))?;
        self.signal(Signal::IO);
        renewal.send(guards)?;
        files.iter().try_for_each(|file| renewal.rewrite(file))
    }

    pub async fn wait(&self) -> Result<ExitStatus> {
        match self.report().await? {
            Some(([init::ENDED, status, _], _)) => Ok(ExitStatus::from_raw(status)),
            Some(([_, errno, _], _)) => Err(Failure::new(
                if errno == libc::ENOENT { Kind::NotFound } else { Kind::Refused },
                format!(
                    "cannot start {}: {}. It and its interpreter must be declared in the registry, \
                     and visible in the sandbox",
                    self.program.display(),
                    io::Error::from_raw_os_error(errno)
                ),
            )),
            None => Ok(ExitStatus::from_raw(libc::SIGKILL)),
        }
    }

    async fn report(&self) -> Result<Option<([i32; 3], Option<OwnedFd>)>> {
        let mut report = init::Report::default();
        let receive =
            |socket: &OwnedFd| descriptors::receive(socket.as_fd(), report.as_flattened_mut());
        let (length, mut fds) = self
            .control
            .async_io(Interest::READABLE, receive)
            .await
            .cannot("hear from the sandbox")?;
        Ok((length > 0).then(|| (report.map(i32::from_ne_bytes), fds.pop())))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = retry_on_intr(|| process::waitpid(Some(self.init), WaitOptions::empty()));
    }
}

/// Strings for `execve`, wiped when dropped because one of them may be a credential.
struct CStrings(Vec<Zeroizing<Vec<u8>>>);

impl CStrings {
    fn new<'a>(strings: impl Iterator<Item = [&'a [u8]; 3]>) -> Result<Self> {
        let join = |[a, b, c]: [&[u8]; 3]| match [a, b, c].iter().any(|part| part.contains(&0)) {
            true => Err(Failure::error(
                "an argument or a variable holds a NUL byte, which no program can take",
            )),
            false => Ok(Zeroizing::new([a, b, c, b"\0"].concat())),
        };
        strings.map(join).collect::<Result<_>>().map(Self)
    }

    fn pointers(&self) -> Vec<*const c_char> {
        self.0.iter().map(|string| string.as_ptr().cast()).chain([std::ptr::null()]).collect()
    }
}
