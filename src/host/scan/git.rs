//! Protects every file that tells the person's git what to run, for promise 7.
//!
//! A checkout may be moved as a whole. So where a function takes `movable`, that is the folder
//! which holds a checkout and its git folder, and only the folders below it are kept in place.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::findings::Findings;
use crate::failure::Result;
use crate::host::disk;
use crate::host::git::commondir::Watched;
use crate::host::git::includes::{self, cannot_protect};
use crate::host::git::repository;
use crate::host::git::settings::Setting;
use crate::policy::{Found, ResolvedPath, is_within};

/// What must be on the disk for the protections to hold.
#[derive(Default)]
pub struct GitNeeds {
    pub watched: Vec<Watched>,
    /// Missing folders of hooks, which `git init` would have made.
    pub hooks_folders: Vec<PathBuf>,
    /// The read-only files of configuration. Those that are missing have to be reserved.
    pub config_files: Vec<PathBuf>,
}

pub struct GitScan<'a, 'f> {
    findings: &'f mut Findings<'a>,
    home: &'f Path,
    needs: GitNeeds,
    /// Each git folder, with whether its worktrees have configuration files of their own.
    seen: BTreeMap<PathBuf, bool>,
    /// The configuration files in writable folders, each with its `movable`.
    files: BTreeMap<PathBuf, Option<PathBuf>>,
}

impl<'a, 'f> GitScan<'a, 'f> {
    /// It comes after the other protections, since the agent can write an include too, and must not
    /// have wardsh make a file where the agent cannot.
    pub fn run(
        findings: &'f mut Findings<'a>,
        checkouts: &[PathBuf],
        home: &'f Path,
    ) -> Result<GitNeeds> {
        let writable = &findings.workspace.writable;
        let mut scan = Self {
            findings,
            home,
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
        for checkout in above.filter(|folder| repository::is_checkout(folder)) {
            scan.checkout(checkout)?;
        }
        for (file, movable) in std::mem::take(&mut scan.files) {
            scan.protect_configuration(file, movable.as_deref());
        }
        Ok(scan.needs)
    }

    fn checkout(&mut self, checkout: &Path) -> Result<()> {
        let dot_git = checkout.join(".git");
        let mut git_folder = disk::resolve(&dot_git);
        if !git_folder.target.is_dir() {
            self.findings.make_read_only(&git_folder, Some(checkout));
            let Some(named) = repository::named_path(&dot_git, "gitdir:") else { return Ok(()) };
            git_folder = disk::resolve(&named);
        }
        let movable = checkout.ancestors().find(|folder| git_folder.target.starts_with(folder));
        self.repository(&git_folder, movable)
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
        let hooks = folder.join("hooks");
        let workspace = self.findings.workspace;
        if workspace.is_writable(folder) && !self.findings.protections.covers(folder) {
            match Watched::open(folder, &workspace.state) {
                Ok(Some(watched)) => self.needs.watched.push(watched),
                Ok(None) => return self.redirected(folder, movable),
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()), // gone meanwhile
                Err(cause) => return Err(cannot_protect(folder, cause)),
            }
            if hooks.symlink_metadata().is_err() && agent_can_write_in(folder) {
                self.findings.add_read_only(&hooks, movable);
                self.needs.hooks_folders.push(hooks.clone());
            }
        }
        self.findings.make_read_only(&disk::resolve(&hooks), movable);
        let settings = self.configuration(&folder.join("config"), movable)?;
        let per_worktree =
            settings.iter().any(|setting| setting.is("extensions", "worktreeconfig"));
        self.seen.insert(folder.to_owned(), per_worktree);
        if per_worktree {
            self.configuration(&folder.join("config.worktree"), movable)?;
        }
        for worktree in repository::linked_worktrees(folder) {
            self.worktree(&worktree, per_worktree, movable)?;
        }
        Ok(())
    }

    /// A git folder whose `commondir` names the folder that has the configuration and the hooks.
    fn redirected(&mut self, folder: &Path, movable: Option<&Path>) -> Result<()> {
        let mut per_worktree = false;
        if let Some(common) = repository::named_path(&folder.join("commondir"), "") {
            let common = disk::resolve(&common);
            let holds_both = movable
                .and_then(|movable| movable.ancestors().find(|up| common.target.starts_with(up)));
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
        for name in ["gitdir", "commondir"] {
            self.findings.make_read_only(&disk::resolve(&folder.join(name)), movable);
        }
        if per_worktree {
            self.configuration(&folder.join("config.worktree"), movable)?;
        }
        Ok(())
    }

    /// Notes `file` and all that it includes, and returns its own settings.
    fn configuration(&mut self, file: &Path, movable: Option<&Path>) -> Result<Vec<Setting>> {
        let path = disk::resolve(file);
        let settings = includes::settings_at(&path)?;
        self.note(&path, movable)?;
        for included in includes::follow(file, &settings, self.home)? {
            // Moving the checkout would point an include somewhere else, so all of its path stays.
            self.note(&included, None)?;
        }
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
        }
        Ok(())
    }

    fn protect_configuration(&mut self, file: PathBuf, movable: Option<&Path>) {
        let protections = &self.findings.protections;
        if protections.covers(&file) || is_within(&file, &protections.read_only) {
            return;
        }
        let existing = |level| Some((level, Path::symlink_metadata(level).ok()?.file_type()));
        let Some((nearest, kind)) = file.ancestors().find_map(existing) else { return };
        let exists = nearest == file;
        if exists && kind.is_file() || !exists && kind.is_dir() && agent_can_write_in(nearest) {
            self.findings.add_read_only(&file, movable);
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

/// The agent can open a folder of its own that was closed with `chmod`.
fn agent_can_write_in(folder: &Path) -> bool {
    match access(folder, Access::WRITE_OK) {
        Err(Errno::ROFS) => false,
        Err(Errno::ACCESS) => disk::is_ours(folder),
        _ => true,
    }
}
