//! Resolves a path as the sandbox sees it, one name at a time, as the kernel would over the mounts.

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags, Stat};
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};

use super::layout::{Layout, below};
use super::processes;
use super::resolved_path::{FileId, ResolvedPath, file_type, open_exactly};
use crate::policy::{Access, Protection};
use crate::sandbox::descriptors;
use crate::sandbox::tracee::Tracee;

/// The kernel's own limit.
const MAX_SYMLINKS: usize = 40;

pub struct View {
    pub layout: Layout,
    protections_by_path: HashMap<PathBuf, Protection>,
    /// A protection also holds for its file under any other name, because a folder above it may be
    /// moved, and some file systems ignore case.
    protections_by_file: HashMap<FileId, ProtectedFile>,
    open_files: Vec<OpenFile>,
}

struct ProtectedFile {
    protection: Protection,
    /// This keeps the inode's number from being given to another file.
    _handle: OwnedFd,
}

/// A file that the sandbox may open though it is in no folder of the layout: the credential, the
/// terminal, or one of the program's streams.
struct OpenFile {
    /// Without a path, it is reached only through `/proc/PID/fd`.
    path: Option<PathBuf>,
    fd: OwnedFd,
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
            protections_by_path: HashMap::new(),
            protections_by_file: HashMap::new(),
            open_files: Vec::new(),
        }
    }

    pub fn add_open_file(&mut self, path: Option<&Path>, fd: OwnedFd) {
        self.open_files.push(OpenFile { path: path.map(Path::to_owned), fd });
    }

    /// Of two protections for one file, the stricter holds.
    pub fn protect(&mut self, path: &Path, protection: Protection) -> Result<()> {
        let handle = match open_exactly(path, OFlags::PATH, Mode::empty()) {
            // The file has gone since the scan.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()),
            // Root's scan sees into a folder that is closed to the proxy. The agent could open that
            // again, so all of it is covered.
            Err(Errno::ACCESS) => {
                return self
                    .protect(path.parent().ok_or(Errno::ACCESS)?, Protection::CoveredFolder);
            }
            other => other?,
        };
        let id = FileId::of(&fs::fstat(&handle)?);
        let file = self
            .protections_by_file
            .entry(id)
            .or_insert(ProtectedFile { protection, _handle: handle });
        file.protection = file.protection.max(protection);
        self.protections_by_path.insert(path.to_owned(), file.protection);
        Ok(())
    }

    /// A path that is no longer listed loses its protection, but the file that was there keeps it.
    pub fn update_protections(&mut self, protections: &[(&Path, Protection)]) -> Result<()> {
        self.protections_by_path.clear();
        for (path, protection) in protections {
            self.protect(path, *protection)?;
        }
        Ok(())
    }

    /// Resolves an absolute path. Its last name need not exist.
    pub fn resolve(&self, tracee: &Tracee, path: &Path, last: LastLink) -> Result<ResolvedPath> {
        let must_be_folder = path.as_os_str().as_bytes().ends_with(b"/");
        let follows_last = match last {
            LastLink::Follow => true,
            LastLink::NoFollow => must_be_folder,
            LastLink::Entry => false,
        };
        let names = names_in_reverse(path);
        let ends_in_name = names.first().is_some_and(|name| name != "." && name != "..");

        let mut resolved = self.walk(tracee, names, follows_last)?;
        if must_be_folder && resolved.file_type().is_some_and(|kind| kind != FileType::Directory) {
            return Err(Errno::NOTDIR);
        }
        // `rmdir a/.` must not remove `a`.
        if last == LastLink::Entry && !ends_in_name {
            resolved.is_mount_point = true;
        }
        Ok(resolved)
    }

    /// The target of the symlink `link`, as the tracee would read it.
    pub fn read_link(&self, tracee: &Tracee, link: &ResolvedPath) -> Result<PathBuf> {
        link.check_readable()?;
        match link.path.as_os_str().as_bytes() {
            // The kernel would give the proxy's own ids for these two.
            b"/proc/self" => Ok(tracee.process_id()?.to_string().into()),
            b"/proc/thread-self" => {
                Ok(format!("{}/task/{}", tracee.process_id()?, tracee.syscall.pid).into())
            }
            _ => Ok(into_path(fs::readlinkat(link.handle()?, "", Vec::new())?)),
        }
    }

    /// `remaining` is a stack of names, with the next one on top.
    fn walk(
        &self,
        tracee: &Tracee,
        mut remaining: Vec<OsString>,
        follows_last: bool,
    ) -> Result<ResolvedPath> {
        // This goes from the root, which is never removed, down to the current folder.
        let mut trail = vec![self.look_up("/".into(), None)?];
        let mut symlinks_crossed = 0;
        while let Some(name) = remaining.pop() {
            let folder = trail.last().ok_or(Errno::NOENT)?;
            match folder.file_type() {
                Some(FileType::Directory) => {}
                Some(_) => return Err(Errno::NOTDIR),
                None => return Err(Errno::NOENT),
            }
            if name == "." {
                continue;
            }
            if name == ".." {
                if trail.len() > 1 {
                    trail.pop();
                }
                continue;
            }

            let next = self.look_up(folder.path.join(name), Some(folder))?;
            let may_follow = follows_last || !remaining.is_empty();
            if next.file_type() != Some(FileType::Symlink) || !may_follow {
                trail.push(next);
                continue;
            }
            symlinks_crossed += 1;
            if symlinks_crossed > MAX_SYMLINKS {
                return Err(Errno::LOOP);
            }
            if let Some(file) = self.pathless_file_behind(&next) {
                trail.push(ResolvedPath {
                    stat: Some(fs::fstat(&file)?),
                    open_file: Some(file),
                    access: Access::ALL,
                    is_mount_point: true,
                    ..next
                });
                continue;
            }
            let target = self.read_link(tracee, &next)?;
            if target.is_absolute() {
                trail.truncate(1);
            }
            remaining.extend(names_in_reverse(&target));
        }
        trail.pop().ok_or(Errno::NOENT)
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
        let open_file = self.open_file_at(&path)?;
        let stat = match &open_file {
            Some(file) => fs::fstat(file),
            None => fs::lstat(&on_host),
        };
        let stat = match stat {
            Err(Errno::NOENT) => None,
            other => Some(other?),
        };
        let protection = stat.and_then(|stat| self.protection_of(&path, &stat));

        // The host's path of a private folder leads through the state folder, which is covered.
        // That one way through is open.
        let is_in_covered =
            folder.is_some_and(|folder| folder.is_covered) && !self.layout.is_private(&path);
        if is_in_covered && !self.layout.leads_to_private(&path) {
            return Err(Errno::ACCESS);
        }

        access.write &= !forbids_writing(protection);
        if protection == Some(Protection::CoveredFile) {
            // As with namespaces, the cover looks like a device, which git does not record.
            on_host = "/dev/null".into();
        }
        Ok(ResolvedPath {
            access,
            is_covered: is_in_covered || is_cover(protection),
            is_mount_point: protection.is_some() || self.layout.leads_to_entry(&path),
            path,
            on_host,
            open_file,
            stat,
        })
    }

    fn protection_of(&self, path: &Path, stat: &Stat) -> Option<Protection> {
        let by_file = self.protections_by_file.get(&FileId::of(stat)).map(|file| file.protection);
        let by_path = self.protections_by_path.get(path).copied();
        by_file.max(by_path)
    }

    fn open_file_at(&self, path: &Path) -> Result<Option<OwnedFd>> {
        match self.open_files.iter().find(|file| file.path.as_deref() == Some(path)) {
            Some(file) => Ok(Some(fcntl_dupfd_cloexec(&file.fd, 0)?)),
            None => Ok(None),
        }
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
        let (entry, _) = self.layout.find(&path);
        let is_protected = self.protections_by_file.contains_key(&id)
            || path
                .ancestors()
                .any(|part| forbids_writing(self.protections_by_path.get(part).copied()));
        entry.access.write && !is_protected
    }

    fn is_open_file(&self, id: FileId) -> bool {
        self.open_files
            .iter()
            .any(|file| fs::fstat(&file.fd).is_ok_and(|stat| FileId::of(&stat) == id))
    }
}

fn forbids_writing(protection: Option<Protection>) -> bool {
    protection == Some(Protection::ReadOnly) || is_cover(protection)
}

fn is_cover(protection: Option<Protection>) -> bool {
    matches!(protection, Some(Protection::CoveredFile | Protection::CoveredFolder))
}

/// Whether `path` is `/proc/PID` for a process outside the sandbox.
fn is_foreign_process(path: &Path) -> bool {
    let name = below(path, Path::new("/proc")).and_then(Path::to_str);
    let id = name.and_then(|name| name.parse::<u32>().ok());
    id.is_some_and(|id| !processes::is_in_sandbox(id))
}

/// `Path::components` would drop a `.`, which the kernel accepts only after a folder.
fn names_in_reverse(path: &Path) -> Vec<OsString> {
    let names = path.as_os_str().as_bytes().rsplit(|&byte| byte == b'/');
    names.filter(|name| !name.is_empty()).map(|name| OsStr::from_bytes(name).to_owned()).collect()
}

fn into_path(text: CString) -> PathBuf {
    OsString::from_vec(text.into_bytes()).into()
}
