//! The host as a supervisor holds it: prepared for sandboxes, with the latest scan.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::git::repository;
use super::home_files::{self, HomeFile};
use super::inventory::{Inventory, Invocation};
use super::prepare::{self, GitGuard};
use super::scan::files_to_mask::FileToMask;
use super::{cache_links, disk, harness, mirrors};
use crate::failure::Result;
use crate::policy::{self, HarnessFacts, HostFacts, PROFILE};
use crate::registry::Registry;

pub struct Host {
    pub inventory: Inventory,
    invocation: Invocation,
    latest: Mutex<Option<Arc<Snapshot>>>,
    /// KnownSecrets during a scan, so that an older one never replaces a newer.
    scanning: Mutex<()>,
}

/// One scan, with the disk prepared for it.
pub struct Snapshot {
    pub facts: HostFacts,
    pub files_to_mask: Vec<FileToMask>,
    git: GitGuard,
    /// Each read-only or covered path, with the inode that was there.
    inodes: Vec<(PathBuf, Option<(u64, u64)>)>,
}

impl Host {
    pub fn prepare(registry: Registry, invocation: Invocation) -> Result<Self> {
        Self::prepare_with(registry, invocation, None)
    }

    fn prepare_with(
        registry: Registry,
        invocation: Invocation,
        harness: Option<HarnessFacts>,
    ) -> Result<Self> {
        let mut machine = invocation.machine(&registry)?;
        prepare::workspace_folders(&mut machine.workspace)?;
        prepare::config_folders(&invocation.exposed_config_folders(&machine))?;
        let inventory = Inventory::gather(registry, machine, &invocation, harness)?;
        Ok(Self { inventory, invocation, latest: Mutex::default(), scanning: Mutex::default() })
    }

    /// The host of the harness `program`. It has a registry and scans of its own, so that the
    /// harness's folders are protected too.
    pub fn for_harness(&self, program: &OsStr) -> Result<Self> {
        let machine = &self.inventory.machine;
        let facts = harness::find(machine, program, &self.invocation.cwd)?;
        prepare::harness_settings(&machine.home, &harness::settings(machine, &facts.name))?;
        let registry = harness::registry(&self.inventory.registry, machine, &facts)?;
        let invocation = Invocation {
            workspace: Some(machine.workspace.root.clone()),
            ..self.invocation.clone()
        };
        let host = Self::prepare_with(registry, invocation, Some(facts))?;
        let [own, harnesses] =
            [self, &host].map(|host| (&*host.inventory.machine, &*host.inventory.installed));
        harness::check_out_of_reach(&self.inventory.registry, own, harnesses)?;
        Ok(host)
    }

    pub fn registry(&self) -> &Arc<Registry> {
        &self.inventory.registry
    }

    pub fn workspace(&self) -> &Path {
        &self.inventory.machine.workspace.root
    }

    /// Looks for secret files anew. It blocks.
    pub fn scan(&self) -> Result<Arc<Snapshot>> {
        let _only_one = self.scanning.lock();
        let scanned = self.inventory.scan()?;
        self.prepare_home(&scanned.facts)?;
        let git = GitGuard::new(scanned.git_needs, &self.inventory.machine.workspace)?;
        prepare::save_listings(scanned.listings);
        let protections = &scanned.facts.scan.protections;
        let protected = protections.read_only.iter().chain(protections.covered.keys());
        let inodes = protected.map(|path| (path.clone(), disk::inode(path))).collect();
        let snapshot = Arc::new(Snapshot {
            facts: scanned.facts,
            files_to_mask: scanned.files_to_mask,
            git,
            inodes,
        });
        *self.latest() = Some(snapshot.clone());
        Ok(snapshot)
    }

    /// At each scan, since `wardsh clean` may have emptied the folders meanwhile.
    fn prepare_home(&self, facts: &HostFacts) -> Result<()> {
        let machine = &facts.machine;
        let folders = policy::private_folders(machine, &facts.installed);
        prepare::private_folders(&folders)?;
        if folders.iter().any(|(path, _)| *path == machine.home) {
            cache_links::remove_stale(facts);
            let mut files = mirrors::home_files(self.registry(), facts);
            files.push(HomeFile { name: ".gitconfig".into(), text: facts.scan.git_config.clone() });
            let profile = format!(". {PROFILE}\nif [ -f ~/.profile ]; then . ~/.profile; fi\n");
            files.push(HomeFile { name: ".bash_profile".into(), text: profile.into() });
            home_files::update(&machine.workspace, &files);
        }
        Ok(())
    }

    /// The latest scan, unless a protected file has left its path, as when its checkout was moved.
    pub fn current(&self) -> Option<Arc<Snapshot>> {
        let latest = self.latest().clone()?;
        latest.inodes.iter().all(|(path, then)| disk::inode(path) == *then).then_some(latest)
    }

    /// Undoes what a call did to git that no sandbox can prevent, and says so.
    pub fn clean_up(&self) -> Vec<String> {
        let latest = self.latest().clone();
        latest.map_or(Vec::new(), |latest| latest.git.remove_redirections())
    }

    /// Why git may have failed, and the fix, if it tracks a file that is covered.
    pub fn git_advice(&self) -> Option<String> {
        let latest = self.latest().clone()?;
        let workspace = &self.inventory.machine.workspace;
        let mut covered = latest.facts.scan.protections.covered.keys();
        let file =
            covered.find(|file| workspace.is_writable(file) && repository::is_compared(file))?;
        let name = file.strip_prefix(&workspace.root).unwrap_or(file).display();
        Some(format!(
            "git tracks {name}, which is secret and hidden, so git cannot compare or add it. To have git pass over it, run \
             this in the shell: git update-index --skip-worktree {name}"
        ))
    }

    fn latest(&self) -> MutexGuard<'_, Option<Arc<Snapshot>>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
