//! What a scan has found so far.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::host::substitute::{Kind, Substitute};
use crate::policy::{Protections, ResolvedPath, Workspace, outermost};
use crate::redact::Hint;

pub struct Findings<'a> {
    pub workspace: &'a Workspace,
    pub protections: Protections,
    /// The covered files that a symlink with a dotenv file's name stands for.
    pub dotenv_behind_symlinks: Vec<PathBuf>,
    /// Readable, but their secrets are masked.
    pub sensitive: Vec<(PathBuf, Hint)>,
    pub substitutes: Vec<Substitute>,
    /// The files that must exist while a sandbox runs, and are reserved if they do not.
    pub reserved: Vec<PathBuf>,
    /// The harnesses' settings that the project lacks, each with whether it is a folder.
    pub missing_settings: Vec<(PathBuf, bool)>,
    /// The covered files that may have no twin, whatever else leads to them.
    wholly_secret: BTreeSet<PathBuf>,
    /// The dotenv files that can have no twin, so that programs find no settings there.
    pub unusable_dotenv: Vec<PathBuf>,
    /// The `.git` files of the person's worktrees that no sandbox sees.
    pub unseen_worktrees: Vec<PathBuf>,
    /// The dotenv files with secrets that git tracks.
    pub tracked_dotenv: Vec<PathBuf>,
    /// The dotenv files that need no protection, each with the digest of its contents.
    pub ordinary_dotenv: BTreeMap<PathBuf, Vec<u8>>,
}

impl<'a> Findings<'a> {
    pub fn new(workspace: &'a Workspace) -> Self {
        Self {
            workspace,
            protections: Protections::default(),
            dotenv_behind_symlinks: Vec::new(),
            sensitive: Vec::new(),
            substitutes: Vec::new(),
            reserved: Vec::new(),
            missing_settings: Vec::new(),
            wholly_secret: BTreeSet::new(),
            unusable_dotenv: Vec::new(),
            unseen_worktrees: Vec::new(),
            tracked_dotenv: Vec::new(),
            ordinary_dotenv: BTreeMap::new(),
        }
    }

    pub fn cover(&mut self, path: &Path, is_folder: bool) {
        self.wholly_secret.insert(path.to_owned());
        self.add_cover(path, is_folder);
    }

    /// A tool gets the cover, and the shell the twin, if there is one.
    pub fn cover_beneath_twin(&mut self, path: &Path) {
        self.add_cover(path, false);
    }

    fn add_cover(&mut self, path: &Path, is_folder: bool) {
        self.protections.covered.insert(path.to_owned(), is_folder);
        // If it were moved, a secret might match no pattern, or slip past another call's scan.
        if let Some(folder) = path.parent() {
            self.forbid_rename(folder, None);
        }
    }

    /// `movable` is a checkout around the path that may still be moved as a whole.
    pub fn make_read_only(&mut self, path: &ResolvedPath, movable: Option<&Path>) {
        for symlink in &path.symlinks_crossed {
            self.forbid_rename(symlink, movable);
        }
        // A symlink of the agent's must not make the checkout that it is in read-only.
        let holds_checkout = movable.is_some_and(|checkout| checkout.starts_with(&path.target));
        if path.exists() && self.workspace.is_writable(&path.target) && !holds_checkout {
            self.add_read_only(&path.target, movable);
        }
    }

    /// For a path with no symlink in it, which exists by the time a sandbox starts.
    pub fn add_read_only(&mut self, path: &Path, movable: Option<&Path>) {
        self.protections.read_only.push(path.to_owned());
        if let Some(folder) = path.parent() {
            self.forbid_rename(folder, movable);
        }
    }

    /// For `path` and the folders above it, up to but not including `movable`.
    pub fn forbid_rename(&mut self, path: &Path, movable: Option<&Path>) {
        let levels = path
            .ancestors()
            .take_while(|level| self.workspace.is_movable(level) && Some(*level) != movable);
        self.protections.no_rename.extend(levels.map(Path::to_owned));
    }

    /// Drops whatever another protection implies.
    pub fn simplify(&mut self) {
        let Protections { covered, read_only, no_rename, .. } = &mut self.protections;
        let mut tops: Vec<_> = covered.keys().cloned().collect();
        outermost(&mut tops);
        covered.retain(|path, _| tops.binary_search(path).is_ok());
        let is_uncovered =
            |path: &PathBuf| !path.ancestors().any(|level| covered.contains_key(level));
        read_only.retain(is_uncovered);
        no_rename.retain(is_uncovered);
        self.sensitive.retain(|(path, _)| is_uncovered(path));
        self.substitutes.retain(|one| match one.kind {
            Kind::Twin { .. } => {
                covered.contains_key(&one.path) && !self.wholly_secret.contains(&one.path)
            }
            Kind::Login(_) => covered.contains_key(&one.path),
            _ => is_uncovered(&one.path),
        });
        // Settings may be a link to git's configuration, whose own copy has no tokens.
        self.substitutes
            .sort_by_key(|one| (one.path.clone(), matches!(one.kind, Kind::Settings { .. })));
        self.substitutes.dedup_by(|later, earlier| later.path == earlier.path);
        // A folder's copy has its files as they are, and so would give away one that needs a copy
        // of its own. Such a folder is read-only instead.
        let pairs =
            self.substitutes.windows(2).filter(|pair| pair[1].path.starts_with(&pair[0].path));
        let outer: BTreeSet<_> = pairs.map(|pair| pair[0].path.clone()).collect();
        self.substitutes.retain(|one| !outer.contains(&one.path));
        read_only.extend(outer);
        outermost(read_only);
        let copies = self
            .substitutes
            .iter()
            .map(|substitute| (substitute.path.clone(), substitute.for_policy()));
        self.protections.substitutes = copies.collect();
    }
}
