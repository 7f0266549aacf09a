//! Resolves a path as the sandbox sees it, one name at a time, as the kernel would over the mounts.

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::guards::{Guard, Guards};
use super::layout::{Layout, below};
use super::processes;
use super::resolved_path::{FileId, ResolvedPath, file_type};
use super::trampoline::Trampolines;
use crate::policy::{Access, Protection, WatchedNames};
use crate::sandbox::descriptors;
use crate::sandbox::tracee::Tracee;
use crate::sandbox::wire_guards::WireGuards;

/// The kernel's own limit.
const MAX_SYMLINKS: usize = 40;

/// When it has this many folders, the cache starts afresh.
const MAX_CACHED: usize = 2048;

pub struct View {
    pub layout: Layout,
    pub watched: Option<WatchedNames>,
    pub trampolines: Trampolines,
    guards: Guards,
    open_files: Vec<OpenFile>,
    /// The folders that paths have led through, so that a deep one is not walked again at each
    /// call. No folder can be moved into or out of a guarded one, so an entry holds for as long as
    /// the same folder is at its path.
    folders: Mutex<HashMap<OsString, ResolvedPath>>,
}

/// A file that the sandbox may open though it is in no folder of the layout: the credential, the
/// terminal, or one of the program's streams.
struct OpenFile {
    /// Without a path, it is reached only through `/proc/PID/fd`.
    path: Option<PathBuf>,
    fd: Arc<OwnedFd>,
}

/// What to do if the last name of a path is a symlink.
#[derive(Clone, Copy, PartialEq)]
pub enum LastLink {
    Follow,
    /// Stop at the link unless a slash comes after it, as `lstat` does.
    NoFollow,
    /// Always stop at the link, because the call creates, renames or removes that name.
    Entry,
}

impl View {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            watched: None,
            trampolines: Trampolines::default(),
            guards: Guards::default(),
            open_files: Vec::new(),
            folders: Mutex::default(),
        }
    }

    pub fn add_open_file(&mut self, path: Option<&Path>, fd: OwnedFd) {
        self.open_files.push(OpenFile { path: path.map(Path::to_owned), fd: fd.into() });
    }

    pub fn guard(&mut self, guards: &WireGuards) -> Result<()> {
        self.watched = guards.watched.clone();
        self.folders = Mutex::default();
        self.guards.update(guards)
    }

    /// Resolves an absolute path. Its last name need not exist.
    pub fn resolve(&self, tracee: &Tracee, path: &Path, last: LastLink) -> Result<ResolvedPath> {
        let must_be_folder = path.as_os_str().as_bytes().ends_with(b"/");
        let follows_last = match last {
            LastLink::Follow => true,
            LastLink::NoFollow => must_be_folder,
            LastLink::Entry => false,
        };
        let ends_in_name =
            names_in_reverse(path).next().is_some_and(|name| name != "." && name != "..");

        let mut resolved = self.walk(Some(tracee), path, follows_last)?;
        if must_be_folder && resolved.file_type().is_some_and(|kind| kind != FileType::Directory) {
            return Err(Errno::NOTDIR);
        }
        // `rmdir a/.` must not remove `a`.
        if last == LastLink::Entry && !ends_in_name {
            resolved.is_mount_point = true;
        }
        Ok(resolved)
    }

    /// Resolves an absolute path that has no symlink in its folders.
    pub fn resolve_exactly(&self, path: &Path) -> Result<ResolvedPath> {
        self.walk(None, path, false)
    }

    /// The target of the symlink `link`, as the tracee would read it.
    pub fn read_link(&self, tracee: &Tracee, link: &ResolvedPath) -> Result<PathBuf> {
        link.check_contents_readable()?;
        match link.path.as_os_str().as_bytes() {
            // The kernel would give the proxy's own ids for these two.
            b"/proc/self" => Ok(tracee.process_id()?.to_string().into()),
            b"/proc/thread-self" => {
                Ok(format!("{}/task/{}", tracee.process_id()?, tracee.syscall.pid).into())
            }
            _ => Ok(into_path(fs::readlinkat(link.handle()?, "", Vec::new())?)),
        }
    }

    /// Without a tracee, no symlink is followed.
    fn walk(
        &self,
        tracee: Option<&Tracee>,
        path: &Path,
        follows_last: bool,
    ) -> Result<ResolvedPath> {
        // This is a stack of names, with the next one on top.
        let mut remaining = Vec::new();
        let mut current = self.start_of(path, &mut remaining)?;
        let mut has_crossed_copy = false;
        let mut symlinks_crossed = 0;
        while let Some(name) = remaining.pop() {
            match current.file_type() {
                Some(FileType::Directory) => {}
                Some(_) => return Err(Errno::NOTDIR),
                None => return Err(Errno::NOENT),
            }
            if name == "." {
                continue;
            }
            if name == ".." {
                current = self.resolve_exactly(current.path.parent().unwrap_or(&current.path))?;
                continue;
            }

            let next = self.look_up(current.path.join(name), Some(&current))?;
            has_crossed_copy |= next.has_crossed_copy;
            let may_follow = follows_last || !remaining.is_empty();
            if next.file_type() != Some(FileType::Symlink) || !may_follow {
                if !remaining.is_empty() {
                    self.remember(&next);
                }
                current = next;
                continue;
            }
            symlinks_crossed += 1;
            let tracee = tracee.filter(|_| symlinks_crossed <= MAX_SYMLINKS).ok_or(Errno::LOOP)?;
            if let Some(file) = self.pathless_file_behind(&next) {
                current = ResolvedPath {
                    stat: Some(fs::fstat(&file)?),
                    open_file: Some(file.into()),
                    access: Access::ALL,
                    is_mount_point: true,
                    ..next
                };
                continue;
            }
            let target = self.read_link(tracee, &next)?;
            if target.is_absolute() {
                current = self.start_of(&target, &mut remaining)?;
            } else {
                remaining.extend(names_in_reverse(&target).map(OsStr::to_owned));
            }
        }
        current.has_crossed_copy |= has_crossed_copy;
        Ok(current)
    }

    /// The folder from which to follow the absolute `path`. The names after it go onto `remaining`.
    fn start_of(&self, path: &Path, remaining: &mut Vec<OsString>) -> Result<ResolvedPath> {
        let in_copy = below(path, &self.layout.copies).and_then(|_| self.guards.in_sandbox(path));
        let path = in_copy.as_deref().unwrap_or(path);
        let known = path
            .ancestors()
            .skip(1)
            .take(3)
            .find_map(|folder| Some((self.recall(folder)?, below(path, folder)?)));
        let (start, rest) = match known {
            Some(known) => known,
            None => (self.look_up("/".into(), None)?, path),
        };
        remaining.extend(names_in_reverse(rest).map(OsStr::to_owned));
        Ok(start)
    }

    /// A copy's place may move while its folder on the host stays, and a process may end.
    fn remember(&self, folder: &ResolvedPath) {
        if folder.file_type() != Some(FileType::Directory)
            || folder.has_crossed_copy
            || folder.path.starts_with("/proc")
        {
            return;
        }
        let mut folders = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        if folders.len() == MAX_CACHED {
            folders.clear();
        }
        folders.insert(folder.path.clone().into(), folder.clone());
    }

    fn recall(&self, path: &Path) -> Option<ResolvedPath> {
        let known = self
            .folders
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(path.as_os_str())?
            .clone();
        let now = fs::fstat(known.handle().ok()?).ok()?;
        (FileId::of(&now) == FileId::of(&known.stat?))
            .then_some(ResolvedPath { stat: Some(now), ..known })
    }

    /// Looks at `path`, which is directly in `folder`, without following a symlink.
    fn look_up(&self, path: PathBuf, folder: Option<&ResolvedPath>) -> Result<ResolvedPath> {
        if is_foreign_process(&path) {
            return Err(Errno::NOENT);
        }
        let entry = self.layout.entry_at(&path);
        // Like a mount, an entry has its own access, whatever the folder around it has.
        let (mut on_host, mut access) = match (entry, folder) {
            (Some(entry), _) => (entry.source.to_path_buf(), entry.access),
            (None, Some(folder)) => {
                (folder.on_host.join(path.file_name().unwrap_or_default()), folder.access)
            }
            (None, None) => return Err(Errno::NOENT),
        };
        let open_file = self
            .open_files
            .iter()
            .find(|file| file.path.as_ref() == Some(&path))
            .map(|file| file.fd.clone());
        let stat = match &open_file {
            Some(file) => fs::fstat(file),
            None => fs::lstat(&on_host),
        };
        let mut stat = match stat {
            Err(Errno::NOENT) => None,
            other => Some(other?),
        };
        let folder_id = folder.and_then(|folder| folder.stat.as_ref()).map(FileId::of);
        let guard = stat.and_then(|stat| self.guards.of(&on_host, FileId::of(&stat), folder_id));

        // The host's path of a private folder leads through the state folder, which is covered.
        // That one way through is open.
        let is_in_covered =
            folder.is_some_and(|folder| folder.is_covered) && !self.layout.is_private(&path);
        if is_in_covered && !self.layout.leads_to_private(&path) {
            return Err(Errno::ACCESS);
        }

        let mut is_covered = is_in_covered;
        match &guard {
            None | Some(Guard::Protected(Protection::NoRename)) => {}
            Some(Guard::Protected(Protection::ReadOnly)) => access.write = false,
            Some(Guard::Protected(cover)) => {
                access.write = false;
                is_covered = true;
                if *cover == Protection::CoveredFile {
                    // As with namespaces, the cover looks like a device, which git does not record.
                    on_host = "/dev/null".into();
                }
            }
            Some(Guard::Substituted(copy)) => {
                copy.note_seen_at(&path);
                (on_host, access) = (copy.source.clone(), copy.access);
                stat = Some(fs::lstat(&on_host)?);
            }
        }
        Ok(ResolvedPath {
            access,
            is_covered,
            is_mount_point: guard.is_some() || self.layout.leads_to_entry(&path),
            has_crossed_copy: matches!(guard, Some(Guard::Substituted(_)))
                || folder.is_some_and(|folder| folder.has_crossed_copy),
            path,
            on_host,
            open_file,
            stat,
        })
    }

    /// If `link` is in `/proc/PID/fd`, and its file is the sandbox's own but has no path there,
    /// returns that file. Any other such link is followed by its text, so that a descriptor gives
    /// no more access than its path does.
    fn pathless_file_behind(&self, link: &ResolvedPath) -> Option<OwnedFd> {
        let folder = link.path.parent()?;
        if !folder.starts_with("/proc") || !folder.ends_with("fd") {
            return None;
        }
        let file = fs::open(&link.on_host, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let stat = fs::fstat(&file).ok()?;
        if file_type(&stat) == FileType::Directory {
            return None;
        }
        let id = FileId::of(&stat);
        let name = into_path(fs::readlink(descriptors::path_of(&file), Vec::new()).ok()?);

        // The kernel names a pipe or a socket like `pipe:[1234]`.
        let is_anonymous = name.is_relative();
        let is_memfd = name.as_os_str().as_bytes().starts_with(b"/memfd:");
        let is_unlinked = stat.st_nlink == 0 && (is_memfd || self.was_writable(&name, id));
        if is_anonymous || is_unlinked || self.is_open_file(id) { Some(file) } else { None }
    }

    /// Whether the sandbox could write to a deleted file before. `name` is the kernel's for it.
    fn was_writable(&self, name: &Path, id: FileId) -> bool {
        let Some(on_host) = name.as_os_str().as_bytes().strip_suffix(b" (deleted)") else {
            return false;
        };
        let on_host = Path::new(OsStr::from_bytes(on_host));
        let path = match below(on_host, &self.layout.root) {
            Some(rest) => Path::new("/").join(rest),
            None => on_host.to_owned(),
        };
        // Its folder may have been deleted too.
        let folder = path
            .ancestors()
            .skip(1)
            .find_map(|level| self.resolve_exactly(level).ok().filter(ResolvedPath::exists));
        !self.guards.had(id) && folder.is_some_and(|folder| folder.check_writable().is_ok())
    }

    fn is_open_file(&self, id: FileId) -> bool {
        self.open_files
            .iter()
            .any(|file| fs::fstat(&file.fd).is_ok_and(|stat| FileId::of(&stat) == id))
    }
}

/// Whether `path` is `/proc/PID` for a process outside the sandbox.
fn is_foreign_process(path: &Path) -> bool {
    let name = below(path, Path::new("/proc")).and_then(Path::to_str);
    let id = name.and_then(|name| name.parse::<u32>().ok());
    id.is_some_and(|id| !processes::is_in_sandbox(id))
}

/// `Path::components` would drop a `.`, which the kernel accepts only after a folder.
fn names_in_reverse(path: &Path) -> impl Iterator<Item = &OsStr> {
    let names = path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/');
    names.filter(|name| !name.is_empty()).map(OsStr::from_bytes)
}

fn into_path(text: CString) -> PathBuf {
    OsString::from_vec(text.into_bytes()).into()
}
