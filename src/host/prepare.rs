//! All that wardsh makes, changes or removes on the host in order to run a sandbox.
//!
//! Beside this, it writes only its own records: the ledger, the audit log and saved output.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use super::git::commondir::{self, Watched};
use super::git::includes::cannot_protect;
use super::git::reserved;
use super::scan::GitNeeds;
use super::scan::walk::Listings;
use super::workspace::ROOT_LINK;
use super::{disk, harness};
use crate::dirs::{private_folder, unwritable};
use crate::failure::{Cannot, Result};
use crate::policy::Workspace;
use crate::sandbox::descriptors;

/// How often, and after what pause, to try a file that another call is making or removing.
const ATTEMPTS: usize = 200;
const PAUSE: Duration = Duration::from_millis(5);

/// Makes the workspace's folders in the state folder, and the writable paths that are missing.
/// One that cannot be made is dropped from the workspace.
pub fn workspace_folders(workspace: &mut Workspace) -> Result<()> {
    if !workspace.outputs().exists() {
        private_folder(&workspace.outputs())?;
        // Another call may have been first.
        let _ = std::os::unix::fs::symlink(&workspace.root, workspace.state.join(ROOT_LINK));
    }
    // The agent may have closed it.
    let tmp = workspace.tmp();
    if std::fs::set_permissions(&tmp, Permissions::from_mode(0o700)).is_err() {
        private_folder(&tmp)?;
        // Better to fail now than halfway through a command that needs /tmp.
        fs::access(&tmp, fs::Access::WRITE_OK).map_err(|cause| unwritable(&tmp, cause))?;
    }
    workspace.writable.retain(|path| path.exists() || std::fs::create_dir_all(path).is_ok());
    Ok(())
}

/// Makes the shell's own folders, and opens those that the agent has closed.
pub fn private_folders(folders: &[(PathBuf, PathBuf)]) -> Result<()> {
    for (_, folder) in folders {
        if std::fs::set_permissions(folder, Permissions::from_mode(0o700)).is_err() {
            private_folder(folder)?;
        }
    }
    Ok(())
}

/// If one were missing, the agent could make it and put the next call's registry there.
pub fn config_folders(folders: &[PathBuf]) -> Result<()> {
    folders.iter().try_for_each(|folder| private_folder(folder))
}

/// Makes those that are missing empty, so that the agent cannot make them. A folder ends in a slash.
pub fn harness_settings(home: &Path, settings: &[String]) -> Result<()> {
    for written in settings {
        let path = harness::in_home(home, written);
        if path.symlink_metadata().is_ok() {
            continue;
        }
        let made = if written.ends_with('/') {
            std::fs::create_dir_all(&path)
        } else {
            let text = if written.ends_with(".json") { "{}\n" } else { "" };
            std::fs::create_dir_all(path.parent().unwrap_or(home))
                .and_then(|()| std::fs::write(&path, text))
        };
        made.cannot(format_args!("make {}", path.display()))?;
    }
    Ok(())
}

/// Only speed is lost if this fails.
pub fn save_listings(all: Vec<Listings>) {
    for Listings { file, bytes } in all {
        let _ =
            tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file)).and_then(|mut new| {
                new.write_all(&bytes)?;
                Ok(new.persist(&file)?)
            });
    }
}

/// Keeps git's files as a scan needs them. Dropping it removes those that were reserved, unless
/// another call still relies on them.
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
            match std::fs::create_dir(folder) {
                Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                    return Err(cannot_protect(folder, cause));
                }
                _ => {}
            }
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

/// A file of git's configuration that stays in place while a call runs. Removing a reserved file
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
    file.write_all(reserved::text(folders_made).as_bytes())?;
    Ok(file)
}
