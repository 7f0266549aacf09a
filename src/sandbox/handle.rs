//! The supervisor's handle on a running sandbox.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::io::unix::AsyncFd;

use super::descriptors;
use super::message::{self, Attachments};
use super::program::Invocation;
use super::report::{Fault, Purpose, ReadyReply, Report};
use super::start_error::StartError;
use super::sys::child::{ChildError, Stage};
use super::sys::spawn::{self, Exec, Reaper};
use super::wire_path::WirePath;
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::gateway;
use crate::policy::listener;

/// How a back end ends its sandbox. It is dropped after the monitor has exited, so it can own what
/// must be cleaned up then.
pub trait Teardown: Send + Sync {
    /// Causes every process of the sandbox to be killed, and the monitor to exit last of all.
    fn kill_all(&self, monitor: Pid, control: BorrowedFd);
}

/// A running sandbox. Dropping it ends every process in it, and returns only when they are gone.
pub struct Sandbox {
    monitor: Pid,
    control: AsyncFd<OwnedFd>,
    teardown: Box<dyn Teardown>,
    has_left_processes: AtomicBool,
    /// These two are for messages.
    program: WirePath,
    cwd: WirePath,
}

/// The descriptors that a monitor has handed over by the time that it is ready.
pub(super) struct Handover {
    pub seccomp_listener: OwnedFd,
    pub shims: Option<OwnedFd>,
    pub gateway: gateway::Sockets,
    pub own_files: Option<OwnedFd>,
}

impl Sandbox {
    /// Forwards `signal` to the program's process group. SIGKILL ends every process in the sandbox.
    pub fn signal(&self, signal: Signal) {
        if signal == Signal::KILL {
            self.teardown.kill_all(self.monitor, self.control.as_fd());
        } else {
            let _ = process::kill_process(self.monitor, signal);
        }
    }

    /// Waits for the program to end. A failure of the kind `NotFound` or `Refused` means that it
    /// never ran.
    pub async fn wait(&self) -> Result<ExitStatus> {
        match message::receive_async(&self.control).await.cannot(HEAR)? {
            Some((Report::Exited(exit), _)) => {
                self.has_left_processes.store(exit.has_left_processes, Ordering::Relaxed);
                Ok(ExitStatus::from_raw(exit.wait_status))
            }
            Some((Report::Failed(fault), _)) => Err(self.explain(fault).into_failure()),
            Some((Report::Descriptor { .. } | Report::Ready { .. }, _)) => Err(out_of_order()),
            // The monitor was killed, or was told to kill the sandbox.
            None => Ok(ExitStatus::from_raw(Signal::KILL.as_raw())),
        }
    }

    /// Whether the program has ended while other processes were running, which were then killed.
    pub fn has_left_processes(&self) -> bool {
        self.has_left_processes.load(Ordering::Relaxed)
    }

    /// Starts wardsh again under `name`, with an empty environment and the control socket as its
    /// stdin. The new process waits for `send_order`.
    pub(super) fn spawn_monitor(
        name: &str,
        reaper: Reaper,
        teardown: Box<dyn Teardown>,
        invocation: &Invocation,
    ) -> io::Result<Self> {
        const OWN_PROGRAM: &CStr = c"/proc/self/exe";
        let (control, monitor_end) = descriptors::pair()?;
        let control = descriptors::awaitable(control)?;
        let name = CString::new(name)?;
        let exec = Exec {
            program: OWN_PROGRAM,
            argv: &[&name],
            env: &[],
            streams: &[(0, monitor_end.as_fd())],
        };
        Ok(Self {
            monitor: spawn::spawn(&exec, reaper)?,
            control,
            teardown,
            has_left_processes: AtomicBool::new(false),
            program: invocation.path.clone(),
            cwd: invocation.cwd.clone(),
        })
    }

    /// Tells the monitor what to build and run.
    pub(super) fn send_order(
        &self,
        order: &impl serde::Serialize,
        attachments: Attachments,
    ) -> Result<()> {
        message::send_large(&self.control, order, attachments).cannot("describe the sandbox")
    }

    pub(super) async fn wait_until_ready(&self) -> std::result::Result<Handover, StartError> {
        let mut shims = None;
        let mut gateway = gateway::Sockets::default();
        let mut own_files = None;
        loop {
            let next = message::receive_async(&self.control).await.cannot(HEAR)?;
            let Some((report, mut received)) = next else {
                return Err(self.explain(Errno::SRCH.into()));
            };
            match report {
                Report::Descriptor { purpose, fd } => {
                    let fd = received.take(fd).cannot(START)?;
                    match purpose {
                        Purpose::Shims => shims = Some(fd),
                        Purpose::NameServer => gateway.name_server = Some(fd),
                        Purpose::GatewayPort => gateway.listeners.push(fd),
                        Purpose::OwnFiles => own_files = Some(fd),
                    }
                }
                Report::Ready { seccomp_listener } => {
                    let seccomp_listener = received.take(seccomp_listener).cannot(START)?;
                    return Ok(Handover { seccomp_listener, shims, gateway, own_files });
                }
                Report::Failed(fault) => return Err(self.explain(fault)),
                Report::Exited(_) => return Err(out_of_order().into()),
            }
        }
    }

    /// Lets the confined child become the program.
    pub(super) fn run_program(&self) -> Result<()> {
        message::send(&self.control, &ReadyReply::RunProgram).cannot(START)
    }

    fn explain(&self, fault: Fault) -> StartError {
        match fault {
            Fault::Denied { attempt, errno } => StartError::Denied(cannot(&attempt, errno)),
            Fault::Setup { attempt, errno } => cannot(&attempt, errno).into(),
            Fault::Monitor { errno } => cannot(START, errno).into(),
            Fault::Child(error) => self.explain_child(error).into(),
        }
    }

    fn explain_child(&self, ChildError { stage, errno }: ChildError) -> Failure {
        let cause = io::Error::from_raw_os_error(errno);
        match stage {
            Stage::Start => cannot(START, errno),
            Stage::DropCapabilities => cannot("drop capabilities", errno),
            Stage::EnterCwd => cannot(&format!("enter {}", self.cwd.display()), errno),
            Stage::InstallFilter if cause.kind() == io::ErrorKind::ResourceBusy => {
                listener::refusal("a sandbox without user namespaces")
            }
            Stage::InstallFilter => cannot("install the system call filter", errno),
            Stage::EnforceLandlock => cannot("enforce the Landlock rules", errno),
            Stage::SetLimits => cannot("limit processes and open files", errno),
            Stage::Exec if cause.kind() == io::ErrorKind::ArgumentListTooLong => Failure::refused(
                "the arguments are more than Linux allows, which is usually 2 MiB. Pass them in a file",
            ),
            Stage::Exec => {
                let is_missing = cause.kind() == io::ErrorKind::NotFound;
                let kind = if is_missing { Kind::NotFound } else { Kind::Refused };
                let message = format!(
                    "cannot start {}: {cause}. It and its interpreter must be declared in the \
                     registry, and visible in the sandbox",
                    self.program.display(),
                );
                Failure::new(kind, message)
            }
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = retry_on_intr(|| process::waitpid(Some(self.monitor), WaitOptions::empty()));
    }
}

const HEAR: &str = "read the sandbox's report";
const START: &str = "start the sandbox's processes";

fn cannot(attempt: &str, errno: i32) -> Failure {
    Failure::error(format!("cannot {attempt}: {}", io::Error::from_raw_os_error(errno)))
}

fn out_of_order() -> Failure {
    Failure::error("the sandbox sent a report out of order")
}
