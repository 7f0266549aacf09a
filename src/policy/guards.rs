//! What inside the visible folders is hidden, frozen or pinned, for promises 4 and 7.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::commondir::Watched;
use super::git_guards::Repositories;
use super::reservation::Reservations;
use super::route::{Found, Route, is_within, outermost};
use super::scan::{self, Kind};
use super::secret_paths::SecretPaths;
use super::sensitive;
use super::view::View;
use super::workspace::Workspace;
use crate::failure::Result;
use crate::redact::Hint;

#[derive(Default)]
pub struct Guards {
    /// Unreadable, each with whether it is a folder.
    pub hidden: BTreeMap<PathBuf, bool>,
    /// Readable, but not to be changed.
    pub frozen: Vec<PathBuf>,
    /// Not to be moved or replaced: the way to a hidden or frozen path.
    pub pinned: BTreeSet<PathBuf>,
    /// The hidden files that a link with a dotenv file's name stands for.
    pub dotenv_behind_links: Vec<PathBuf>,
    /// Readable, but their secrets are masked.
    pub sensitive: Vec<(PathBuf, Hint)>,
    pub git_folders: Vec<Watched>,
    pub reservations: Reservations,
    /// Each frozen or hidden path, with the file that was there.
    identities: Vec<(PathBuf, Option<(u64, u64)>)>,
}

pub(super) struct Survey<'a> {
    pub workspace: &'a Workspace,
    view: &'a View,
    secrets: &'a SecretPaths,
    pub guards: Guards,
    pub repositories: Repositories,
}

impl Guards {
    /// `own` are the ways to the registry and to wardsh's programs.
    pub fn find(
        workspace: &Workspace,
        view: &View,
        secrets: &SecretPaths,
        own: &[Route],
    ) -> Result<Self> {
        let mut survey = Survey {
            workspace,
            view,
            secrets,
            guards: Self::default(),
            repositories: Repositories::default(),
        };
        for route in &secrets.routes {
            survey.follow(route, None);
        }
        survey.wildcards()?;
        for root in view.searched.iter().filter(|root| root.is_dir()) {
            for (path, kind) in scan::scan(root, secrets, &workspace.state)? {
                survey.entry(&path, kind, root)?;
            }
        }
        survey.outer_configuration()?;
        for route in own {
            survey.freeze(route, None);
        }
        let configuration = survey.freeze_configuration()?;
        survey.other_names(&configuration)?;

        let mut guards = survey.guards;
        let mut covered: Vec<_> = guards.hidden.keys().cloned().collect();
        outermost(&mut covered);
        guards.hidden.retain(|path, _| covered.binary_search(path).is_ok());
        let is_open =
            |path: &PathBuf| !path.ancestors().any(|level| guards.hidden.contains_key(level));
        guards.frozen.retain(is_open);
        guards.pinned.retain(is_open);
        guards.sensitive.retain(|(path, _)| is_open(path));
        outermost(&mut guards.frozen);
        let guarded = guards.frozen.iter().chain(guards.hidden.keys());
        guards.identities = guarded.map(|path| (path.clone(), identity(path))).collect();
        Ok(guards)
    }

    /// Whether a guarded file is no longer at its path, as when its checkout has been moved.
    pub fn are_stale(&self) -> bool {
        self.identities.iter().any(|(path, then)| identity(path) != *then)
    }

    pub fn hides(&self, path: &Path) -> bool {
        path.ancestors().any(|level| self.hidden.contains_key(level))
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata().ok().map(|file| (file.dev(), file.ino()))
}

impl Survey<'_> {
    fn entry(&mut self, path: &Path, kind: Kind, root: &Path) -> Result<()> {
        let is_secret = |is_folder| self.secrets.covers(path, is_folder, root);
        match kind {
            _ if path.ends_with(".git")
                && self.workspace.is_writable(path)
                && kind != Kind::Closed =>
            {
                self.checkout(path.parent().unwrap_or(path))?
            }
            Kind::Closed => self.hide(path, true),
            Kind::Socket if crate::sandbox::guards_sockets() => {}
            Kind::Socket => self.hide(path, false),
            Kind::Link if is_secret(path.is_dir()) => self.follow(&Route::of(path), Some(path)),
            Kind::File | Kind::Folder if is_secret(kind == Kind::Folder) => {
                self.hide(path, kind == Kind::Folder)
            }
            Kind::File | Kind::Link | Kind::Sensitive => self.sensitive(path, kind, root),
            Kind::Folder => {}
        }
        Ok(())
    }

    fn sensitive(&mut self, path: &Path, kind: Kind, root: &Path) {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return };
        let Some(hint) = sensitive::Folder::new(folder, root).hint(name.as_bytes()) else { return };
        let file = if kind == Kind::Link { Route::of(path).end } else { path.to_owned() };
        if self.view.shows(&file) && !self.secrets.is_declared_open(path, root) {
            self.guards.sensitive.push((file, hint));
        }
    }

    /// Patterns with a wildcard, in the folders that are not searched: `/etc/ssh/ssh_host_*_key`.
    fn wildcards(&mut self) -> Result<()> {
        for (base, rest) in self.secrets.wildcards() {
            let Some(base) =
                base.filter(|base| self.view.shows(base) && !is_within(base, &self.view.searched))
            else {
                continue;
            };
            let pattern = format!("{}/{rest}", glob::Pattern::escape(&base.to_string_lossy()));
            for path in glob::glob(&pattern).into_iter().flatten().flatten() {
                self.entry(
                    &path,
                    if path.is_symlink() {
                        Kind::Link
                    } else if path.is_dir() {
                        Kind::Folder
                    } else {
                        Kind::File
                    },
                    base,
                )?;
            }
        }
        Ok(())
    }

    /// Hides the end of `route`, if it is secret itself or is what a secret link stands for.
    fn follow(&mut self, route: &Route, secret_link: Option<&Path>) {
        let end = &route.end;
        match route.found {
            Found::No => return,
            // Its owner could open it again from inside.
            Found::Closed if self.workspace.is_movable(end) => self.hide(end, true),
            Found::Closed => return,
            // The agent can make such a link too, and must not hide /usr or the workspace with it.
            Found::Yes if secret_link.is_some() => {
                let is_ours =
                    is_within(end, &self.view.searched) && !self.workspace.root.starts_with(end);
                let is_setting = end.starts_with("/etc") && end.is_file();
                if self.secrets.excepts(end) || !(is_ours || is_setting) {
                    return;
                }
                if secret_link.is_some_and(sensitive::is_dotenv) {
                    self.guards.dotenv_behind_links.push(end.clone());
                }
                self.hide(end, end.is_dir());
            }
            Found::Yes if self.view.shows(end) => {
                let is_folder = end.is_dir();
                // Otherwise it is the base of a pattern.
                if self.secrets.covers(end, is_folder, end) {
                    self.hide(end, is_folder);
                }
            }
            // Out of sight.
            Found::Yes => {}
        }
        route.turns.iter().for_each(|turn| self.pin(turn, None));
    }

    pub fn hide(&mut self, path: &Path, is_folder: bool) {
        self.guards.hidden.insert(path.to_owned(), is_folder);
        // Moved, a secret might match no pattern, or slip past another call's search.
        path.parent().into_iter().for_each(|parent| self.pin(parent, None));
    }

    pub fn freeze(&mut self, route: &Route, below: Option<&Path>) {
        route.turns.iter().for_each(|turn| self.pin(turn, below));
        // A link of the agent's must not freeze the checkout that it is in.
        let is_around = below.is_some_and(|checkout| checkout.starts_with(&route.end));
        if route.exists() && self.workspace.is_writable(&route.end) && !is_around {
            self.guards.frozen.push(route.end.clone());
            route.end.parent().into_iter().for_each(|parent| self.pin(parent, below));
        }
    }

    /// Pins `path` and the folders above it, up to but not including `below`.
    pub fn pin(&mut self, path: &Path, below: Option<&Path>) {
        let levels = path
            .ancestors()
            .take_while(|level| self.workspace.is_movable(level) && Some(*level) != below);
        self.guards.pinned.extend(levels.map(Path::to_owned));
    }

    /// A hard link is the same file under a name that no pattern knows, and that no include has.
    fn other_names(&mut self, configuration: &[PathBuf]) -> Result<()> {
        let linked = |path: &PathBuf| {
            path.metadata()
                .ok()
                .filter(|file| file.is_file() && file.nlink() > 1)
                .map(|file| (file.dev(), file.ino()))
        };
        let is_secret = |route: &&Route| {
            route.exists()
                && !self.view.shows(&route.end)
                && self.secrets.covers(&route.end, false, &route.end)
        };
        let named = self.secrets.routes.iter().filter(is_secret).map(|route| &route.end);
        let secret: Vec<_> = self.guards.hidden.keys().chain(named).filter_map(linked).collect();
        let frozen: Vec<_> = configuration.iter().filter_map(linked).collect();
        let inodes: Vec<u64> = secret.iter().chain(&frozen).map(|(_, inode)| *inode).collect();
        for root in self.view.searched.iter().filter(|root| !inodes.is_empty() && root.is_dir()) {
            for name in scan::names_of(&inodes, root)? {
                match linked(&name) {
                    Some(file) if secret.contains(&file) => self.hide(&name, false),
                    Some(file) if frozen.contains(&file) => self.freeze(&Route::of(&name), None),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
