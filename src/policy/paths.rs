//! Follows a path through its symlinks, and remembers what the result depended on.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

const MAX_SYMLINKS: usize = 40;

/// Says what is at a path of the host. It changes nothing.
pub trait Disk: Send + Sync {
    /// A symlink at the end of `path` is not followed.
    fn entry(&self, path: &Path) -> Entry;

    /// What follows `#!` in the first line of a script.
    fn shebang(&self, script: &Path) -> Option<String>;

    /// `base` is absolute and has no symlink in it.
    fn resolve_from(&self, base: &Path, path: &Path) -> ResolvedPath {
        ResolvedPath::follow(base, path, |level| self.entry(level))
    }

    fn resolve(&self, path: &Path) -> ResolvedPath {
        self.resolve_from(Path::new("/"), path)
    }

    /// What `path` leads to, through any symlinks.
    fn target(&self, path: &Path) -> Entry {
        let resolved = self.resolve(path);
        if resolved.exists() { self.entry(&resolved.target) } else { Entry::Missing }
    }

    fn is_folder(&self, path: &Path) -> bool {
        self.target(path) == Entry::Folder
    }

    fn is_program(&self, path: &Path) -> bool {
        matches!(self.target(path), Entry::File { is_executable: true, .. })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Missing,
    /// Its folder may not be searched.
    Forbidden,
    Symlink(PathBuf),
    Folder,
    File {
        is_executable: bool,
        /// Its device and inode, which all its names share.
        id: (u64, u64),
    },
    /// A device, a socket or a named pipe.
    Special,
}

impl Entry {
    pub fn may_be_program(&self) -> bool {
        matches!(self, Self::Symlink(_) | Self::File { is_executable: true, .. })
    }
}

pub struct ResolvedPath {
    /// Absolute, with no symlink and no `..`.
    pub target: PathBuf,
    pub found: Found,
    /// The symlinks that were followed, and the folders that were left by `..`. Whoever can replace
    /// one of them can change the target.
    pub symlinks_crossed: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Yes,
    No,
    /// The path leads through a folder that may not be searched, and `target` is that folder.
    Forbidden,
}

impl ResolvedPath {
    /// Follows `path` from `base` one name at a time. `entry` says what is at each level.
    pub fn follow(base: &Path, path: &Path, entry: impl Fn(&Path) -> Entry) -> Self {
        let last_first = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let mut resolved =
            Self { target: base.to_owned(), found: Found::Yes, symlinks_crossed: Vec::new() };
        let mut remaining = last_first(path);
        let mut symlinks = 0;
        while let Some(name) = remaining.pop() {
            if name == "." {
                continue;
            }
            if name == ".." {
                resolved.leave();
                continue;
            }
            resolved.target.push(&name);
            if name == "/" || resolved.found == Found::No {
                continue;
            }
            match entry(&resolved.target) {
                Entry::Symlink(text) if symlinks < MAX_SYMLINKS => {
                    symlinks += 1;
                    resolved.leave();
                    remaining.extend(last_first(&text));
                }
                Entry::Symlink(_) | Entry::Missing => resolved.found = Found::No,
                Entry::Forbidden => {
                    resolved.target.pop();
                    resolved.found = Found::Forbidden;
                    break;
                }
                Entry::Folder | Entry::File { .. } | Entry::Special => {}
            }
        }
        resolved
    }

    fn leave(&mut self) {
        self.symlinks_crossed.push(self.target.clone());
        self.target.pop();
    }

    pub fn exists(&self) -> bool {
        self.found == Found::Yes
    }
}

/// Whether `path` is one of `folders`, or lies in one.
pub fn is_within(path: &Path, folders: &[impl AsRef<Path>]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Sorts `paths`, and drops each that lies in another.
pub fn outermost(paths: &mut Vec<PathBuf>) {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
}

/// The last name of `path`, as text.
pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
