//! What a call from outside is judged by: the registry, the workspace and the working directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit,
};

use super::Options;
use crate::failure::{Cannot, Result};
use crate::places::Places;
use crate::policy::{Choices, Policy};
use crate::registry::{self, Registry};
use crate::supervisor::Supervisor;

pub struct Setting {
    pub places: Places,
    /// `None` for the built-in registry.
    pub file: Option<PathBuf>,
    workspace: Option<PathBuf>,
    /// Where wardsh was started, and so where the paths on its command line begin.
    pub cwd: PathBuf,
    /// Where the call starts.
    pub start: PathBuf,
}

pub fn working_directory() -> Result<PathBuf> {
    std::env::current_dir().cannot("find the working directory")
}

impl Setting {
    pub fn read(options: &Options) -> Result<Self> {
        let places = Places::find()?;
        let cwd = working_directory()?;
        let file = registry::find(options.registry(), &places.config);
        // As `git -C` does. WARDSH_WORKSPACE may have been set long ago, so it moves no call.
        let named = options.workspace.as_ref().and_then(|folder| folder.canonicalize().ok());
        let start = named.filter(|folder| !cwd.starts_with(folder)).unwrap_or_else(|| cwd.clone());
        Ok(Self { places, file, workspace: options.workspace(), cwd, start })
    }

    /// A path from the command line, as the call must spell it to mean the same file.
    pub fn given_path(&self, path: &Path) -> PathBuf {
        if self.start == self.cwd { path.to_owned() } else { self.cwd.join(path) }
    }

    pub fn registry(&self) -> Result<Registry> {
        registry::load(self.file.as_deref())
    }

    pub fn choices<'a>(&'a self, script: Option<&'a Path>) -> Choices<'a> {
        Choices {
            registry_file: self.file.as_deref(),
            workspace: self.workspace.as_deref(),
            cwd: &self.cwd,
            script,
        }
    }

    pub fn policy(&self) -> Result<Policy> {
        Policy::new(self.registry()?, &self.places, &self.choices(None))
    }

    pub fn supervisor(&self) -> Result<Arc<Supervisor>> {
        become_supervisor()?;
        Ok(Supervisor::new(self.policy()?))
    }
}

pub fn become_supervisor() -> Result<()> {
    let files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files });
    // Credentials pass through this process: no core dump, and no debugger of the same user.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).cannot("shield the supervisor")
}
