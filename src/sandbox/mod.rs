//! Carries out a [`Plan`] with Landlock and seccomp, and with namespaces or else a warden. It
//! decides nothing.
//!
//! This is the only module with `unsafe` blocks.
#![allow(unsafe_code)]

mod call;
pub mod descriptors;
mod executable;
mod first;
mod init;
pub mod keeper;
mod landlock;
mod mapping;
mod mount;
mod namespaces;
mod order;
mod plan;
mod program;
mod recipe;
mod renewal;
mod seccomp;
mod step;
mod sys;
mod tree;
pub mod warden;
mod watch;

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc;
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use self::executable::Executable;
pub use self::landlock::guards_sockets;
use self::namespaces::Site;
pub use self::plan::{
    Access, CREDENTIAL_FILE, Guard, INSIDE, Mount, Network, Outline, Plan, SHIMS, SOCKET, What,
};
use self::program::Program;
use self::renewal::Renewal;
pub use self::sys::{is_ignored, landlock_abi, survive};
pub use self::watch::Watch;
use crate::credential::Injection;
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::gateway;

/// Whether a sandbox of this process has been denied its namespaces.
static LACKS_NAMESPACES: AtomicBool = AtomicBool::new(false);

/// A running sandbox. Dropping it ends every process in it.
pub struct Sandbox {
    first: Leader,
    control: AsyncFd<OwnedFd>,
    program: PathBuf,
    renewal: Option<Renewal>,
    is_empty: AtomicBool,
}

/// A sandbox's first process, or its warden. Dropping it waits for its end.
struct Leader {
    pid: Pid,
    /// Only a warden has one.
    root: Option<tempfile::TempDir>,
}

pub struct Started {
    pub sandbox: Sandbox,
    /// The program starts nothing until this is served.
    pub watch: Watch,
    /// A listening socket, if the plan has shims.
    pub shims: Option<OwnedFd>,
    pub gateway: gateway::Sockets,
    /// For the audit log.
    pub backend: &'static str,
}

/// Chooses the back end for each sandbox.
#[derive(Default)]
pub struct Backends;

impl Backends {
    /// Starts the plan's program with `descriptors` as its only open files.
    ///
    /// The sandbox dies with the calling thread, so call this on the main one.
    pub async fn start(
        &self,
        plan: &Plan,
        credential: Injection,
        descriptors: Vec<(RawFd, OwnedFd)>,
    ) -> Result<Started> {
        let program = Program::of(plan, &credential, descriptors)?;
        if let Some(site) = new_site(plan.outline())? {
            match site.build(plan, &program).await? {
                Some(started) => return Ok(started),
                None => LACKS_NAMESPACES.store(true, Ordering::Relaxed),
            }
        }
        warden::start(plan, program).await
    }
}

/// `None` where it takes a warden.
fn new_site(outline: Outline) -> Result<Option<Site>> {
    // On the host's network, only Landlock or a warden keeps it from the host's abstract sockets.
    if LACKS_NAMESPACES.load(Ordering::Relaxed) || !outline.own_network && !landlock::has_scopes() {
        return Ok(None);
    }
    let site = Site::new(outline)?;
    LACKS_NAMESPACES.store(site.is_none(), Ordering::Relaxed);
    Ok(site)
}

/// Ends this process by `signal`, as the program that it stands in for ended.
pub fn die_by(signal: i32) {
    sys::default_signal_actions();
    let _ = Signal::from_named_raw(signal)
        .map(|signal| process::kill_process(process::getpid(), signal));
}

impl Sandbox {
    fn new(first: Leader, control: OwnedFd, plan: &Plan) -> Result<Self> {
        let control = descriptors::awaitable(control).cannot("watch a socket")?;
        let program = plan.program.clone();
        Ok(Self { first, control, program, renewal: None, is_empty: false.into() })
    }

    /// Gives the seccomp listener, or else the report of a failure. Other descriptors go `into`.
    async fn ready(
        &self,
        into: &mut Vec<OwnedFd>,
    ) -> Result<std::result::Result<OwnedFd, [i32; 3]>> {
        loop {
            match self.report().await? {
                Some(([init::DESCRIPTOR, ..], fd)) => into.extend(fd),
                // The kernel drops a descriptor that we have no room for.
                Some(([init::READY, ..], None)) => {
                    return Ok(Err([init::PROCESS_FAILED, libc::EMFILE, 0]));
                }
                Some((report, listener)) => return Ok(listener.ok_or(report)),
                None => return Ok(Err([init::PROCESS_FAILED, libc::ESRCH, 0])),
            }
        }
    }

    /// Signals the program's process group. SIGKILL ends every process.
    pub fn signal(&self, signal: Signal) {
        let _ = match signal {
            // A warden has to end the others itself, and does when this socket closes.
            Signal::KILL if self.first.root.is_some() => {
                rustix::net::shutdown(&self.control, rustix::net::Shutdown::Write)
            }
            _ => process::kill_process(self.first.pid, signal),
        };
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
            Some(([init::ENDED, status, _], _)) => {
                self.is_empty.store(true, Ordering::Relaxed);
                self.first.step_aside();
                Ok(ExitStatus::from_raw(status))
            }
            Some(([_, libc::E2BIG, _], _)) => Err(Failure::refused(
                "the arguments are more than Linux allows, which is usually 2 MiB. Pass them in a file",
            )),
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

    /// Whether `wait` has heard that the program, and all that it started, has ended.
    pub fn is_empty(&self) -> bool {
        self.is_empty.load(Ordering::Relaxed)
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
    /// Tells a warden, which `Leader` may not kill, to end.
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

impl Leader {
    /// Keeps it off this thread's processor, where the scheduler would have the two work in turn.
    fn step_aside(&self) {
        if let Ok(mut others) = sched_getaffinity(None) {
            others.unset(sched_getcpu());
            let _ = sched_setaffinity(Some(self.pid), &others);
        }
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        if self.root.is_none() {
            let _ = process::kill_process(self.pid, Signal::KILL);
        }
        let _ = retry_on_intr(|| process::waitpid(Some(self.pid), WaitOptions::empty()));
    }
}
