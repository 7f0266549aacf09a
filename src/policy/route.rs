//! Follows a path through its symlinks, and remembers what the result depended on.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

const MAX_LINKS: usize = 40;

pub struct Route {
    /// Absolute, with no symlink and no `..`.
    pub end: PathBuf,
    pub found: Found,
    /// The symlinks followed, and the folders left by `..`. Replacing one changes the end.
    pub turns: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Yes,
    No,
    /// The way led through a folder that we may not search, and `end` is that folder.
    Closed,
}

impl Route {
    pub fn of(path: &Path) -> Self {
        Self::from(Path::new("/"), path)
    }

    /// `base` is like the end of a route.
    pub fn from(base: &Path, path: &Path) -> Self {
        Self::straight(base, path)
            .unwrap_or_else(|| Self::through(base, path, &|path| Some(path.to_owned())))
    }

    /// Most paths have no turn, and one system call shows that.
    fn straight(base: &Path, path: &Path) -> Option<Self> {
        let mut end = PathBuf::with_capacity(base.as_os_str().len() + path.as_os_str().len() + 1);
        end.push(base);
        for part in path.components() {
            match part {
                Component::ParentDir => return None,
                Component::CurDir => {}
                part => end.push(part),
            }
        }
        let found = match openat2(
            CWD,
            &end,
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        ) {
            Ok(_) => Found::Yes,
            Err(Errno::NOENT) => Found::No,
            Err(_) => return None,
        };
        Some(Self { end, found, turns: Vec::new() })
    }

    /// Follows `path` in a sandbox, where `on_host` says which file of the host a path stands for.
    /// `None` is a folder that exists only to hold mounts.
    pub fn through(base: &Path, path: &Path, on_host: &dyn Fn(&Path) -> Option<PathBuf>) -> Self {
        let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let mut route = Self { end: base.to_owned(), found: Found::Yes, turns: Vec::new() };
        let (mut ahead, mut links) = (parts(path), 0);
        while let Some(part) = ahead.pop() {
            if part == "." {
                continue;
            } else if part == ".." {
                route.turns.push(route.end.clone());
                route.end.pop();
                continue;
            }
            route.end.push(&part);
            if part == "/" || route.found == Found::No {
                continue;
            }
            match on_host(&route.end).map(std::fs::read_link) {
                Some(Ok(target)) if links < MAX_LINKS => {
                    links += 1;
                    route.turns.push(route.end.clone());
                    route.end.pop();
                    ahead.extend(parts(&target));
                }
                None => {}
                Some(Err(error)) if error.kind() == ErrorKind::InvalidInput => {} // there, and no link
                Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied => {
                    route.end.pop();
                    return Self { found: Found::Closed, ..route };
                }
                Some(_) => route.found = Found::No,
            }
        }
        route
    }

    pub fn exists(&self) -> bool {
        self.found == Found::Yes
    }
}

/// The paths are in their plain form, as the end of a route is.
pub fn is_within(path: &Path, folders: &[impl AsRef<Path>]) -> bool {
    // As bytes, since `Path::starts_with` is slow enough to show in every call's start-up.
    let is_below = |folder: &[u8]| {
        let rest = path.as_os_str().as_encoded_bytes().strip_prefix(folder);
        rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || folder == b"/")
    };
    folders.iter().any(|folder| is_below(folder.as_ref().as_os_str().as_encoded_bytes()))
}

/// Sorts `paths`, and drops each that lies in another.
pub fn outermost(paths: &mut Vec<PathBuf>) {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
}
