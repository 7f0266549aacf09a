//! A supervisor that lasts for many calls, and takes up a changed registry at the next one.
//!
//! Nothing in a supervisor changes. When the registry does, a new one takes its place. A call that
//! is under way ends under the old one, but what its sandbox calls in turn comes through here.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::caller::Caller;
use super::handler::{Handler, McpConnections};
use super::outcome::Outcome;
use super::pipeline::{Lasting, Supervisor};
use crate::failure::{Failure, Result};
use crate::host::{Host, Invocation};
use crate::policy::Request;
use crate::registry::{self, Registry};

pub struct LiveSupervisor {
    lasting: Lasting,
    mcp_connections: Option<McpConnections>,
    latest: Mutex<Generation>,
}

/// The last registry that was usable, and its supervisor.
struct Generation {
    invocation: Invocation,
    version: Option<Version>,
    supervisor: Arc<Supervisor>,
}

/// A regular file's path, inode, size and time of change. A pipe cannot be read again, and has none.
type Version = (PathBuf, u64, u64, i64, i64);

impl LiveSupervisor {
    /// `mcp_connections` takes those that a harness makes from inside its sandbox.
    pub fn start(
        invocation: Invocation,
        mcp_connections: Option<McpConnections>,
    ) -> Result<Arc<Self>> {
        let version = version_of(invocation.registry_file.as_deref());
        let host = prepare(&invocation)?;
        Ok(Arc::new_cyclic(|this: &Weak<Self>| {
            let lasting = Lasting::new(Some(this.clone()));
            let supervisor = Supervisor::with(host, lasting.clone());
            let latest = Mutex::new(Generation { invocation, version, supervisor });
            Self { lasting, mcp_connections, latest }
        }))
    }

    /// The supervisor for the registry as it is now. While that is broken, there is none.
    pub fn current(&self) -> Result<Arc<Supervisor>> {
        let mut latest = self.latest();
        let mut invocation = latest.invocation.clone();
        invocation.registry_file =
            registry::find(invocation.named_registry.clone(), &invocation.dirs.config);
        // Another would take its place, without its rules.
        if let Some(file) = &latest.invocation.registry_file
            && invocation.registry_file.as_ref() != Some(file)
            && !file.exists()
        {
            let file = file.display();
            return Err(Failure::error(format!(
                "{file} is gone. Nothing runs until the operator restores it"
            )));
        }
        if version_of(invocation.registry_file.as_deref()) != latest.version {
            *latest = self.generation(invocation).map_err(|failure| {
                Failure::error(format!(
                    "{}. Nothing runs until the operator fixes that",
                    failure.message
                ))
            })?;
        }
        Ok(latest.supervisor.clone())
    }

    /// The supervisor of the last registry that was usable.
    pub fn last_usable(&self) -> Arc<Supervisor> {
        self.latest().supervisor.clone()
    }

    /// Makes the workspace the one around `folder`, where the harness now works. Returns whether
    /// the shell is to go there. One that was named stays, wherever the harness goes.
    pub fn follow(&self, folder: &Path) -> Result<bool> {
        let mut latest = self.latest();
        // Under `launch` the harness cannot leave the workspace either, and so cannot choose another.
        if folder.starts_with(latest.supervisor.host.workspace()) || self.mcp_connections.is_some()
        {
            return Ok(true);
        }
        if latest.invocation.workspace.is_some() {
            return Ok(false);
        }
        *latest =
            self.generation(Invocation { cwd: folder.to_owned(), ..latest.invocation.clone() })?;
        Ok(true)
    }

    fn generation(&self, invocation: Invocation) -> Result<Generation> {
        // The version comes first, so that a change while the file is read is seen next time.
        let version = version_of(invocation.registry_file.as_deref());
        let supervisor = Supervisor::with(prepare(&invocation)?, self.lasting.clone());
        Ok(Generation { invocation, version, supervisor })
    }

    fn latest(&self) -> MutexGuard<'_, Generation> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn prepare(invocation: &Invocation) -> Result<Host> {
    Host::prepare(registry::load(invocation.registry_file.as_deref())?, invocation.clone())
}

fn version_of(file: Option<&Path>) -> Option<Version> {
    let found = file?.metadata().ok().filter(|found| found.is_file())?;
    Some((file?.to_owned(), found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
}

impl Handler for LiveSupervisor {
    fn handle(
        self: Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Pin<Box<dyn Future<Output = Outcome> + Send>> {
        match self.current() {
            Ok(supervisor) => Handler::handle(supervisor, request, caller),
            Err(failure) => Box::pin(std::future::ready(Outcome::failed(&failure))),
        }
    }

    fn registry(&self) -> Arc<Registry> {
        self.current().unwrap_or_else(|_| self.last_usable()).host.registry().clone()
    }

    fn mcp_connections(&self) -> Option<&McpConnections> {
        self.mcp_connections.as_ref()
    }
}
