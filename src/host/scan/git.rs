//! Protects every file that tells the person's git what to run, for promise 7.
//!
//! A checkout may be moved as a whole. So where a function takes `movable`, that is the folder
//! which holds a checkout and its git folder, and only the folders below it are kept in place.
//!
//! Nothing is kept in place in a repository that the agent made, which it may move and delete.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::findings::Findings;
use super::hooks;
use crate::failure::Result;
use crate::host::git::commondir::Watched;
use crate::host::git::includes::{self, cannot_protect};
use crate::host::git::repository;
use crate::host::git::settings::{self, MAX_BYTES, Setting};
use crate::host::git::without_tokens::without_tokens;
use crate::host::substitute::{Kind, Substitute};
use crate::host::{disk, evidence};
use crate::policy::{Found, ResolvedPath, View, is_within};

/// What must be on the disk for the protections to hold.
#[derive(Default)]
pub struct GitNeeds {
    pub watched: Vec<Watched>,
    /// Missing folders of hooks, which are made empty.
    pub hooks_folders: Vec<PathBuf>,
    /// The read-only files of configuration. Those that are missing have to be reserved.
    pub config_files: Vec<PathBuf>,
}

pub struct GitScan<'a, 'f> {
    findings: &'f mut Findings<'a>,
    home: &'f Path,
    view: &'f View,
    needs: GitNeeds,
    /// Each git folder, with whether its worktrees have configuration files of their own.
    seen: BTreeMap<PathBuf, bool>,
    /// The configuration files in writable folders, each with its `movable`.
    files: BTreeMap<PathBuf, Option<PathBuf>>,
    /// Those of them that are a repository's own.
    repository_files: BTreeSet<PathBuf>,
    /// For each configuration file, the `core.hooksPath` settings in it and its includes.
    hooks_paths: BTreeMap<PathBuf, Vec<Setting>>,
}

impl<'a, 'f> GitScan<'a, 'f> {
    /// It comes after the other protections, since the agent can write an include too, and must not
    /// have wardsh make a file where the agent cannot.
    pub fn run(
        findings: &'f mut Findings<'a>,
        checkouts: &[PathBuf],
        home: &'f Path,
        view: &'f View,
    ) -> Result<GitNeeds> {
        let writable = &findings.workspace.writable;
        let mut scan = Self {
            findings,
            home,
            view,
            repository_files: BTreeSet::new(),
            hooks_paths: BTreeMap::new(),
            needs: GitNeeds::default(),
            seen: BTreeMap::new(),
            files: BTreeMap::new(),
        };
        for checkout in checkouts {
            scan.checkout(checkout)?;
        }
        // Configuration outside the writable folders can include a file inside them.
        for file in includes::shared_files(home) {
            scan.configuration(&file, None)?;
        }
        let above = writable.iter().flat_map(|top| top.ancestors().skip(1));
        let above: Vec<_> = above.filter(|folder| repository::is_checkout(folder)).collect();
        for checkout in &above {
            scan.checkout(checkout)?;
        }
        for (file, movable) in std::mem::take(&mut scan.files) {
            scan.protect_configuration(file, movable.as_deref());
        }
        let named = scan.named_hooks(checkouts.iter().map(PathBuf::as_path).chain(above));
        scan.needs.hooks_folders.extend(hooks::protect(scan.findings, &named));
        Ok(scan.needs)
    }

    /// Each folder that a `core.hooksPath` names, with the checkouts that it holds for.
    fn named_hooks<'c>(
        &self,
        checkouts: impl Iterator<Item = &'c Path>,
    ) -> BTreeMap<PathBuf, Vec<PathBuf>> {
        let mut named: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for checkout in checkouts {
            let own = disk::resolve(&repository::git_folder(checkout)).target;
            if !self.seen.contains_key(&own) || self.is_agents(&own) {
                continue;
            }
            let common = repository::common_folder(checkout);
            let mut files = includes::shared_files(self.home);
            files.extend([common.join("config"), own.join("config.worktree")]);
            let settings = files.iter().filter_map(|file| self.hooks_paths.get(file)).flatten();
            let folders: BTreeSet<_> = settings
                .filter_map(|setting| setting.path(&checkout.join(".git"), self.home))
                .collect();
            for folder in folders {
                named.entry(folder).or_default().push(checkout.to_owned());
            }
        }
        named
    }

    /// With a token in it, it is the person's, whoever made it.
    fn is_agents(&self, git_folder: &Path) -> bool {
        evidence::agent_made(self.findings.workspace, git_folder)
            && !differs_from_its_copy(&git_folder.join("config"))
    }

    fn checkout(&mut self, checkout: &Path) -> Result<()> {
        let dot_git = checkout.join(".git");
        let mut git_folder = disk::resolve(&dot_git);
        if !git_folder.target.is_dir() {
            let Some(named) = repository::named_path(&dot_git, "gitdir:") else { return Ok(()) };
            let pointer = std::mem::replace(&mut git_folder, disk::resolve(&named));
            if git_folder.found != Found::No && !self.is_agents(&git_folder.target) {
                self.findings.make_read_only(&pointer, holding_both(checkout, &git_folder.target));
            }
        }
        self.repository(&git_folder, holding_both(checkout, &git_folder.target))
    }

    fn repository(&mut self, git_folder: &ResolvedPath, movable: Option<&Path>) -> Result<()> {
        for symlink in git_folder.symlinks_crossed.iter().filter(|level| level.is_symlink()) {
            self.findings.forbid_rename(symlink, movable);
        }
        if git_folder.found == Found::Forbidden && disk::is_ours(&git_folder.target) {
            return Err(cannot_protect(&git_folder.target, "permission denied"));
        }
        if !git_folder.exists() || self.seen.contains_key(&git_folder.target) {
            return Ok(());
        }
        for folder in repository::with_submodules(&git_folder.target) {
            if self.seen.insert(folder.clone(), false).is_none() {
                self.git_folder(&folder, movable)?;
            }
        }
        Ok(())
    }

    fn git_folder(&mut self, folder: &Path, movable: Option<&Path>) -> Result<()> {
        if repository::is_of_linked_worktree(folder) {
            return self.redirected(folder, movable);
        }
        let workspace = self.findings.workspace;
        if self.is_agents(folder) {
            self.needs.watched.extend(Watched::open(folder, &workspace.state).ok().flatten());
            self.agents_repository(folder);
            return Ok(());
        }
        let is_open = workspace.is_writable(folder) && !self.findings.protections.covers(folder);
        if is_open {
            match Watched::open(folder, &workspace.state) {
                Ok(Some(watched)) => self.needs.watched.push(watched),
                Ok(None) => return self.redirected(folder, movable),
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()), // gone meanwhile
                Err(cause) => return Err(cannot_protect(folder, cause)),
            }
        }
        let hooks = folder.join("hooks");
        if is_open && hooks.symlink_metadata().is_err() && agent_can_write_in(folder) {
            self.findings.add_read_only(&hooks, movable);
            self.findings.substitutes.push(Substitute::new(
                workspace,
                &hooks,
                Some(folder),
                Kind::Hooks { checkout: None },
            ));
            self.needs.hooks_folders.push(hooks);
        } else {
            hooks::protect_own(self.findings, folder, movable);
        }
        let config = folder.join("config");
        self.repository_files.insert(config.clone());
        let settings = self.configuration(&config, movable)?;
        let per_worktree =
            settings.iter().any(|setting| setting.is("extensions", "worktreeconfig"));
        self.seen.insert(folder.to_owned(), per_worktree);
        if per_worktree {
            self.repository_files.insert(folder.join("config.worktree"));
            self.configuration(&folder.join("config.worktree"), movable)?;
        }
        for worktree in repository::linked_worktrees(folder) {
            self.worktree(&worktree, per_worktree, movable)?;
        }
        Ok(())
    }

    fn agents_repository(&mut self, folder: &Path) {
        let (config, hooks) = (folder.join("config"), folder.join("hooks"));
        let mut found = Vec::new();
        if !config.is_symlink() && settings::read(&config).is_ok() {
            found.push((config, Kind::GitConfig { is_repositorys: true }));
        }
        if !hooks.is_symlink() && hooks.is_dir() {
            found.push((hooks, Kind::Hooks { checkout: None }));
        }
        for (path, kind) in found {
            let mut substitute =
                Substitute::new(self.findings.workspace, &path, Some(folder), kind);
            substitute.agents_repository = Some(folder.to_owned());
            self.findings.substitutes.push(substitute);
            self.findings.protections.read_only.push(path);
        }
    }

    /// A git folder whose `commondir` names the folder that has the configuration and the hooks.
    fn redirected(&mut self, folder: &Path, movable: Option<&Path>) -> Result<()> {
        let mut per_worktree = false;
        if let Some(common) = repository::named_path(&folder.join("commondir"), "") {
            let common = disk::resolve(&common);
            let holds_both = movable.and_then(|movable| holding_both(movable, &common.target));
            self.repository(&common, holds_both)?;
            per_worktree = self.seen.get(&common.target) == Some(&true);
        }
        self.worktree(folder, per_worktree, movable)
    }

    fn worktree(
        &mut self,
        folder: &Path,
        per_worktree: bool,
        movable: Option<&Path>,
    ) -> Result<()> {
        if self.is_agents(folder) {
            return Ok(());
        }
        // git in the sandbox would take it for gone, and prune it.
        if let Some(pointer) = repository::pointer_to(folder).filter(|file| !self.view.shows(file))
        {
            self.findings.unseen_worktrees.push(pointer);
            for name in ["HEAD", "index"] {
                self.findings.make_read_only(&disk::resolve(&folder.join(name)), movable);
            }
        }
        for name in ["gitdir", "commondir"] {
            self.findings.make_read_only(&disk::resolve(&folder.join(name)), movable);
        }
        if per_worktree {
            self.repository_files.insert(folder.join("config.worktree"));
            self.configuration(&folder.join("config.worktree"), movable)?;
        }
        Ok(())
    }

    /// Notes `file` and all that it includes, and returns its own settings.
    fn configuration(&mut self, file: &Path, movable: Option<&Path>) -> Result<Vec<Setting>> {
        let path = disk::resolve(file);
        let settings = includes::settings_at(&path)?;
        self.note(&path, movable)?;
        let mut all = settings.clone();
        for included in includes::follow(file, &settings, self.home)? {
            all.extend(includes::settings_at(&included)?);
            // Moving the checkout would point an include somewhere else, so all of its path stays.
            self.note(&included, None)?;
        }
        all.retain(|setting| setting.is("core", "hookspath"));
        self.hooks_paths.insert(file.to_owned(), all);
        Ok(settings)
    }

    fn note(&mut self, file: &ResolvedPath, movable: Option<&Path>) -> Result<()> {
        let workspace = self.findings.workspace;
        for level in file.symlinks_crossed.iter().filter(|level| workspace.is_movable(level)) {
            if level.symlink_metadata().is_err() {
                let cause =
                    format_args!("it is included by way of {}, which is missing", level.display());
                return Err(cannot_protect(&file.target, cause));
            }
            self.findings.forbid_rename(level, movable);
        }
        if workspace.is_writable(&file.target) && file.found != Found::Forbidden {
            let known =
                self.files.entry(file.target.clone()).or_insert(movable.map(Path::to_owned));
            if movable.is_none() {
                *known = None;
            }
        } else if self.view.shows(&file.target) && differs_from_its_copy(&file.target) {
            let kind = Kind::GitConfig { is_repositorys: false };
            self.findings.substitutes.push(Substitute::new(workspace, &file.target, None, kind));
        }
        Ok(())
    }

    fn protect_configuration(&mut self, file: PathBuf, movable: Option<&Path>) {
        let protections = &self.findings.protections;
        let is_read_only = is_within(&file, &protections.read_only);
        if protections.covers(&file) {
            return;
        }
        let existing = |level| Some((level, Path::symlink_metadata(level).ok()?.file_type()));
        let Some((nearest, kind)) = file.ancestors().find_map(existing) else { return };
        let exists = nearest == file;
        if exists && kind.is_file()
            || !exists && kind.is_dir() && !is_read_only && agent_can_write_in(nearest)
        {
            self.findings.add_read_only(&file, movable);
            if !exists || disk::open_regular(&file).is_ok() {
                let is_repositorys = self.repository_files.contains(&file);
                let anchor = file.parent().filter(|_| is_repositorys);
                self.findings.substitutes.push(Substitute::new(
                    self.findings.workspace,
                    &file,
                    anchor,
                    Kind::GitConfig { is_repositorys },
                ));
            }
            self.needs.config_files.push(file);
            return;
        }
        if exists && !kind.is_dir() && !kind.is_symlink() {
            // A named pipe can be written to even where it is read-only.
            self.findings.cover(&file, false);
        }
        // While this is in the way, no file can be made there.
        self.findings.forbid_rename(nearest, movable);
    }
}

fn holding_both<'p>(one: &'p Path, other: &Path) -> Option<&'p Path> {
    one.ancestors().find(|folder| other.starts_with(folder))
}

/// Whether it has a token, or turns signing on.
fn differs_from_its_copy(file: &Path) -> bool {
    disk::read_exactly(file, MAX_BYTES)
        .is_ok_and(|text| without_tokens(&text).is_ok_and(|shown| shown != text))
}

/// The agent can open a folder of its own that was closed with `chmod`.
fn agent_can_write_in(folder: &Path) -> bool {
    match access(folder, Access::WRITE_OK) {
        Err(Errno::ROFS) => false,
        Err(Errno::ACCESS) => disk::is_ours(folder),
        _ => true,
    }
}
