//! What inside the visible folders is hidden, frozen or pinned, for promises 4 and 7.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::git;
use super::route::{Found, Route, is_within, outermost};
use super::scan::{self, Kind};
use super::secret_paths::SecretPaths;
use super::view::View;
use super::workspace::Workspace;
use crate::failure::Result;

#[derive(Default)]
pub struct Guards {
    /// Unreadable, each with whether it is a folder.
    pub hidden: BTreeMap<PathBuf, bool>,
    /// Readable, but not to be changed.
    pub frozen: Vec<PathBuf>,
    /// Not to be moved or replaced: the way to a hidden or frozen path.
    pub pinned: BTreeSet<PathBuf>,
    /// The hidden files that a link with a secret's name stands for.
    pub behind_links: Vec<PathBuf>,
    pub git_folders: Vec<PathBuf>,
}

struct Survey<'a> {
    workspace: &'a Workspace,
    view: &'a View,
    secrets: &'a SecretPaths,
    guards: Guards,
}

impl Guards {
    /// `own` are the ways to the registry and to wardsh's programs.
    pub fn find(
        workspace: &Workspace,
        view: &View,
        secrets: &SecretPaths,
        own: &[Route],
    ) -> Result<Self> {
        let mut survey = Survey { workspace, view, secrets, guards: Self::default() };
        for route in &secrets.routes {
            survey.follow(route, false);
        }
        survey.wildcards();
        for root in view.searched.iter().filter(|root| root.is_dir()) {
            for (path, kind) in scan::scan(root, secrets, &workspace.state)? {
                survey.entry(&path, kind, root);
            }
        }
        if let Some(repository) = workspace
            .repository
            .as_ref()
            .filter(|repository| !repository.starts_with(&workspace.root))
        {
            survey.repository(repository);
        }
        for route in own {
            survey.freeze(route, None);
        }
        survey.other_names()?;

        let mut guards = survey.guards;
        let mut covered: Vec<_> = guards.hidden.keys().cloned().collect();
        outermost(&mut covered);
        guards.hidden.retain(|path, _| covered.binary_search(path).is_ok());
        let is_open =
            |path: &PathBuf| !path.ancestors().any(|level| guards.hidden.contains_key(level));
        guards.frozen.retain(is_open);
        guards.pinned.retain(is_open);
        outermost(&mut guards.frozen);
        Ok(guards)
    }

    pub fn hides(&self, path: &Path) -> bool {
        path.ancestors().any(|level| self.hidden.contains_key(level))
    }
}

impl Survey<'_> {
    fn entry(&mut self, path: &Path, kind: Kind, root: &Path) {
        let is_secret = |is_folder| self.secrets.covers(path, is_folder, root);
        match kind {
            _ if path.ends_with(".git")
                && self.workspace.is_writable(path)
                && kind != Kind::Closed =>
            {
                self.checkout(path)
            }
            Kind::Closed => self.hide(path, true),
            Kind::Socket if crate::sandbox::guards_sockets() => {}
            Kind::Socket => self.hide(path, false),
            Kind::Link if is_secret(path.is_dir()) => self.follow(&Route::of(path), true),
            Kind::Link => {}
            Kind::File | Kind::Folder if is_secret(kind == Kind::Folder) => {
                self.hide(path, kind == Kind::Folder)
            }
            Kind::File | Kind::Folder => {}
        }
    }

    /// Patterns with a wildcard, in the folders that are not searched: `/etc/ssh/ssh_host_*_key`.
    fn wildcards(&mut self) {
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
                );
            }
        }
    }

    /// Hides the end of `route`, if it is secret itself or is what a secret link stands for.
    fn follow(&mut self, route: &Route, from_secret_link: bool) {
        let end = &route.end;
        match route.found {
            Found::No => return,
            // Its owner could open it again from inside.
            Found::Closed if self.workspace.is_movable(end) => self.hide(end, true),
            Found::Closed => return,
            // The agent can make such a link too, and must not hide /usr or the workspace with it.
            Found::Yes if from_secret_link => {
                let is_ours =
                    is_within(end, &self.view.searched) && !self.workspace.root.starts_with(end);
                let is_setting = end.starts_with("/etc") && end.is_file();
                if self.secrets.excepts(end) || !(is_ours || is_setting) {
                    return;
                }
                self.guards.behind_links.push(end.clone());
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

    fn hide(&mut self, path: &Path, is_folder: bool) {
        self.guards.hidden.insert(path.to_owned(), is_folder);
        // Moved, a secret might match no pattern, or slip past another call's search.
        path.parent().into_iter().for_each(|parent| self.pin(parent, None));
    }

    fn freeze(&mut self, route: &Route, below: Option<&Path>) {
        route.turns.iter().for_each(|turn| self.pin(turn, below));
        // A link of the agent's must not freeze the checkout that it is in.
        let is_around = below.is_some_and(|checkout| checkout.starts_with(&route.end));
        if route.exists() && self.workspace.is_writable(&route.end) && !is_around {
            self.guards.frozen.push(route.end.clone());
            route.end.parent().into_iter().for_each(|parent| self.pin(parent, below));
        }
    }

    /// Pins `path` and the folders above it, up to but not including `below`.
    fn pin(&mut self, path: &Path, below: Option<&Path>) {
        let levels = path
            .ancestors()
            .take_while(|level| self.workspace.is_movable(level) && Some(*level) != below);
        self.guards.pinned.extend(levels.map(Path::to_owned));
    }

    fn checkout(&mut self, dot_git: &Path) {
        let route = Route::of(dot_git);
        if route.end.is_dir() && self.workspace.is_writable(&route.end) {
            route.turns.iter().for_each(|turn| self.pin(turn, dot_git.parent()));
            self.repository(&route.end);
        } else {
            self.freeze(&route, dot_git.parent());
        }
    }

    /// A checkout may be moved whole, so nothing above its git folder is pinned.
    fn repository(&mut self, git_folder: &Path) {
        for file in git::controls(git_folder) {
            let tail = file.strip_prefix(git_folder).unwrap_or(&file);
            self.freeze(&Route::from(git_folder, tail), git_folder.parent());
        }
        self.guards.git_folders.push(git_folder.to_owned());
    }

    /// A hard link is the same file under a name that no pattern knows.
    fn other_names(&mut self) -> Result<()> {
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
        let files: Vec<_> = self.guards.hidden.keys().chain(named).filter_map(linked).collect();
        let inodes: Vec<u64> = files.iter().map(|(_, inode)| *inode).collect();
        for root in self.view.searched.iter().filter(|root| !files.is_empty() && root.is_dir()) {
            for name in scan::names_of(&inodes, root)? {
                if linked(&name).is_some_and(|file| files.contains(&file)) {
                    self.hide(&name, false);
                }
            }
        }
        Ok(())
    }
}
