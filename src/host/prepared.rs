//! The host as a supervisor holds it: prepared for sandboxes, with the latest scan.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::OFlags;

use super::dotenv::placeholders;
use super::git::includes::cannot_protect;
use super::harness::Planned;
use super::inventory::{Inventory, Invocation};
use super::notice::Notice;
use super::prepare::git_guard::GitGuard;
use super::prepare::harness_home::HarnessHome;
use super::prepare::home_files::{self, HomeFile};
use super::prepare::new_settings::set_aside_new_settings;
use super::prepare::witness::{self, Witness};
use super::prepare::{cache_links, copies, folders};
use super::scan::dotenv;
use super::snapshot::{Protected, Snapshot};
use super::substitute::{Kind, Substitute};
use super::{disk, harness, mirrors};
use crate::failure::{Failure, Result};
use crate::policy::{self, HarnessFacts, HostFacts, PROFILE, Protections, Workspace};
use crate::registry::Registry;

/// A background process can cause any number between two calls.
const MAX_NOTICES: usize = 10_000;

/// Of the dotenv files that one call writes, this many are checked for placeholders.
const MAX_CHECKED: usize = 16;

pub struct Host {
    pub inventory: Inventory,
    invocation: Invocation,
    _in_use: File,
    /// Only in the host of a harness.
    harness_home: Option<HarnessHome>,
    latest: Mutex<Option<Arc<Snapshot>>>,
    /// The dotenv files that a sandbox has been given a twin of. It is held during a scan, so that
    /// an older one never replaces a newer.
    twins: Mutex<BTreeSet<PathBuf>>,
    pub(super) witness: Mutex<Witness>,
    /// What the agent has not been told yet.
    notices: Mutex<Vec<Notice>>,
}

impl Host {
    pub fn prepare(registry: Registry, invocation: Invocation) -> Result<Self> {
        Self::prepare_with(registry, invocation, None, None)
    }

    fn prepare_with(
        registry: Registry,
        invocation: Invocation,
        harness: Option<HarnessFacts>,
        authorities: Option<PathBuf>,
    ) -> Result<Self> {
        let mut machine = invocation.machine(&registry)?;
        machine.authorities = authorities;
        let in_use = folders::workspace_folders(&mut machine.workspace)?;
        folders::config_folders(&invocation.exposed_config_folders(&machine))?;
        let inventory = Inventory::gather(registry, machine, &invocation, harness)?;
        Ok(Self {
            inventory,
            invocation,
            _in_use: in_use,
            harness_home: None,
            latest: Mutex::default(),
            twins: Mutex::default(),
            witness: Mutex::default(),
            notices: Mutex::default(),
        })
    }

    /// The host of the harness `program`. It has a registry and scans of its own, so that the
    /// harness's folders are protected too.
    pub fn for_harness(&self, program: &OsStr, args: &[OsString]) -> Result<Self> {
        let machine = &self.inventory.machine;
        let mut home = HarnessHome::new(machine)?;
        let Planned { facts, registry, helpers } = harness::plan(
            self.registry(),
            machine,
            (program, args),
            &self.invocation.cwd,
            &home.path(),
        )?;
        folders::harness_settings(&machine.home, &harness::settings(machine, &facts.name))?;
        home.fill(machine, &facts)?;
        let invocation = Invocation {
            workspace: Some(machine.workspace.root.clone()),
            ..self.invocation.clone()
        };
        let authorities = home.authorities(machine, &facts.name)?;
        let mut host = Self::prepare_with(registry, invocation, Some(facts), authorities)?;
        host.harness_home = Some(home);

        let [own, harnesses] =
            [self, &host].map(|host| (&*host.inventory.machine, &*host.inventory.installed));
        harness::check_out_of_reach(&self.inventory.registry, own, harnesses)?;
        if !helpers.is_empty() {
            harness::check_helpers(&helpers, &host.scan()?.facts)?;
        }
        Ok(host)
    }

    /// For the host of a harness that has ended.
    pub fn save_answers(&self) {
        if let Some((home, harness)) =
            self.harness_home.as_ref().zip(self.inventory.installed.harness.as_ref())
            && let Err(cause) = home.save_answers(harness)
        {
            self.tell([Notice::Line(format!("cannot save the harness's answers: {cause}"))]);
        }
    }

    pub fn registry(&self) -> &Arc<Registry> {
        &self.inventory.registry
    }

    /// The registry in use, if wardsh would not have found that by itself.
    pub fn named_registry(&self) -> Option<PathBuf> {
        let Invocation { named_registry, registry_file, .. } = &self.invocation;
        named_registry.clone().filter(|_| named_registry == registry_file)
    }

    pub fn workspace(&self) -> &Path {
        &self.inventory.machine.workspace.root
    }

    /// Looks for secret files anew. It blocks.
    pub fn scan(&self) -> Result<Arc<Snapshot>> {
        let workspace = &self.inventory.machine.workspace;
        let mut twins = locked(&self.twins);
        locked(&self.witness).settle(workspace);
        let mut scanned = self.inventory.scan(&twins)?;
        let git = GitGuard::new(scanned.git_needs, workspace)?;
        folders::save_listings(scanned.listings);
        for project in &scanned.projects {
            // A full disk must not stop the call, and the project is protected during it.
            let _ = folders::record_project(workspace, project);
        }
        let substitutes =
            self.prepare_copies(scanned.substitutes, workspace, &mut scanned.scan.protections)?;
        let facts = self.inventory.facts(scanned.scan);
        self.prepare_home(&facts)?;
        let snapshot = Arc::new(Snapshot {
            protected: Protected::new(&facts),
            facts,
            files_to_mask: scanned.files_to_mask,
            tracked_dotenv: scanned.tracked_dotenv,
            unusable_dotenv: scanned.unusable_dotenv,
            substitutes,
            projects: scanned.projects,
            ordinary_dotenv: scanned.ordinary_dotenv,
            git,
        });
        twins.retain(|path| snapshot.substitutes.contains_key(path));
        *locked(&self.latest) = Some(snapshot.clone());
        Ok(snapshot)
    }

    /// A running sandbox cannot lose a twin, so from now on each one of `snapshot` stays one.
    pub fn keep_twins(&self, snapshot: &Snapshot) {
        locked(&self.twins).extend(snapshot.twins().cloned());
    }

    /// Notes that the agent can read `committed` through git. Returns whether `file` has just that.
    pub fn note_committed(&self, file: &Path, committed: &[u8]) -> bool {
        let Ok(file) = disk::open_exactly(file, OFlags::RDONLY) else { return false };
        let Ok(contents) = disk::read_all(&file, dotenv::MAX_BYTES) else { return false };
        // git may have changed the ends of its lines.
        let without_returns =
            |text: &[u8]| Vec::from_iter(text.iter().copied().filter(|&byte| byte != b'\r'));
        without_returns(&contents) == without_returns(committed)
            && witness::record_known(&self.inventory.machine.workspace, &file, &contents).is_ok()
    }

    /// What gets no copy is covered or read-only.
    fn prepare_copies(
        &self,
        substitutes: Vec<Substitute>,
        workspace: &Workspace,
        protections: &mut Protections,
    ) -> Result<BTreeMap<PathBuf, Substitute>> {
        let mut prepared = BTreeMap::new();
        for substitute in substitutes {
            let path = substitute.path.clone();
            let cause = match copies::sync(&substitute, workspace, protections) {
                Ok(notices) => {
                    self.tell(notices);
                    prepared.insert(path, substitute);
                    continue;
                }
                Err(cause) => cause,
            };
            match substitute.kind {
                Kind::Twin { .. } => {}
                // A copy that is behind still serves, and the agent can mend it.
                _ if substitute.copy().exists()
                    && substitute.for_policy().for_tools.is_none_or(|(file, _)| file.exists()) =>
                {
                    self.tell([cannot_carry_over(&substitute, workspace, &cause)]);
                    prepared.insert(path, substitute);
                    continue;
                }
                // The real file may have a token.
                Kind::GitConfig { .. } => return Err(cannot_protect(&path, cause)),
                Kind::Login(_) => {
                    let path = path.display();
                    return Err(Failure::error(format!(
                        "cannot read the login in {path}: {cause}. Sign in again, without `wardsh launch`"
                    )));
                }
                _ => protections.read_only.push(path.clone()),
            }
            protections.substitutes.remove(&path);
        }
        Ok(prepared)
    }

    fn prepare_home(&self, facts: &HostFacts) -> Result<()> {
        let machine = &facts.machine;
        let folders = policy::private_folders(machine, &facts.installed);
        folders::private_folders(&folders)?;
        if folders.iter().any(|(path, _)| *path == machine.home) {
            cache_links::remove_stale(facts);
            let mut files = mirrors::home_files(self.registry(), facts);
            files.push(HomeFile { name: ".gitconfig".into(), text: facts.scan.shell_git_config() });
            let profile = format!(". {PROFILE}\nif [ -f ~/.profile ]; then . ~/.profile; fi\n");
            files.push(HomeFile { name: ".bash_profile".into(), text: profile.into() });
            home_files::update(&machine.workspace, &files);
        }
        Ok(())
    }

    /// The latest scan, with the agent's changes since then carried over. `None` if that scan no
    /// longer holds.
    pub fn current(&self) -> Option<Arc<Snapshot>> {
        let latest = locked(&self.latest).clone().filter(|latest| latest.is_current())?;
        self.carry_over(&latest);
        Some(latest)
    }

    /// Follows each call: carries its changes over, and undoes what it did to git that no sandbox
    /// can prevent.
    pub fn finish_call(&self) {
        let written = locked(&self.witness).settle(&self.inventory.machine.workspace);
        let Some(latest) = locked(&self.latest).clone() else { return };
        self.tell(copied_placeholders(&written, &latest));
        self.tell(latest.git.remove_redirections().into_iter().map(Notice::Line));
        if !self.inventory.machine.can_listen {
            self.tell(set_aside_new_settings(&latest));
        }
        self.carry_over(&latest);
    }

    /// One that was moved waits for the next scan.
    fn carry_over(&self, snapshot: &Snapshot) {
        let workspace = snapshot.workspace();
        for substitute in snapshot.substitutes.values().filter(|one| one.is_in_place(workspace)) {
            match copies::sync(substitute, workspace, &snapshot.facts.scan.protections) {
                Ok(notices) => self.tell(notices),
                Err(cause) => self.tell([cannot_carry_over(substitute, workspace, &cause)]),
            }
        }
    }

    pub fn tell(&self, notices: impl IntoIterator<Item = Notice>) {
        let mut untold = locked(&self.notices);
        let room = MAX_NOTICES.saturating_sub(untold.len());
        untold.extend(notices.into_iter().take(room));
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut locked(&self.notices))
    }
}

/// Outside the sandbox, such a file may come before the one that has the real secrets.
fn copied_placeholders(written: &[(OsString, Vec<u8>)], snapshot: &Snapshot) -> Option<Notice> {
    let twins =
        snapshot.twins().filter(|_| !written.is_empty()).map(|path| &snapshot.substitutes[path]);
    let hidden: Vec<_> = twins.flat_map(copies::hidden).collect();
    let has_one =
        |contents: &[u8]| !placeholders(&hidden, &String::from_utf8_lossy(contents)).is_empty();
    let (name, _) = written.iter().take(MAX_CHECKED).find(|(_, contents)| has_one(contents))?;
    Some(Notice::Line(format!(
        "{} has the placeholders that you see for secrets, and not the secrets, outside the sandbox too",
        name.display()
    )))
}

fn cannot_carry_over(
    substitute: &Substitute,
    workspace: &Workspace,
    cause: &std::io::Error,
) -> Notice {
    let name = workspace.name_of(&substitute.path);
    Notice::Line(format!(
        "the sandbox has a copy of {name}, and wardsh cannot keep the two in step: {cause}"
    ))
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
