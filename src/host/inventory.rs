//! Gathers the facts for the policy, and changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;

use super::git::sandbox_config;
use super::programs::Finder;
use super::scan::files_to_mask::{self, FileToMask};
use super::scan::walk::Listings;
use super::scan::{GitNeeds, secrets};
use super::substitute::Substitute;
use super::{disk, harness, machine, tools};
use crate::dirs::Dirs;
use crate::failure::{Failure, Result};
use crate::policy::{HarnessFacts, HostFacts, Installed, Machine, SecretPaths, SecretScan, View};
use crate::registry::{Name, Registry, Tool};

/// How wardsh was started.
#[derive(Clone)]
pub struct Invocation {
    pub dirs: Dirs,
    /// The paths below begin here.
    pub cwd: PathBuf,
    /// The registry that wardsh was told to use. The system's may be enforced in its place.
    pub named_registry: Option<PathBuf>,
    /// `None` for the built-in registry.
    pub registry_file: Option<PathBuf>,
    /// `None` if it is to be inferred.
    pub workspace: Option<PathBuf>,
    /// A script for the shell, which is made visible.
    pub script: Option<PathBuf>,
}

/// What stays the same from one call to the next.
pub struct Inventory {
    pub registry: Arc<Registry>,
    pub machine: Arc<Machine>,
    pub installed: Arc<Installed>,
    state: PathBuf,
    /// The folder in which wardsh was started.
    pub(super) start: PathBuf,
    /// wardsh itself, the registry and the harnesses' settings, which the agent may not change.
    own_files: Vec<PathBuf>,
}

/// The result of one scan.
pub struct Scanned {
    pub scan: SecretScan,
    pub substitutes: Vec<Substitute>,
    /// The dotenv files that can have no twin, so that programs find no settings there.
    pub unusable_dotenv: Vec<PathBuf>,
    /// The dotenv files with secrets that git tracks.
    pub tracked_dotenv: Vec<PathBuf>,
    /// The dotenv files that need no protection, each with the digest of its contents.
    pub ordinary_dotenv: BTreeMap<PathBuf, Vec<u8>>,
    pub files_to_mask: Vec<FileToMask>,
    /// What must be on the disk before a sandbox relies on the facts.
    pub git_needs: GitNeeds,
    /// Those that would speed up the next scan, if they were saved.
    pub listings: Vec<Listings>,
    /// The subfolders whose harness settings are protected.
    pub projects: BTreeSet<PathBuf>,
}

impl Invocation {
    pub fn machine(&self, registry: &Registry) -> Result<Machine> {
        machine::for_call(registry, &self.dirs, self.workspace.as_deref(), &self.cwd)
    }

    /// wardsh's folders of configuration that lie where the agent can write.
    pub fn exposed_config_folders(&self, machine: &Machine) -> Vec<PathBuf> {
        let is_exposed =
            |folder: &&PathBuf| machine.workspace.is_writable(&disk::resolve(folder).target);
        self.dirs.config.iter().filter(is_exposed).cloned().collect()
    }
}

impl Inventory {
    /// Looks at the machine as it is.
    pub fn look(registry: Registry, invocation: &Invocation) -> Result<Self> {
        let machine = invocation.machine(&registry)?;
        Self::gather(registry, machine, invocation, None)
    }

    pub(super) fn gather(
        registry: Registry,
        machine: Machine,
        invocation: &Invocation,
        harness: Option<HarnessFacts>,
    ) -> Result<Self> {
        let installed = installed(&registry, &machine, invocation, harness)?;
        let mut own_files = vec![invocation.dirs.wardsh.clone()];
        own_files.extend(invocation.registry_file.iter().map(|file| invocation.cwd.join(file)));
        own_files.extend(invocation.exposed_config_folders(&machine));
        own_files.extend(harness::exposed_settings(&machine));
        own_files.extend(installed.harness.iter().flat_map(|harness| harness.helpers_code.clone()));
        Ok(Self {
            registry: Arc::new(registry),
            machine: Arc::new(machine),
            installed: Arc::new(installed),
            state: invocation.dirs.state.clone(),
            start: invocation.cwd.clone(),
            own_files,
        })
    }

    /// wardsh's state folder.
    pub fn state(&self) -> &Path {
        &self.state
    }

    /// Finds what is secret or protected now. Each of `twins` keeps its twin, even with no secret.
    pub fn scan(&self, twins: &BTreeSet<PathBuf>) -> Result<Scanned> {
        let machine = &*self.machine;
        let secret_paths = SecretPaths::new(&self.registry, machine, &self.state);
        let given = secrets::Given {
            registry: &self.registry,
            view: &self.installed.view,
            secrets: &secret_paths,
            own_files: &self.own_files,
            twins,
            start: &self.start,
            login: self.installed.harness.as_ref().and_then(|harness| harness.oauth.as_ref()),
        };
        let secrets::Report { findings, git_needs, listings, projects } =
            secrets::find(machine, &given)?;
        let files_to_mask = files_to_mask::list(&findings)?;
        let git = sandbox_config::copy(
            machine,
            &findings.protections,
            &git_needs.config_files,
            &findings.substitutes,
        )?;
        Ok(Scanned {
            scan: SecretScan {
                secret_paths,
                protections: findings.protections,
                git_config: git.config,
                git_config_for_shell: git.for_shell,
                git_files: git.files,
                missing_settings: findings.missing_settings,
                unseen_worktrees: findings.unseen_worktrees,
            },
            substitutes: findings.substitutes,
            unusable_dotenv: findings.unusable_dotenv,
            tracked_dotenv: findings.tracked_dotenv,
            ordinary_dotenv: findings.ordinary_dotenv,
            files_to_mask,
            git_needs,
            listings,
            projects,
        })
    }

    pub fn facts(&self, scan: SecretScan) -> HostFacts {
        HostFacts {
            machine: self.machine.clone(),
            installed: self.installed.clone(),
            scan: Arc::new(scan),
        }
    }
}

fn installed(
    registry: &Registry,
    machine: &Machine,
    invocation: &Invocation,
    harness: Option<HarnessFacts>,
) -> Result<Installed> {
    let wardsh = invocation.dirs.wardsh.clone();
    let bash = machine.trusted_programs("bash").next();
    let bash = bash.ok_or_else(|| Failure::error("bash is not installed, and wardsh needs it"))?;
    let finder = Finder::new(machine);
    let mut view = View::new(machine);

    let commands: Vec<&str> =
        registry.shell.commands.iter().map(|entry| &**entry).chain(["bash"]).collect();
    let shell = Arc::new(finder.for_shell(&commands, &registry.shell, &mut view));
    let find_tool = |(name, tool): (&Name, &Spanned<Tool>)| {
        (name.clone(), tools::find(name, tool.as_ref(), &wardsh, &finder, &mut view))
    };
    let tools = registry.tools.iter().map(find_tool).collect();
    for written in registry.paths.readable.iter().chain(&registry.paths.writable) {
        if let Some(path) = machine.resolve(written) {
            view.show_and_scan(&path, machine);
        }
    }
    for path in invocation.workspace.iter().chain(&invocation.script) {
        view.show(&machine.disk.resolve_from(&invocation.cwd, path), machine);
    }
    // The harness's own settings start wardsh by its full path.
    if harness.is_some() {
        view.show(&disk::resolve(&wardsh), machine);
    }

    let secret_paths = SecretPaths::new(registry, machine, &invocation.dirs.state);
    let root = &machine.workspace.root;
    if secret_paths.covers(root, true, root) {
        return Err(machine.workspace.unfit("it is a secret path"));
    }
    view.finish(&secret_paths, machine);
    let script = invocation.script.as_ref().map(|script| invocation.cwd.join(script));
    Ok(Installed { view, wardsh, bash, shell, tools, script, harness })
}
