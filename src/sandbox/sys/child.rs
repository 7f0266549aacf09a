//! Forks the child that confines itself and then becomes a sandbox's program.
//!
//! Both back ends start their program here. `confine` lists everything that the child gives up.
//! The child then waits, so that the supervisor can be given the seccomp listener before the first
//! instruction of the program runs.

use std::convert::Infallible;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::libc;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};
use rustix::process::{self, Pid, Resource, Rlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use super::fork::{self, Exec, PreparedExec};
use super::landlock;
use super::scm_rights;
use super::seccomp;

/// A program cannot even be loaded with fewer open files.
const MIN_OPEN_FILES: u32 = 16;
/// Enough for any [`ChildReport`].
const REPORT_SIZE: usize = 16;

pub struct Confinement<'a> {
    pub cwd: &'a CStr,
    pub filter: &'a [libc::sock_filter],
    pub ruleset: BorrowedFd<'a>,
    pub max_processes: u32,
    pub max_open_files: u32,
    /// Whether stdin becomes the controlling terminal.
    pub has_terminal: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Stage {
    /// Forking, or talking to the parent.
    Start,
    DropCapabilities,
    EnterCwd,
    InstallFilter,
    EnforceLandlock,
    SetLimits,
    Exec,
}

/// The program has not run.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ChildError {
    pub stage: Stage,
    pub errno: i32,
}

#[derive(Serialize, Deserialize)]
enum ChildReport {
    /// The seccomp listener is attached.
    Confined,
    Failed(ChildError),
}

/// A child that is confined, and waits for `exec` to be called. It exits if this is dropped.
pub struct ConfinedChild {
    pub pid: Pid,
    socket: OwnedFd,
}

/// Returns the child and its seccomp listener. The caller must wait for the process.
pub fn spawn_confined(
    exec: &Exec,
    confinement: &Confinement,
) -> Result<(ConfinedChild, OwnedFd), ChildError> {
    let prepared = PreparedExec::new(exec).map_err(at(Stage::Start))?;
    let (socket, child_socket) =
        net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
            .map_err(at(Stage::Start))?;
    let child_socket = prepared.move_aside(child_socket).map_err(at(Stage::Start))?;
    let in_child = || {
        // SAFETY: the child never uses or drops its copy of the parent's end. Closing it lets the
        // child notice when the parent is gone.
        unsafe { libc::close(socket.as_raw_fd()) };
        // SAFETY: this is the forked child, and `child_socket` has been moved aside.
        let Err(error) = unsafe { become_program(&prepared, confinement, child_socket.as_fd()) };
        let _ = send_report(child_socket.as_fd(), &ChildReport::Failed(error), &[]);
    };
    // SAFETY: `in_child` only makes system calls, and serializes into a buffer on its stack.
    let pid = unsafe { fork::fork(0, in_child) }.map_err(at(Stage::Start))?;
    drop(child_socket);

    let error = match receive_report(socket.as_fd()) {
        Ok(Some((ChildReport::Confined, Some(listener)))) => {
            return Ok((ConfinedChild { pid, socket }, listener));
        }
        Ok(Some((ChildReport::Confined, None))) => at(Stage::Start)(Errno::MFILE),
        Ok(Some((ChildReport::Failed(error), _))) => error,
        Ok(None) | Err(_) => at(Stage::Start)(Errno::SRCH),
    };
    fork::kill_and_reap(pid);
    Err(error)
}

impl ConfinedChild {
    /// Lets the child become the program. An error means that the program has certainly not run.
    pub fn exec(self) -> Result<(), ChildError> {
        scm_rights::send(self.socket.as_fd(), &[0], &[]).map_err(at(Stage::Exec))?;
        // A successful `exec` closes the child's end.
        match receive_report(self.socket.as_fd()) {
            Ok(Some((ChildReport::Failed(error), _))) => Err(error),
            _ => Ok(()),
        }
    }
}

/// Leaves the calling thread with no capability, and no way to gain one through `exec`.
pub fn drop_capabilities() -> rustix::io::Result<()> {
    thread::set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
}

/// # Safety
/// As for [`PreparedExec::install_streams`], with `parent` moved aside.
unsafe fn become_program(
    prepared: &PreparedExec,
    confinement: &Confinement,
    parent: BorrowedFd,
) -> Result<Infallible, ChildError> {
    // With namespaces this is on a read-only mount. Root could change the mode of the host's.
    let null = fs::open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
        .map_err(at(Stage::Start))?;
    let listener = confine(confinement)?;
    send_report(parent, &ChildReport::Confined, &[listener.as_fd()]).map_err(at(Stage::Start))?;
    drop(listener);
    if rustix::io::read(parent, &mut [0]) != Ok(1) {
        return Err(at(Stage::Start)(Errno::PIPE));
    }

    // Dropping `null` later could close a stream that has taken its number.
    let null = std::mem::ManuallyDrop::new(null);
    // SAFETY: the caller promises what this needs, and `null` is not used again.
    unsafe { prepared.install_streams(null.as_fd()) }.map_err(at(Stage::Exec))?;
    if confinement.has_terminal {
        process::ioctl_tiocsctty(rustix::stdio::stdin()).map_err(at(Stage::Exec))?;
    }
    Err(at(Stage::Exec)(prepared.exec()))
}

/// Returns the seccomp listener. Nobody answers notifications yet, so a system call that the filter
/// reports, such as `chdir` under the syscall proxy, must come before the filter.
fn confine(confinement: &Confinement) -> Result<OwnedFd, ChildError> {
    process::setsid().map_err(at(Stage::Start))?;
    drop_capabilities().map_err(at(Stage::DropCapabilities))?;
    process::chdir(confinement.cwd).map_err(at(Stage::EnterCwd))?;
    let listener = seccomp::install(confinement.filter).map_err(at(Stage::InstallFilter))?;
    landlock::restrict_self(confinement.ruleset).map_err(at(Stage::EnforceLandlock))?;
    set_limits(confinement).map_err(at(Stage::SetLimits))?;
    Ok(listener)
}

fn set_limits(confinement: &Confinement) -> rustix::io::Result<()> {
    // The kernel takes a limit of 1, unlike 0, to forbid a core dump through a pipe as well.
    lower_limit(Resource::Core, 1)?;
    lower_limit(Resource::Nproc, confinement.max_processes)?;
    lower_limit(Resource::Nofile, confinement.max_open_files.max(MIN_OPEN_FILES))
}

fn lower_limit(resource: Resource, wanted: u32) -> rustix::io::Result<()> {
    let hard_limit = process::getrlimit(resource).maximum.unwrap_or(u64::MAX);
    let limit = Some(hard_limit.min(wanted.into()));
    process::setrlimit(resource, Rlimit { current: limit, maximum: limit })
}

fn at(stage: Stage) -> impl Fn(Errno) -> ChildError {
    move |errno| ChildError { stage, errno: errno.raw_os_error() }
}

fn send_report(
    parent: BorrowedFd,
    report: &ChildReport,
    fds: &[BorrowedFd],
) -> rustix::io::Result<()> {
    let mut buffer = [0; REPORT_SIZE];
    let bytes = postcard::to_slice(report, &mut buffer).map_err(|_| Errno::MSGSIZE)?;
    scm_rights::send(parent, bytes, fds)?;
    Ok(())
}

/// Returns `None` once the child has closed its end.
fn receive_report(child: BorrowedFd) -> io::Result<Option<(ChildReport, Option<OwnedFd>)>> {
    let mut buffer = [0; REPORT_SIZE];
    let (length, mut fds) = scm_rights::receive(child, &mut buffer, RecvFlags::empty())?;
    if length == 0 {
        return Ok(None);
    }
    let report = postcard::from_bytes(&buffer[..length]).map_err(io::Error::other)?;
    Ok(Some((report, fds.pop())))
}
