//! Follows a path as the sandbox sees it, and says what may be done at its end.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

use super::layout::{Layout, below};
use crate::sandbox::call::Call;
use crate::sandbox::{Access, Guard, descriptors};

const MAX_LINKS: usize = 40;

pub struct View {
    pub layout: Layout,
    /// A guard holds for its path, and for its file under any name: a folder above may be moved,
    /// and some file systems ignore case. The descriptor keeps the file's number from being reused.
    by_path: HashMap<PathBuf, Guard>,
    by_file: HashMap<(u64, u64), (Guard, OwnedFd)>,
    /// Open files that paths stand for: the credential, the terminal and the program's own streams.
    pub held: Vec<(PathBuf, OwnedFd)>,
}

/// What to do if a path ends in a link.
#[derive(Clone, Copy, PartialEq)]
pub enum Last {
    Follow,
    /// Stop at it, unless a slash comes after it.
    Look,
    /// Stop at it. The path must end in a name.
    Entry,
}

pub struct Place {
    /// In the sandbox, with no link in it.
    pub path: PathBuf,
    pub host: PathBuf,
    /// A file that is reached by a descriptor, and not by `host`.
    loose: Option<OwnedFd>,
    pub found: Option<Stat>,
    pub access: Access,
    pub is_hidden: bool,
    pub is_pinned: bool,
}

pub fn identity(file: &Stat) -> (u64, u64) {
    (file.st_dev, file.st_ino)
}

/// Fails if a link has been put into the path since it was followed.
pub fn exactly(path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    fs::openat2(
        CWD,
        path,
        flags | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        mode,
        ResolveFlags::NO_SYMLINKS,
    )
}

fn link_text(path: impl AsRef<Path>) -> Result<PathBuf> {
    Ok(OsString::from_vec(fs::readlink(path.as_ref(), Vec::new())?.into_bytes()).into())
}

/// Whether it is one of the sandbox's. Landlock lets us look into those and into ourselves only.
pub fn is_inside(process: impl std::fmt::Display) -> bool {
    let folder = format!("/proc/{process}");
    // One that has ended, but has not been waited for, has no program.
    let is_open = matches!(link_text(format!("{folder}/exe")), Ok(_) | Err(Errno::NOENT));
    is_open && fs::lstat(folder).is_ok() && fs::lstat(format!("/proc/self/task/{process}")).is_err()
}

impl Place {
    pub fn kind(&self) -> Option<FileType> {
        self.found.map(|file| FileType::from_raw_mode(file.st_mode))
    }

    pub fn open(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        match &self.loose {
            Some(file) => descriptors::reopen(file, flags - OFlags::NOFOLLOW - OFlags::CREATE),
            None => exactly(&self.host, flags, mode),
        }
    }

    pub fn handle(&self) -> Result<OwnedFd> {
        self.open(OFlags::PATH, Mode::empty())
    }

    pub fn readable(&self) -> Result<&Self> {
        if self.is_hidden { Err(Errno::ACCESS) } else { Ok(self) }
    }

    pub fn writable(&self) -> Result<&Self> {
        if self.readable()?.access.write { Ok(self) } else { Err(Errno::ROFS) }
    }

    /// Its folder and its name, if that entry may be made, replaced or removed.
    pub fn entry(&self) -> Result<(OwnedFd, &std::ffi::OsStr)> {
        let (folder, name) = self
            .host
            .parent()
            .zip(self.host.file_name())
            .filter(|_| !self.is_pinned)
            .ok_or(Errno::BUSY)?;
        Ok((
            self.writable()
                .and_then(|_| exactly(folder, OFlags::PATH | OFlags::DIRECTORY, Mode::empty()))?,
            name,
        ))
    }
}

impl View {
    pub fn new(layout: Layout) -> Self {
        Self { layout, by_path: HashMap::new(), by_file: HashMap::new(), held: Vec::new() }
    }

    pub fn guard(&mut self, path: &Path, guard: Guard) -> Result<()> {
        let file = match exactly(path, OFlags::PATH, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()), // gone meanwhile
            file => file?,
        };
        let known =
            &mut self.by_file.entry(identity(&fs::fstat(&file)?)).or_insert((guard, file)).0;
        *known = guard.max(*known);
        self.by_path.insert(path.to_owned(), *known);
        Ok(())
    }

    /// A new file at an old guard's path is free of it. The old file is not.
    pub fn forget_paths(&mut self) {
        self.by_path.clear();
    }

    /// `path` is absolute.
    pub fn follow(&self, call: &Call, path: &Path, last: Last) -> Result<Place> {
        let parts = |path: &Path| {
            let parts = path
                .as_os_str()
                .as_bytes()
                .rsplit(|&byte| byte == b'/')
                .filter(|part| !part.is_empty());
            parts.map(|part| OsString::from_vec(part.to_vec())).collect::<Vec<_>>()
        };
        let (mut ahead, wants_folder) = (parts(path), path.as_os_str().as_bytes().ends_with(b"/"));
        let follows = last == Last::Follow || last == Last::Look && wants_folder;
        let ends_in_name = ahead.first().is_some_and(|name| name != "." && name != "..");
        let (mut way, mut links) = (vec![self.step("/".into(), None)?], 0);
        while let Some((name, here)) = ahead.pop().zip(way.last()) {
            match here.kind() {
                Some(FileType::Directory) => {}
                Some(_) => return Err(Errno::NOTDIR),
                None => return Err(Errno::NOENT),
            }
            if name == "." || name == ".." {
                way.truncate((way.len() - usize::from(name == "..")).max(1));
                continue;
            }
            let mut next = self.step(here.path.join(name), Some(here))?;
            if next.kind() != Some(FileType::Symlink) || ahead.is_empty() && !follows {
                way.push(next);
                continue;
            }
            links += 1;
            let target = match self.loose(&next) {
                _ if links > MAX_LINKS => return Err(Errno::LOOP),
                Some(file) => {
                    (next.found, next.access, next.is_pinned) =
                        (Some(fs::fstat(&file)?), Access::ALL, true);
                    way.push(Place { loose: Some(file), ..next });
                    continue;
                }
                None => self.target(call, &next)?,
            };
            way.truncate(if target.is_absolute() { 1 } else { way.len() });
            ahead.extend(parts(&target));
        }
        let end = way.pop().ok_or(Errno::NOENT)?;
        match end.kind() {
            Some(kind) if wants_folder && kind != FileType::Directory => Err(Errno::NOTDIR),
            _ => Ok(Place {
                is_pinned: end.is_pinned || last == Last::Entry && !ends_in_name,
                ..end
            }),
        }
    }

    fn step(&self, path: PathBuf, folder: Option<&Place>) -> Result<Place> {
        let (entry, mut host) = self.layout.find(&path);
        let is_on_way = self.layout.entries.iter().any(|entry| below(&entry.at, &path).is_some());
        let process =
            below(&path, "/proc".as_ref()).and_then(|name| name.to_str()?.parse::<u32>().ok());
        if process.is_some_and(|process| !is_inside(process)) {
            return Err(Errno::NOENT);
        }
        let loose = self.held.iter().find(|(at, _)| at.as_os_str() == path.as_os_str());
        let loose = loose.map(|(_, file)| rustix::io::fcntl_dupfd_cloexec(file, 0)).transpose()?;
        let found = match loose.as_ref().map_or_else(|| fs::lstat(&host), fs::fstat) {
            Err(Errno::NOENT) => None,
            found => Some(found?),
        };
        let by_file =
            found.and_then(|file| self.by_file.get(&identity(&file))).map(|(guard, _)| guard);
        let guard = by_file.max(self.by_path.get(&path).filter(|_| found.is_some())).copied();

        // The host's name for /tmp leads through the state folder, which is hidden.
        let outer = folder.filter(|_| path.as_os_str() != self.layout.tmp.as_os_str());
        let in_hidden = outer.is_some_and(|folder| folder.is_hidden);
        if in_hidden && below(&self.layout.tmp, &path).is_none() {
            return Err(Errno::ACCESS);
        }
        let in_frozen = outer.is_some_and(|folder| !folder.access.write)
            && entry.at.as_os_str() != path.as_os_str();
        if guard == Some(Guard::HiddenFile) {
            // As with a mount, it looks like a device, which git passes over.
            host = "/dev/null".into();
        }
        Ok(Place {
            access: Access {
                write: entry.access.write && !in_frozen && guard < Some(Guard::Frozen),
                ..entry.access
            },
            is_hidden: in_hidden || guard > Some(Guard::Frozen),
            is_pinned: guard.is_some() || is_on_way,
            path,
            host,
            loose,
            found,
        })
    }

    /// What the link at `place` says.
    pub fn target(&self, call: &Call, place: &Place) -> Result<PathBuf> {
        let process = || call.field("status", "Tgid:", 10);
        match place.readable()?.path.as_os_str().as_bytes() {
            b"/proc/self" => Ok(process()?.to_string().into()),
            b"/proc/thread-self" => Ok(format!("{}/task/{}", process()?, call.raw.pid).into()),
            _ => Ok(OsString::from_vec(
                fs::readlinkat(place.handle()?, "", Vec::new())?.into_bytes(),
            )
            .into()),
        }
    }

    /// The file behind a descriptor's link in /proc, if it is the sandbox's own and has no path there.
    fn loose(&self, link: &Place) -> Option<OwnedFd> {
        link.path
            .parent()
            .filter(|folder| folder.starts_with("/proc") && folder.ends_with("fd"))?;
        let file = fs::open(&link.host, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let (found, name) = (fs::fstat(&file).ok()?, link_text(descriptors::path_of(&file)).ok()?);
        let was_writable = || {
            let name = Path::new(std::ffi::OsStr::from_bytes(
                name.as_os_str().as_bytes().strip_suffix(b" (deleted)")?,
            ));
            let name = below(name, &self.layout.root)
                .map_or(name.to_owned(), |own| Path::new("/").join(own));
            let is_guarded =
                name.ancestors().any(|level| self.by_path.get(level) > Some(&Guard::Pinned));
            Some(
                self.layout.find(&name).0.access.write
                    && !is_guarded
                    && !self.by_file.contains_key(&identity(&found)),
            )
        };
        let is_held = |(_, held): &(PathBuf, OwnedFd)| {
            fs::fstat(held).is_ok_and(|held| identity(&held) == identity(&found))
        };
        let is_unnamed = found.st_nlink == 0
            && (name.as_os_str().as_bytes().starts_with(b"/memfd:")
                || was_writable() == Some(true));
        let is_own = name.is_relative() || is_unnamed || self.held.iter().any(is_held);
        (is_own && FileType::from_raw_mode(found.st_mode) != FileType::Directory).then_some(file)
    }
}
