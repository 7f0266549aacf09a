//! What the supervisor itself reads or runs on the operator's word, outside any sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::programs::{SearchPath, is_program};
use super::workspace::Workspace;
use super::{Policy, tool};
use crate::credential::Grant;
use crate::failure::{Cannot, Failure, Result};
use crate::ledger::Server;
use crate::places::Places;
use crate::registry::{Paths, Registry};

/// The command that tells a person of a request for approval.
pub struct Notifier {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// A PATH with no folder that the agent can write to.
    pub path: OsString,
}

impl Policy {
    /// `None` for the local ledger.
    pub fn ledger_server(&self) -> Result<Option<Server>> {
        ledger_server(&self.registry, &self.search, &self.workspace)
    }

    pub fn notifier(&self) -> Result<Option<Notifier>> {
        let Some((program, args)) = self.registry.approval.notify.split_first() else {
            return Ok(None);
        };
        let (program, path) =
            tool::command(program, args, "`approval.notify`", &self.search, &self.workspace)?;
        Ok(Some(Notifier { program, args: args.to_vec(), path }))
    }

    /// The folder in the state folder that holds this workspace's `/tmp`.
    pub fn workspace_state(&self) -> &Path {
        &self.workspace.state
    }
}

/// The machine as the operator's commands see it. They run in any folder, and make no workspace of
/// it, but trust nothing that an agent here has been able to write.
pub struct Machine {
    workspace: Workspace,
    search: SearchPath,
}

impl Machine {
    pub fn new(workspace: Option<PathBuf>, paths: &Paths, places: &Places) -> Result<Self> {
        let folder = std::path::absolute(workspace.unwrap_or(".".into()));
        let workspace =
            Workspace::all_known(&folder.cannot("find the working directory")?, paths, places);
        Ok(Self { search: SearchPath::new(&workspace), workspace })
    }

    pub fn ledger_server(&self, registry: &Registry) -> Result<Option<Server>> {
        ledger_server(registry, &self.search, &self.workspace)
    }

    /// Where a path of the registry's leads, if something is there.
    pub fn path(&self, written: &str) -> Option<PathBuf> {
        self.workspace.route(written).filter(|route| route.exists()).map(|route| route.end)
    }

    /// `written` is a name or a path.
    pub fn has_program(&self, written: &str) -> bool {
        match written.contains('/') {
            true => self.path(written).is_some_and(|file| is_program(&file)),
            false => self.search.find(written.as_ref(), &self.workspace).next().is_some(),
        }
    }
}

fn ledger_server(
    registry: &Registry,
    search: &SearchPath,
    workspace: &Workspace,
) -> Result<Option<Server>> {
    let Some(name) = &registry.ledger.credential else { return Ok(None) };
    let (name, credential) = (name.as_ref(), registry.credentials[name.as_ref()].as_ref());
    let url = Grant::new(name, credential, tool::source(name, credential, search, workspace)?);
    let written = registry.ledger.ca_file.as_ref().map(ToString::to_string);
    let written = written.or_else(|| std::env::var("SSL_CERT_FILE").ok());
    let ca_file = written.filter(|file| !file.is_empty()).map(|file| {
        let route = workspace.route(&file).filter(|route| route.exists() && workspace.is_trusted(route));
        route.map(|route| route.end).ok_or_else(|| {
            Failure::error(format!(
                "the ledger's CA bundle {file} is missing, or the agent could rewrite it. Keep it outside the workspace"
            ))
        })
    });
    Ok(Some(Server { url, ca_file: ca_file.transpose()? }))
}
