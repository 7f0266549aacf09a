//! What a call from outside is judged by: the registry, the workspace and the working directory.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit,
};

use super::options::Options;
use crate::dirs::Dirs;
use crate::failure::{Cannot, Result};
use crate::host::{Host, Inventory, Invocation};
use crate::policy::{Call, Origin, Request, WorkingDirectory};
use crate::registry::{self, Registry, SYSTEM_FILE};
use crate::supervisor::{LiveSupervisor, McpConnections};

pub struct Startup {
    pub invocation: Invocation,
    /// Where the call starts.
    start: PathBuf,
}

impl Startup {
    pub fn read(options: &Options) -> Result<Self> {
        let dirs = Dirs::find()?;
        let cwd = working_directory()?;
        let named_registry = options.registry().map(|file| cwd.join(file));
        let registry_file = registry::find(named_registry.clone(), &dirs.config);
        if named_registry.is_some() && named_registry != registry_file {
            let _ = writeln!(
                io::stderr(),
                "wardsh: {SYSTEM_FILE} is enforced, so the registry that was named is not used"
            );
        }
        // As `git -C` does. WARDSH_WORKSPACE may have been set long ago, so it moves no call.
        let named = options.workspace.as_ref().and_then(|folder| folder.canonicalize().ok());
        let start = named.filter(|folder| !cwd.starts_with(folder)).unwrap_or_else(|| cwd.clone());
        let invocation = Invocation {
            dirs,
            cwd,
            named_registry,
            registry_file,
            workspace: options.workspace(),
            script: None,
        };
        Ok(Self { invocation, start })
    }

    /// A path from the command line, as the call must spell it to mean the same file.
    pub fn given_path(&self, path: &Path) -> PathBuf {
        let cwd = &self.invocation.cwd;
        if self.start == *cwd { path.to_owned() } else { cwd.join(path) }
    }

    pub fn working_directory(&self) -> WorkingDirectory {
        WorkingDirectory::OnHost(self.start.clone())
    }

    pub fn request(&self, call: Call, origin: Origin) -> Request {
        Request::new(call, origin, self.working_directory())
    }

    /// For a command that runs nothing.
    pub fn inventory(&self) -> Result<Inventory> {
        self.inventory_for(self.registry()?)
    }

    pub fn inventory_for(&self, registry: Registry) -> Result<Inventory> {
        // A scan reads the dotenv files.
        protect_memory()?;
        Inventory::look(registry, &self.invocation)
    }

    /// Prepares the host for the sandboxes of one call.
    pub fn host(&self) -> Result<Host> {
        self.host_for(self.registry()?)
    }

    pub fn host_for(&self, registry: Registry) -> Result<Host> {
        become_supervisor()?;
        Host::prepare(registry, self.invocation.clone())
    }

    /// For many calls. `mcp_connections` takes those that a harness makes from inside its sandbox.
    pub fn live(&self, mcp_connections: Option<McpConnections>) -> Result<Arc<LiveSupervisor>> {
        become_supervisor()?;
        LiveSupervisor::start(self.invocation.clone(), mcp_connections)
    }

    fn registry(&self) -> Result<Registry> {
        registry::load(self.invocation.registry_file.as_deref())
    }
}

fn become_supervisor() -> Result<()> {
    let files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files });
    protect_memory()
}

pub fn working_directory() -> Result<PathBuf> {
    std::env::current_dir().cannot("find the working directory")
}

/// For a process that reads credentials: it leaves no core dump, and the same user cannot debug it.
pub fn protect_memory() -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable).cannot("protect wardsh's memory")
}
