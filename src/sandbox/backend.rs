//! What a back end must do.

use std::os::fd::OwnedFd;

use super::handle::Sandbox;
use super::program::Program;
use super::requests::Monitor;
use super::seccomp_notify::Notifications;
use super::start_error::StartError;
use crate::gateway;
use crate::policy::Spec;

/// One way to carry out a spec.
///
/// What differs between back ends after the start is behind two more traits, whose objects are
/// inside [`Started`]: `handle::Teardown` and `seccomp_notify::Mediator`.
pub trait Backend {
    /// The name in the audit log.
    const NAME: &'static str;

    /// Builds a sandbox, in which a confined child waits to become `program`.
    async fn build(&self, spec: &Spec, program: &Program) -> Result<Started, StartError>;
}

pub struct Started {
    pub sandbox: Sandbox,
    /// The program cannot start another until these are answered.
    pub notifications: Notifications,
    pub monitor: Monitor,
    /// The listening socket for shims, if the spec has them.
    pub shims: Option<OwnedFd>,
    pub gateway: gateway::Sockets,
    /// The back end's name, for the audit log.
    pub backend: &'static str,
}
