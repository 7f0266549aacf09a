//! Keeps a file at a path for as long as any call relies on its guard.
//!
//! Only what exists can be made read-only. So where git would obey a file that is missing, wardsh
//! makes one that holds only a comment, and removes it afterwards. That comment is the evidence
//! that the file is wardsh's, also after a SIGKILL. Removing the file would lift the guard of
//! another call, so each call holds a shared lock on it and the last one removes it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

/// A number follows it.
const COMMENT: &str = "# git reads this file, so wardsh keeps an agent from making it. It goes when the call ends.\n\
    # Folders made for it: ";
const ATTEMPTS: usize = 200;
const PAUSE: Duration = Duration::from_millis(5);

/// Dropping the last one for a path removes what was made for it.
#[derive(Default)]
pub struct Reservations(Vec<Reservation>);

struct Reservation {
    path: PathBuf,
    /// From the top folder down to the file, each entry by its open folder and its name.
    entries: Vec<(OwnedFd, OsString)>,
    file: File,
}

impl Reservations {
    /// Holds the file at `path`, and makes it if it is missing. No link below `top` is followed.
    pub fn hold(&mut self, path: &Path, top: &Path) -> io::Result<()> {
        for _ in 0..ATTEMPTS {
            match Reservation::new(path, top) {
                // Another call is making it or removing it.
                Err(cause)
                    if matches!(
                        cause.kind(),
                        ErrorKind::NotFound | ErrorKind::AlreadyExists | ErrorKind::WouldBlock
                    ) =>
                {
                    std::thread::sleep(PAUSE)
                }
                made => return made.map(|reservation| self.0.push(reservation)),
            }
        }
        Err(io::Error::other("another process keeps it locked"))
    }

    /// The files that are wardsh's own.
    pub fn made(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(|held| held.folders_made().is_some()).map(|held| &held.path)
    }
}

impl Drop for Reservations {
    /// Last first, since a later file may lie in a folder that was made for an earlier one.
    fn drop(&mut self) {
        self.0.iter().rev().for_each(Reservation::release);
    }
}

impl Reservation {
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
        let reservation = Self { path: path.to_owned(), entries, file };
        if reservation.is_in_place() { Ok(reservation) } else { Err(Errno::NOENT.into()) }
    }

    fn is_in_place(&self) -> bool {
        let Some((folder, name)) = self.entries.last() else { return false };
        match (fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW), fs::fstat(&self.file)) {
            (Ok(there), Ok(held)) => there.st_dev == held.st_dev && there.st_ino == held.st_ino,
            _ => false,
        }
    }

    /// `None` unless the file is just as wardsh wrote it.
    fn folders_made(&self) -> Option<usize> {
        let mut text = [0; COMMENT.len() + 8];
        let length = self.file.read_at(&mut text, 0).ok().filter(|&read| read < text.len())?;
        let text = str::from_utf8(&text[..length]).ok()?;
        text.strip_prefix(COMMENT)?.strip_suffix('\n')?.parse().ok()
    }

    fn release(&self) {
        // A sandbox's first process is a fork, so closing the file might not end the lock.
        let _ = fs::flock(&self.file, FlockOperation::Unlock);
        let Some(folders_made) = self.folders_made() else { return };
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
    file.write_all(format!("{COMMENT}{folders_made}\n").as_bytes())?;
    Ok(file)
}
