//! Where git keeps a repository's files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::settings;
use crate::host::disk::{read_start, resolve};
use crate::policy::is_within;

const MAX_POINTER_BYTES: u64 = 8192;
const MAX_INDEX_BYTES: u64 = 256 << 20;

pub fn is_checkout(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// The path that `file` holds after `prefix`, which is relative to the file's own folder.
pub fn named_path(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = read_start(file, MAX_POINTER_BYTES)?;
    let path = text.strip_prefix(prefix.as_bytes())?.trim_ascii();
    Some(file.parent()?.join(OsStr::from_bytes(path)))
}

fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    named_path(file, prefix)?.canonicalize().ok()
}

pub fn git_folder(checkout: &Path) -> PathBuf {
    let dot_git = checkout.join(".git");
    pointer(&dot_git, "gitdir:").unwrap_or(dot_git)
}

/// The git folder that has a checkout's configuration and hooks, with no symlink in its path.
pub fn common_folder(checkout: &Path) -> PathBuf {
    let own = git_folder(checkout);
    pointer(&own.join("commondir"), "").unwrap_or_else(|| resolve(&own).target)
}

/// The `.git` file of the linked worktree that has `folder`, if that names the folder in turn.
pub fn pointer_to(folder: &Path) -> Option<PathBuf> {
    let file = pointer(&folder.join("gitdir"), "").filter(|file| file.ends_with(".git"))?;
    (pointer(&file, "gitdir:")? == folder).then_some(file)
}

/// The repository of a linked worktree or a submodule. The agent could have written the `.git`
/// file that names it, so it counts only if it names this checkout in turn.
pub fn outside_repository(checkout: &Path, writable: &[PathBuf]) -> Option<PathBuf> {
    let own = pointer(&checkout.join(".git"), "gitdir:").filter(|own| !is_within(own, writable))?;
    if pointer(&own.join("gitdir"), "") == Some(checkout.join(".git")) {
        return pointer(&own.join("commondir"), "").filter(|common| own.starts_with(common));
    }
    // A sparse checkout has the setting in the second file. The scan reports one that is broken.
    let files = ["config", "config.worktree"].map(|name| settings::read(&own.join(name)));
    let mut settings = files.iter().flatten().flatten();
    let worktree = settings.rfind(|setting| setting.is("core", "worktree"))?.value()?;
    (own.join(worktree).canonicalize().ok()? == checkout).then_some(own)
}

/// Not by HEAD alone: the agent can move that away for one call, or close the folder.
fn is_git_folder(folder: &Path) -> bool {
    ["HEAD", "config", "commondir"].iter().any(|name| match folder.join(name).symlink_metadata() {
        Ok(found) => !found.is_dir(),
        Err(cause) => cause.kind() == io::ErrorKind::PermissionDenied,
    })
}

/// Whether `folder` is the part of a repository that belongs to one linked worktree.
pub fn is_of_linked_worktree(folder: &Path) -> bool {
    let list = folder.parent().filter(|list| list.ends_with("worktrees"));
    !folder.ends_with(".git") && list.and_then(Path::parent).is_some_and(is_git_folder)
}

/// Those parts. A worktree that exists only in the sandbox's /tmp is the agent's own, to keep or
/// remove, and is left out.
pub fn linked_worktrees(git_folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folders_in(&git_folder.join("worktrees"))
        .filter(|worktree| pointer(&worktree.join("gitdir"), "").is_some())
}

/// `git_folder` if it is one, and the git folders of its submodules at any depth.
pub fn with_submodules(git_folder: &Path) -> Vec<PathBuf> {
    let modules = |git_folder: &Path| -> Vec<PathBuf> {
        let owners = folders_in(&git_folder.join("worktrees")).chain([git_folder.to_owned()]);
        owners.flat_map(|owner| folders_in(&owner.join("modules"))).collect()
    };
    let mut found = vec![git_folder.to_owned()];
    let mut ahead = modules(git_folder);
    // A submodule's name may have slashes, so any folder may lead to another, but for git's own.
    while let Some(folder) = ahead.pop() {
        let is_gits_own = |inner: &Path| {
            ["objects", "refs", "logs"].iter().any(|own| inner.ends_with(own))
                && !inner.join("config").is_file()
        };
        ahead.extend(folders_in(&folder).filter(|inner| !is_gits_own(inner)));
        if !is_of_linked_worktree(&folder) {
            found.push(folder);
        }
    }
    found.retain(|folder| is_git_folder(folder));
    found
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

/// `file` as its checkout names it, and that checkout.
pub fn in_checkout(file: &Path) -> Option<(&Path, &Path)> {
    let checkout = file.ancestors().skip(1).find(|folder| is_checkout(folder))?;
    Some((file.strip_prefix(checkout).ok()?, checkout))
}

/// Whether git tracks `file` and compares it with the working tree.
pub fn is_compared(file: &Path) -> bool {
    in_checkout(file).is_some_and(|(name, checkout)| Index::of(checkout).has(name))
}

/// The paths that a checkout's index has. The agent writes the index, so this proves nothing.
pub struct Index(Vec<u8>);

impl Index {
    pub fn of(checkout: &Path) -> Self {
        let folder = git_folder(checkout);
        let mut bytes = read_start(&folder.join("index"), MAX_INDEX_BYTES).unwrap_or_default();
        // A split index has most of its entries in another file.
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_name().as_bytes().starts_with(b"sharedindex.") {
                let room = MAX_INDEX_BYTES.saturating_sub(bytes.len() as u64);
                bytes.extend(read_start(&entry.path(), room).unwrap_or_default());
            }
        }
        Self(bytes)
    }

    /// `name` is relative to the checkout.
    pub fn has(&self, name: &Path) -> bool {
        // Before an entry's name stand its length and flags. skip-worktree would set one of those.
        let name = name.as_os_str().as_bytes();
        let entry = [&(name.len() as u16).to_be_bytes(), name, b"\0"].concat();
        memchr::memmem::find(&self.0, &entry).is_some()
    }

    /// Version 4, which `feature.manyFiles` chooses, has only the end of each path.
    pub fn has_whole_paths(&self) -> bool {
        !self.0.starts_with(b"DIRC\0\0\0\x04")
    }

    /// Whether it has a path below `folder`, which is relative to the checkout.
    pub fn has_file_in(&self, folder: &Path) -> bool {
        let start = [folder.as_os_str().as_bytes(), b"/"].concat();
        memchr::memmem::find_iter(&self.0, &start).any(|at| {
            let (before, name) = self.0.split_at(at);
            let length = memchr::memchr(0, name).unwrap_or_default();
            before.ends_with(&(length as u16).to_be_bytes())
        })
    }
}
