//! Guesses from the registry alone which kind of sandbox a call will need. A wrong guess costs
//! time and nothing else, since the sandbox is checked against the plan.

use std::ffi::OsStr;
use std::path::Path;

use super::{Policy, SHIMS};
use crate::registry::{Network, Registry};
use crate::sandbox::Outline;

/// For a call of the tool or command `name`.
pub fn outline(registry: &Registry, name: &OsStr) -> Outline {
    let tool = name.to_str().and_then(|name| registry.tools.get(name));
    let network = tool.map_or(&registry.shell.network, |tool| &tool.as_ref().network);
    Outline {
        own_network: !matches!(network, Network::Any),
        gateway: matches!(network, Network::Hosts(_)),
        shims: tool.is_none(),
        max_processes: registry.shell.max_processes.get(),
    }
}

impl Policy {
    /// For the call that follows when a shell starts `program`. Not for a name like git, most of
    /// whose calls stay in the shell.
    pub fn behind_shim(&self, program: &Path) -> Option<Outline> {
        let name = program.strip_prefix(SHIMS).ok()?.to_str()?;
        (self.registry.tools.contains_key(name) && !self.is_command(name))
            .then(|| outline(&self.registry, name.as_ref()))
    }
}
