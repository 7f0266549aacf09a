//! The supervisor's side: starts pid1 and sends it its order.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, RwLock};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};

use super::compile::{self, Machine};
use super::dispatch;
use super::filter::Settings;
use super::mediator::Direct;
use super::order::Order;
use super::pid1;
use super::setup_ops::is_denial;
use crate::failure::{Cannot, Failure};
use crate::policy::{Spec, WatchedNames};
use crate::registry::Network;
use crate::sandbox::backend::{Backend, Started};
use crate::sandbox::descriptors;
use crate::sandbox::handle::{Sandbox, Teardown};
use crate::sandbox::landlock::{self, Reading, Ruleset};
use crate::sandbox::message::Attachments;
use crate::sandbox::program::Program;
use crate::sandbox::requests::Monitor;
use crate::sandbox::seccomp_notify::Notifications;
use crate::sandbox::start_error::StartError;
use crate::sandbox::sys::seccomp::can_listen;
use crate::sandbox::sys::spawn::Reaper;

pub struct Namespaces;

impl Namespaces {
    /// A sandbox on the host's network shares the host's abstract sockets, and only Landlock's
    /// scopes can keep it from those. And no mount lets files be written but not read.
    pub fn can_confine(spec: &Spec) -> bool {
        (*spec.network() != Network::Any || landlock::has_scopes()) && !spec.has_unreadable_folder()
    }
}

impl Backend for Namespaces {
    const NAME: &'static str = "namespaces";

    async fn build(&self, spec: &Spec, program: &Program) -> Result<Started, StartError> {
        let ruleset = Ruleset::new(Reading::Unrestricted)?;
        let teardown = Box::new(KillPid1);
        let sandbox =
            Sandbox::spawn_monitor(pid1::NAME, Reaper::Pid1, teardown, &program.invocation)
                .map_err(explain_spawn_error)?;

        ruleset.allow_programs(spec.exec())?;
        ruleset.allow_streams(program);
        let (request_socket, pid1_request_socket) = descriptors::pair().cannot("open a socket")?;
        let mut attachments = Attachments::default();
        let order = Order {
            setup_ops: compile::setup_ops(
                spec,
                &program.own_files,
                program.credential_file.clone(),
                &Machine::this(),
            ),
            ruleset: ruleset.attach(&mut attachments),
            filter: Settings {
                // Where Landlock cannot keep a tool from the shell's named sockets, it gets none.
                allow_unix: spec.runs_agents_code() || landlock::guards_sockets(),
                has_listener: can_listen(),
                notify_connect: matches!(spec.network(), Network::Hosts(_)) || spec.is_screened(),
                notify_bind: !spec.published_ports().is_empty(),
                notify_changes: spec.guards().watched.is_some(),
            },
            invocation: program.invocation.clone(),
            streams: program.attach_streams(&mut attachments),
            request_socket: attachments.add(&pid1_request_socket),
        };
        sandbox.send_order(&order, attachments)?;

        let handover = sandbox.wait_until_ready().await?;
        let own_files =
            handover.own_files.ok_or(Errno::BADF).cannot("open the sandbox's own files")?;
        let watched = Arc::new(RwLock::new(spec.guards().watched.clone()));
        let notifications =
            watch(handover.seccomp_listener, watched.clone(), spec).cannot("watch the sandbox")?;
        Ok(Started {
            sandbox,
            notifications,
            monitor: Monitor { socket: request_socket.into(), own_files, watched },
            shims: handover.shims,
            gateway: handover.gateway,
            backend: Self::NAME,
        })
    }
}

fn watch(
    listener: OwnedFd,
    watched: Arc<RwLock<Option<WatchedNames>>>,
    spec: &Spec,
) -> io::Result<Notifications> {
    let (relay, dispatchers_end) = descriptors::pair()?;
    dispatch::start(listener.try_clone()?, dispatchers_end, watched)?;
    Notifications::new(listener, relay, Direct { has_own_network: *spec.network() != Network::Any })
}

/// When process 1 of a PID namespace dies, the kernel kills all the others, and lets it be reaped
/// only after they are gone.
struct KillPid1;

impl Teardown for KillPid1 {
    fn kill_all(&self, pid1: Pid, _control: BorrowedFd) {
        let _ = process::kill_process(pid1, Signal::KILL);
    }
}

fn explain_spawn_error(cause: io::Error) -> StartError {
    let failure = Failure::error(format!("cannot create the sandbox: {cause}"));
    if Errno::from_io_error(&cause).is_some_and(is_denial) {
        StartError::Denied(failure)
    } else {
        StartError::Failed(failure)
    }
}
