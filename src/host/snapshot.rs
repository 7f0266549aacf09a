//! One scan, with the disk prepared for it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::disk::Inode;
use super::git::repository;
use super::prepare::git_guard::GitGuard;
use super::scan::dotenv::MAX_BYTES;
use super::scan::files_to_mask::FileToMask;
use super::scan::sensitive;
use super::substitute::{Kind, Substitute};
use super::{disk, evidence};
use crate::policy::{HostFacts, Protection, Workspace, resolve_in_sandbox};

pub struct Snapshot {
    pub facts: HostFacts,
    pub files_to_mask: Vec<FileToMask>,
    /// The dotenv files with secrets that git tracks.
    pub tracked_dotenv: Vec<PathBuf>,
    /// The dotenv files that can have no twin, so that programs find no settings there.
    pub(super) unusable_dotenv: Vec<PathBuf>,
    pub(super) substitutes: BTreeMap<PathBuf, Substitute>,
    /// The subfolders whose harness settings are protected.
    pub(super) projects: BTreeSet<PathBuf>,
    /// The dotenv files that need no protection, each with the digest of its contents.
    pub(super) ordinary_dotenv: BTreeMap<PathBuf, Vec<u8>>,
    pub(super) git: GitGuard,
    pub(super) protected: Protected,
}

pub(super) struct Protected {
    /// By the inode that was there, which stays the same when a checkout is moved.
    by_inode: HashMap<Inode, (PathBuf, Protection)>,
    /// Each path with that inode, and with its folder's.
    by_path: HashMap<PathBuf, (Inode, Option<Inode>)>,
}

impl Protected {
    pub fn new(facts: &HostFacts) -> Self {
        let found = &facts.scan.protections;
        let no_rename = found.no_rename.iter().map(|path| (path, Protection::NoRename));
        let read_only = found
            .substitutes
            .keys()
            .chain(&found.read_only)
            .map(|path| (path, Protection::ReadOnly));
        let covered =
            found.covered.iter().map(|(path, &is_folder)| (path, Protection::covered(is_folder)));
        let all = no_rename.chain(read_only).chain(covered);
        // Of a file's hard links, the one with a twin must come last.
        let (twins, others): (Vec<_>, Vec<_>) =
            all.partition(|(path, _)| found.substitutes.contains_key(*path));
        let mut protected = Self { by_inode: HashMap::new(), by_path: HashMap::new() };
        for (path, protection) in others.into_iter().chain(twins) {
            let Some(inode) = disk::inode(path) else { continue };
            protected.by_inode.insert(inode, (path.clone(), protection));
            protected.by_path.insert(path.clone(), (inode, path.parent().and_then(disk::inode)));
        }
        protected
    }
}

impl Snapshot {
    pub fn workspace(&self) -> &Workspace {
        &self.facts.machine.workspace
    }

    /// False if a protected file has left its path, as when its checkout was moved.
    pub(super) fn is_current(&self) -> bool {
        self.protected.by_path.iter().all(|(path, (inode, _))| disk::inode(path) == Some(*inode))
    }

    /// Whether someone outside has put another file in a protected one's place, as git and editors
    /// do when they save.
    pub(super) fn is_replaced(&self, path: &Path) -> bool {
        self.protected.by_path.get(path).is_some_and(|(inode, folder)| {
            disk::inode(path).is_some_and(|now| now != *inode)
                && path.parent().and_then(disk::inode) == *folder
        })
    }

    pub(super) fn protected_count(&self) -> usize {
        self.protected.by_path.len()
    }

    pub(super) fn has_replaced_file(&self) -> bool {
        self.protected.by_path.keys().any(|path| self.is_replaced(path))
    }

    /// A sandbox's absolute `path`, with no symlink in its folders.
    pub(super) fn entry(&self, path: &Path) -> Option<PathBuf> {
        let folder = resolve_in_sandbox(&self.facts, "/".as_ref(), path.parent()?);
        Some(folder.target.join(path.file_name()?))
    }

    /// That of the host's `path` itself, and not of a folder above it.
    pub fn protection_at(&self, path: &Path) -> Option<Protection> {
        Some(self.protected.by_inode.get(&disk::inode(path)?)?.1)
    }

    pub fn substitute_at(&self, path: &Path) -> Option<Substitute> {
        let (scanned_at, _) = self.protected.by_inode.get(&disk::inode(path)?)?;
        let scanned = self.substitutes.get(scanned_at)?;
        Some(scanned.at(self.workspace(), path)).filter(|found| found.store == scanned.store)
    }

    pub(super) fn twins(&self) -> impl Iterator<Item = &PathBuf> {
        self.substitutes
            .values()
            .filter(|one| matches!(one.kind, Kind::Twin { .. }))
            .map(|one| &one.path)
    }

    /// The twins that would be ordinary if a commit had the same bytes.
    pub fn maybe_committed(&self) -> impl Iterator<Item = &PathBuf> {
        let has_no_credential = Kind::Twin { credential_keys: Vec::new() };
        self.tracked_dotenv.iter().filter(move |path| {
            self.substitutes.get(*path).is_some_and(|one| one.kind == has_no_credential)
        })
    }

    /// Whether a file at `path` would be a dotenv file that is secret by its name.
    pub fn names_dotenv(&self, path: &Path) -> bool {
        sensitive::is_dotenv(path)
            && self.facts.scan.secret_paths.covers(path, false, &self.workspace().root)
    }

    /// Whether there is nothing at `path` that the agent does not know.
    pub(super) fn agent_knows(&self, path: &Path) -> bool {
        let Ok(file) = disk::open_exactly(path, OFlags::RDONLY) else {
            return disk::inode(path).is_none();
        };
        let Ok(contents) = disk::read_all(&file, MAX_BYTES) else { return false };
        self.protection_at(path).is_none()
            && (self.ordinary_dotenv.get(path) == Some(&evidence::digest(&contents))
                || evidence::agent_knows(self.workspace(), &file, &contents))
    }

    /// A program would go on without the settings, so each call in that folder hears of it.
    pub fn dotenv_warning(&self, cwd: &Path) -> Option<String> {
        let file = self.unusable_dotenv.iter().find(|file| {
            file.ends_with(".env") && file.parent().is_some_and(|folder| cwd.starts_with(folder))
        })?;
        Some(format!(
            "warning: programs find no settings in {}. To have a stand-in with placeholders, it must be a file of at most 1 MiB in \
             UTF-8, and if it is a link out of the workspace, the operator must add that folder to `readable`",
            self.workspace().name_of(file)
        ))
    }

    /// Why git may have failed, and the fix, if it tracks a file that is covered.
    pub fn git_advice(&self) -> Option<String> {
        let workspace = self.workspace();
        let mut covered = self.facts.scan.protections.covered.keys();
        let file = covered.find(|file| {
            workspace.is_writable(file)
                && !self.substitutes.contains_key(*file)
                && repository::is_compared(file)
        })?;
        let name = workspace.name_of(file);
        Some(format!(
            "git tracks {name}, which is secret and hidden, so git cannot compare or add it. To have git pass over it, run \
             this in the shell: git update-index --skip-worktree {name}"
        ))
    }
}
