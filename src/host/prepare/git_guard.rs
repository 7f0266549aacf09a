//! Keeps the files that git and the harnesses obey as a scan needs them, while a sandbox runs.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use super::folders;
use crate::failure::Result;
use crate::host::disk;
use crate::host::git::commondir::{self, Watched};
use crate::host::git::includes::cannot_protect;
use crate::host::git::reserved;
use crate::host::scan::GitNeeds;
use crate::policy::Workspace;
use crate::sandbox::descriptors;

/// How often, and after what pause, to try a file that another call is making or removing.
const ATTEMPTS: usize = 200;
const PAUSE: Duration = Duration::from_millis(5);

/// Dropping it removes the files that were reserved, unless another call still relies on them.
pub struct GitGuard {
    watched: Vec<Watched>,
    reservations: Vec<Reservation>,
}

impl GitGuard {
    pub fn new(needs: GitNeeds, workspace: &Workspace) -> Result<Self> {
        for watched in needs.watched.iter().filter(|watched| !watched.record.exists()) {
            // On a full disk reads still run, and this call still cleans up after itself.
            let _ = File::create(&watched.record);
        }
        for folder in &needs.hooks_folders {
            folders::make_below(Path::new("/"), folder)
                .map_err(|cause| cannot_protect(folder, cause))?;
        }
        let mut guard = Self { watched: needs.watched, reservations: Vec::new() };
        for file in &needs.config_files {
            // A file that is itself a writable path exists, and cannot be removed from inside.
            let Some(top) =
                workspace.writable.iter().find(|top| file.starts_with(top) && *top != file)
            else {
                continue;
            };
            match Reservation::hold(file, top) {
                Ok(reservation) => guard.reservations.push(reservation),
                // Another user's file is no reservation of ours.
                Err(cause)
                    if cause.kind() == ErrorKind::PermissionDenied
                        && file.exists()
                        && !disk::is_ours(file) => {}
                Err(cause) => return Err(cannot_protect(file, cause)),
            }
        }
        Ok(guard)
    }

    /// Removes each `commondir` that a call has planted, and says so.
    pub fn remove_redirections(&self) -> Vec<String> {
        self.watched.iter().filter_map(remove_redirection).collect()
    }
}

impl Drop for GitGuard {
    /// The last first, since a later file may lie in a folder that was made for an earlier one.
    fn drop(&mut self) {
        self.reservations.iter().rev().for_each(Reservation::release);
    }
}

fn remove_redirection(Watched { path, folder, .. }: &Watched) -> Option<String> {
    let held = descriptors::path_of(folder);
    let remove = || fs::unlinkat(folder, commondir::NAME, AtFlags::empty());
    let mut removed = remove();
    if removed == Err(Errno::ACCESS) {
        // The call may have closed the folder behind itself.
        let mode = Mode::from_raw_mode(fs::fstat(folder).ok()?.st_mode);
        fs::chmod(&held, mode | Mode::RWXU).ok()?;
        removed = remove();
        let _ = fs::chmod(&held, mode);
    }
    let file = || std::fs::read_link(&held).unwrap_or(path.clone()).join(commondir::NAME);
    match removed {
        Ok(()) => Some(format!(
            "removed {}: git's configuration and hooks cannot be redirected",
            file().display()
        )),
        Err(Errno::NOENT | Errno::ROFS) => None,
        Err(cause) => Some(format!(
            "cannot remove {}: {cause}. Ask the operator to remove it before they run git",
            file().display()
        )),
    }
}

/// A file of settings that stays in place while a call runs. Removing a reserved file
/// would lift another call's protection, so each call holds a shared lock, and the last removes it.
struct Reservation {
    /// From the top folder down to the file, each entry by its open folder and its name.
    entries: Vec<(OwnedFd, OsString)>,
    file: File,
}

impl Reservation {
    /// Holds the file at `path`, and reserves it if it is missing. No symlink below `top` is followed.
    fn hold(path: &Path, top: &Path) -> io::Result<Self> {
        let is_contended = |cause: &io::Error| {
            matches!(
                cause.kind(),
                ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::WouldBlock
            )
        };
        for _ in 0..ATTEMPTS {
            match Self::new(path, top) {
                Err(cause) if is_contended(&cause) => std::thread::sleep(PAUSE),
                held => return held,
            }
        }
        Err(io::Error::other("another process keeps it locked"))
    }

    fn new(path: &Path, top: &Path) -> io::Result<Self> {
        let mut names = path.strip_prefix(top).map_err(io::Error::other)?.iter();
        let name = names.next_back().ok_or(Errno::ISDIR)?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut folder = fs::open(top, flags, Mode::empty())?;
        let mut entries = Vec::new();
        let mut folders_made = 0;
        for name in names {
            let mut inner = fs::openat(&folder, name, flags, Mode::empty());
            if matches!(inner, Err(Errno::NOENT)) {
                fs::mkdirat(&folder, name, Mode::from(0o777))?;
                folders_made += 1;
                inner = fs::openat(&folder, name, flags, Mode::empty());
            }
            entries.push((std::mem::replace(&mut folder, inner?), name.to_owned()));
        }
        let file = open_or_make(&folder, name, folders_made)?;
        // Where the file system has no locks, nobody gets the one that it takes to remove the file.
        if fs::flock(&file, FlockOperation::NonBlockingLockShared) == Err(Errno::WOULDBLOCK) {
            return Err(Errno::WOULDBLOCK.into());
        }
        entries.push((folder, name.to_owned()));
        let reservation = Self { entries, file };
        if reservation.is_in_place() { Ok(reservation) } else { Err(Errno::NOENT.into()) }
    }

    fn is_in_place(&self) -> bool {
        let Some((folder, name)) = self.entries.last() else { return false };
        match (fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW), fs::fstat(&self.file)) {
            (Ok(there), Ok(held)) => there.st_dev == held.st_dev && there.st_ino == held.st_ino,
            _ => false,
        }
    }

    fn release(&self) {
        // A fork may share the descriptor, so closing it might not end the lock.
        let _ = fs::flock(&self.file, FlockOperation::Unlock);
        let Some(folders_made) = reserved::folders_made(&self.file) else { return };
        if fs::flock(&self.file, FlockOperation::NonBlockingLockExclusive).is_err() {
            return;
        }
        if let Some(((folder, name), above)) = self.entries.split_last()
            && self.is_in_place()
        {
            let _ = fs::unlinkat(folder, name, AtFlags::empty());
            // One that has gained other files stays.
            for (folder, name) in above.iter().rev().take(folders_made) {
                let _ = fs::unlinkat(folder, name, AtFlags::REMOVEDIR);
            }
        }
        let _ = fs::flock(&self.file, FlockOperation::Unlock);
    }
}

fn open_or_make(folder: &OwnedFd, name: &OsStr, folders_made: usize) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    match fs::openat(folder, name, flags, Mode::empty()) {
        Err(Errno::NOENT) => {}
        opened => return Ok(opened?.into()),
    }
    let flags = flags | OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
    let mut file = File::from(fs::openat(folder, name, flags, Mode::from(0o644))?);
    file.write_all(reserved::text(name.as_ref(), folders_made).as_bytes())?;
    Ok(file)
}
