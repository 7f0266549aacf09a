//! Which files are protected, and which have a copy in their place.
//!
//! A guard holds for its file under any name, because a folder above it may be moved, and some file
//! systems ignore case. It also holds for its name in its folder, whatever file is put there from
//! outside.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, StatxFlags};
use rustix::io::{Errno, Result};

use super::resolved_path::{FileId, open_exactly};
use crate::policy::{Access, Protection};
use crate::sandbox::wire_guards::WireGuards;

#[derive(Default)]
pub struct Guards {
    by_file: HashMap<FileId, (Birth, Guard)>,
    /// By the folder, and then by the name.
    by_name: HashMap<FileId, (Birth, HashMap<OsString, Guard>)>,
    /// By the copy's path on the host.
    copies: HashMap<PathBuf, Arc<Copy>>,
}

#[derive(Clone)]
pub enum Guard {
    Protected(Protection),
    Substituted(Arc<Copy>),
}

pub struct Copy {
    pub source: PathBuf,
    pub access: Access,
    /// The path in the sandbox by which it was last reached.
    last_seen_at: Mutex<PathBuf>,
}

/// It tells a file from a later one with the same inode, where the file system records it.
type Birth = (i64, u32);

impl Guards {
    /// A name that is no longer listed loses its guard, but the file that was there keeps it.
    pub fn update(&mut self, guards: &WireGuards) -> Result<()> {
        self.by_name.clear();
        for (path, protection) in &guards.protections {
            self.add(path, Guard::Protected(*protection))?;
        }
        for one in &guards.substitutions {
            let source = one.source.to_path_buf();
            let copy = Arc::new(Copy {
                source: source.clone(),
                access: one.access,
                last_seen_at: one.at.to_path_buf().into(),
            });
            self.copies.insert(source, copy.clone());
            self.add(&one.at, Guard::Substituted(copy))?;
        }
        Ok(())
    }

    /// `on_host` is the path of `file`, which lies in `folder`.
    pub fn of(&self, on_host: &Path, file: FileId, folder: Option<FileId>) -> Option<Guard> {
        let is_same =
            |path: &Path, then: &Birth| birth(CWD, path).ok().is_none_or(|now| now == *then);
        let by_file = self
            .by_file
            .get(&file)
            .filter(|(then, _)| is_same(on_host, then))
            .map(|(_, guard)| guard);
        let by_name = folder.and_then(|folder| {
            let (then, names) = self.by_name.get(&folder)?;
            names
                .get(on_host.file_name()?)
                .filter(|_| on_host.parent().is_some_and(|parent| is_same(parent, then)))
        });
        match (by_file, by_name) {
            (Some(old), Some(new)) => Some(old.and(new.clone())),
            (by_file, by_name) => by_name.or(by_file).cloned(),
        }
    }

    /// Whether a file that has been deleted had a guard.
    pub fn had(&self, file: FileId) -> bool {
        self.by_file.contains_key(&file)
    }

    /// The sandbox's path for one that leads into a copy on the host, as the kernel gives it for an
    /// open file.
    pub fn in_sandbox(&self, path: &Path) -> Option<PathBuf> {
        let (source, copy) = path.ancestors().find_map(|level| self.copies.get_key_value(level))?;
        let at = copy.last_seen_at.lock().unwrap_or_else(PoisonError::into_inner);
        Some(at.iter().chain(path.strip_prefix(source).ok()?).collect())
    }

    fn add(&mut self, path: &Path, guard: Guard) -> Result<()> {
        let (parent, name): (&Path, &OsStr) =
            path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let file = match open_exactly(path, OFlags::PATH, Mode::empty()) {
            // The file has gone since the scan.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()),
            // Root's scan sees into a folder that is closed to the proxy. The agent could open that
            // again, so all of it is covered.
            Err(Errno::ACCESS) => {
                return self.add(parent, Guard::Protected(Protection::CoveredFolder));
            }
            other => other?,
        };
        let (id, born) = (FileId::of(&fs::fstat(&file)?), birth(&file, "".as_ref())?);
        let earlier = self.by_file.get(&id).filter(|(then, _)| *then == born);
        let guard = earlier.map_or(guard.clone(), |(_, earlier)| earlier.and(guard));
        self.by_file.insert(id, (born, guard.clone()));

        let folder = open_exactly(parent, OFlags::PATH, Mode::empty())?;
        let born = birth(&folder, "".as_ref())?;
        let (_, names) =
            self.by_name.entry(FileId::of(&fs::fstat(&folder)?)).or_insert((born, HashMap::new()));
        names.insert(name.to_owned(), guard);
        Ok(())
    }
}

impl Guard {
    /// Of two protections the stricter holds. Otherwise the later guard does, as a later mount would.
    fn and(&self, later: Self) -> Self {
        match (self, later) {
            (Self::Protected(one), Self::Protected(other)) => Self::Protected(other.max(*one)),
            (Self::Substituted(_), Self::Protected(Protection::NoRename)) => self.clone(),
            (_, later) => later,
        }
    }
}

impl Copy {
    pub fn note_seen_at(&self, path: &Path) {
        path.clone_into(&mut self.last_seen_at.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

fn birth(base: impl AsFd, path: &Path) -> Result<Birth> {
    let stat =
        fs::statx(base, path, AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME)?;
    Ok((stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec))
}
