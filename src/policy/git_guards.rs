//! Guards every file that tells the person's git what to run, for promise 7.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::commondir::Watched;
use super::git;
use super::git_includes::{self, unguardable};
use super::git_settings::Setting;
use super::guards::Survey;
use super::route::{Found, Route, is_within};
use crate::failure::Result;

/// What the survey has learnt of git so far.
#[derive(Default)]
pub struct Repositories {
    /// Each git folder, with whether its worktrees have configuration files of their own.
    seen: BTreeMap<PathBuf, bool>,
    /// The configuration files in writable folders, each with the folder below which its way is pinned.
    files: BTreeMap<PathBuf, Option<PathBuf>>,
}

impl Survey<'_> {
    /// Configuration outside the writable folders can include a file inside them.
    pub(super) fn outer_configuration(&mut self) -> Result<()> {
        for file in git_includes::shared_files(&self.workspace.home) {
            self.configuration(&file, None)?;
        }
        let above = self.workspace.writable.iter().flat_map(|top| top.ancestors().skip(1));
        for checkout in above.filter(|folder| git::is_checkout(folder)) {
            self.checkout(checkout)?;
        }
        Ok(())
    }

    /// A checkout may be moved whole, so the folder that holds it and its git folder is not pinned.
    pub(super) fn checkout(&mut self, checkout: &Path) -> Result<()> {
        let mut route = Route::from(checkout, ".git".as_ref());
        if !route.end.is_dir() {
            self.freeze(&route, Some(checkout));
            let Some(named) = git::named_path(&checkout.join(".git"), "gitdir:") else {
                return Ok(());
            };
            route = Route::of(&named);
        }
        let below = checkout.ancestors().find(|folder| route.end.starts_with(folder));
        self.repository(&route, below)
    }

    fn repository(&mut self, route: &Route, below: Option<&Path>) -> Result<()> {
        for link in route.turns.iter().filter(|turn| turn.is_symlink()) {
            self.pin(link, below);
        }
        if route.found == Found::Closed && git::is_ours(&route.end) {
            return Err(unguardable(&route.end, "permission denied"));
        }
        if !route.exists() || self.repositories.seen.contains_key(&route.end) {
            return Ok(());
        }
        for folder in git::with_submodules(&route.end) {
            if self.repositories.seen.insert(folder.clone(), false).is_none() {
                self.git_folder(&folder, below)?;
            }
        }
        Ok(())
    }

    fn git_folder(&mut self, folder: &Path, below: Option<&Path>) -> Result<()> {
        if git::is_of_linked_worktree(folder) {
            return self.redirected(folder, below);
        }
        let hooks = folder.join("hooks");
        let config = folder.join("config");
        if self.workspace.is_writable(folder) && !self.guards.hides(folder) {
            match Watched::new(folder, &self.workspace.state) {
                Ok(Some(watched)) => self.guards.git_folders.push(watched),
                Ok(None) => return self.redirected(folder, below),
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()), // gone meanwhile
                Err(cause) => return Err(unguardable(folder, cause)),
            }
            // What is not there cannot be frozen, and `git init` would have made both.
            let _ = fs::create_dir(&hooks);
            let _ = fs::File::create_new(&config);
        }
        self.freeze(&Route::of(&hooks), below);
        let settings = self.configuration(&config, below)?;
        let per_worktree =
            settings.iter().any(|setting| setting.is("extensions", "worktreeconfig"));
        self.repositories.seen.insert(folder.to_owned(), per_worktree);
        if per_worktree {
            self.configuration(&folder.join("config.worktree"), below)?;
        }
        for worktree in git::linked_worktrees(folder) {
            self.worktree(&worktree, per_worktree, below)?;
        }
        Ok(())
    }

    /// A git folder whose `commondir` names the folder that has the configuration and the hooks.
    fn redirected(&mut self, folder: &Path, below: Option<&Path>) -> Result<()> {
        let mut per_worktree = false;
        if let Some(common) = git::named_path(&folder.join("commondir"), "") {
            let common = Route::of(&common);
            let below =
                below.and_then(|below| below.ancestors().find(|up| common.end.starts_with(up)));
            self.repository(&common, below)?;
            per_worktree = self.repositories.seen.get(&common.end) == Some(&true);
        }
        self.worktree(folder, per_worktree, below)
    }

    fn worktree(&mut self, folder: &Path, per_worktree: bool, below: Option<&Path>) -> Result<()> {
        for name in ["gitdir", "commondir"] {
            self.freeze(&Route::from(folder, name.as_ref()), below);
        }
        if per_worktree {
            self.configuration(&folder.join("config.worktree"), below)?;
        }
        Ok(())
    }

    /// Notes `file` and all that it includes, and returns its own settings.
    fn configuration(&mut self, file: &Path, below: Option<&Path>) -> Result<Vec<Setting>> {
        let route = Route::of(file);
        let settings = git_includes::settings_at(&route)?;
        self.note(&route, below)?;
        for included in git_includes::follow(file, &settings, self.workspace)? {
            // Moving the checkout would point an include somewhere else, so its whole way is pinned.
            self.note(&included, None)?;
        }
        Ok(settings)
    }

    fn note(&mut self, route: &Route, below: Option<&Path>) -> Result<()> {
        for turn in route.turns.iter().filter(|turn| self.workspace.is_movable(turn)) {
            if turn.symlink_metadata().is_err() {
                let cause =
                    format_args!("it is included by way of {}, which is missing", turn.display());
                return Err(unguardable(&route.end, cause));
            }
            self.pin(turn, below);
        }
        if self.workspace.is_writable(&route.end) && route.found != Found::Closed {
            let known = self.repositories.files.entry(route.end.clone());
            let known = known.or_insert(below.map(Path::to_owned));
            known.take_if(|_| below.is_none());
        }
        Ok(())
    }

    /// Freezes the files that were noted, and returns them. It comes after the other guards, since
    /// the agent can write an include too, and must not have wardsh make a file where it cannot.
    pub(super) fn freeze_configuration(&mut self) -> Result<Vec<PathBuf>> {
        let mut frozen = Vec::new();
        for (file, below) in std::mem::take(&mut self.repositories.files) {
            if self.guards.hides(&file) || is_within(&file, &self.guards.frozen) {
                continue;
            }
            let below = below.as_deref();
            let existing = |level| Some((level, Path::symlink_metadata(level).ok()?.file_type()));
            let Some((nearest, kind)) = file.ancestors().find_map(existing) else { continue };
            let is_missing = nearest != file && kind.is_dir();
            if is_missing || nearest == file && kind.is_file() {
                if self.reserve(&file, nearest)? {
                    self.freeze(&Route::of(&file), below);
                    frozen.push(file);
                    continue;
                }
            } else if nearest == file && !kind.is_dir() && !kind.is_symlink() {
                // A named pipe can be written to on a read-only mount.
                self.hide(&file, false);
            }
            // While this is in the way, no file can be made there.
            self.pin(nearest, below);
        }
        Ok(frozen)
    }

    /// Returns false if there is no such file, and the agent could not make one either.
    fn reserve(&mut self, file: &Path, nearest: &Path) -> Result<bool> {
        let mut tops = self.workspace.writable.iter();
        let Some(top) = tops.find(|top| file.starts_with(top) && *top != file) else {
            return Ok(true); // a writable path itself, which exists
        };
        match self.guards.reservations.hold(file, top) {
            Ok(()) => Ok(true),
            Err(cause) => match cause.kind() {
                ErrorKind::ReadOnlyFilesystem => Ok(false),
                ErrorKind::PermissionDenied if !git::is_ours(nearest) => Ok(nearest == file),
                _ => Err(unguardable(file, cause)),
            },
        }
    }
}
