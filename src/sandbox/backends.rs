//! Chooses the back end for each sandbox. No other code knows that there are two.

use std::ffi::OsStr;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use super::backend::{Backend, Started};
use super::namespaces::backend::Namespaces;
use super::namespaces::pid1;
use super::program::{Program, Supplied};
use super::start_error::StartError;
use super::syscall_proxy::backend::SyscallProxy;
use super::syscall_proxy::process as proxy;
use crate::failure::Result;
use crate::policy::Spec;

#[derive(Default)]
pub struct Backends {
    /// The first sandbox is the probe. A cheaper one would not do, because some machines create a
    /// user namespace and deny only what is done in it.
    namespaces_denied: AtomicBool,
}

impl Backends {
    /// Builds a sandbox, and starts the spec's program in it.
    /// After an error, the program has not run.
    ///
    /// The sandbox dies with the calling thread, so call this on the main one.
    pub async fn start(&self, spec: &Spec, supplied: Supplied) -> Result<Started> {
        let program = Program::new(spec, supplied)?;
        let started = self.build(spec, &program).await?;
        // This comes last, because the ledger takes an error to mean that a write did not happen.
        started.sandbox.run_program()?;
        Ok(started)
    }

    async fn build(&self, spec: &Spec, program: &Program) -> Result<Started> {
        if !self.namespaces_denied.load(Ordering::Relaxed) && Namespaces::can_confine(spec) {
            match Namespaces.build(spec, program).await {
                Ok(started) => return Ok(started),
                Err(StartError::Failed(failure)) => return Err(failure),
                Err(StartError::Denied(_)) => self.namespaces_denied.store(true, Ordering::Relaxed),
            }
        }
        SyscallProxy.build(spec, program).await.map_err(StartError::into_failure)
    }
}

/// The `main` of the monitor that `name` stands for. A back end starts its monitor as wardsh's own
/// program under such a name, so that program must look its `argv[0]` up here before all else.
pub fn monitor_named(name: &OsStr) -> Option<fn() -> io::Result<()>> {
    match name.to_str()? {
        pid1::NAME => Some(pid1::run),
        proxy::NAME => Some(proxy::run),
        _ => None,
    }
}
