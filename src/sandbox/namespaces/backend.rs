//! The supervisor's side: starts pid1 and sends it its order.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};

use super::compile::{self, Machine};
use super::filter::Sockets;
use super::mediator::Direct;
use super::order::Order;
use super::pid1;
use super::setup_ops::is_denial;
use crate::failure::{Cannot, Failure};
use crate::policy::Spec;
use crate::registry::Network;
use crate::sandbox::backend::{Backend, Started};
use crate::sandbox::cover_updates::CoverUpdater;
use crate::sandbox::descriptors;
use crate::sandbox::handle::{Sandbox, Teardown};
use crate::sandbox::landlock::{self, Reading, Ruleset};
use crate::sandbox::message::Attachments;
use crate::sandbox::program::Program;
use crate::sandbox::seccomp_notify::Notifications;
use crate::sandbox::start_error::StartError;
use crate::sandbox::sys::spawn::Reaper;

pub struct Namespaces;

impl Namespaces {
    /// A sandbox on the host's network shares the host's abstract sockets, and only Landlock's
    /// scopes can keep it from those.
    pub fn can_confine(spec: &Spec) -> bool {
        *spec.network() != Network::Any || landlock::has_scopes()
    }
}

impl Backend for Namespaces {
    const NAME: &'static str = "namespaces";

    async fn build(&self, spec: &Spec, program: &Program) -> Result<Started, StartError> {
        let ruleset = Ruleset::new(Reading::Unrestricted)?;
        let teardown = Box::new(KillPid1);
        let mut sandbox =
            Sandbox::spawn_monitor(pid1::NAME, Reaper::Pid1, teardown, &program.invocation)
                .map_err(explain_spawn_error)?;

        ruleset.allow_programs(spec.exec())?;
        ruleset.allow_streams(program);
        let cover_sockets = if spec.is_persistent() {
            Some(descriptors::pair().cannot("open a socket")?)
        } else {
            None
        };
        let (cover_socket, pid1_cover_socket) = cover_sockets.unzip();
        let mut attachments = Attachments::default();
        let order = Order {
            setup_ops: compile::setup_ops(
                spec,
                &program.own_files,
                program.credential_file.clone(),
                &Machine::this(),
            ),
            ruleset: ruleset.attach(&mut attachments),
            sockets: Sockets {
                // Where Landlock cannot keep a tool from the shell's named sockets, it gets none.
                allow_unix: spec.has_shims() || landlock::guards_sockets(),
                notify_connect: matches!(spec.network(), Network::Hosts(_)),
            },
            invocation: program.invocation.clone(),
            streams: program.attach_streams(&mut attachments),
            cover_socket: pid1_cover_socket.as_ref().map(|socket| attachments.add(socket)),
        };
        sandbox.send_order(&order, attachments)?;

        let handover = sandbox.wait_until_ready().await?;
        if let Some(socket) = cover_socket
            && let Some(own_files) = handover.own_files
        {
            sandbox.accept_cover_updates(CoverUpdater { socket, own_files });
        }
        let listener = handover.seccomp_listener;
        let notifications = listener
            .try_clone()
            .and_then(|source| Notifications::new(listener, source, Direct))
            .cannot("watch the sandbox")?;
        Ok(Started {
            sandbox,
            notifications,
            shims: handover.shims,
            gateway: handover.gateway,
            backend: Self::NAME,
        })
    }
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
