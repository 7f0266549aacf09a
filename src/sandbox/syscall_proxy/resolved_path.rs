//! A path of the sandbox that has been resolved, and what may be done at its end.
//!
//! The errors are those that the mounts of the other back end would give.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

use crate::policy::Access;
use crate::sandbox::descriptors;

#[derive(Clone)]
pub struct ResolvedPath {
    /// The path in the sandbox. None of its folders is a symlink.
    pub path: PathBuf,
    pub on_host: PathBuf,
    /// This is set for a file that is reached by a descriptor, and not by `on_host`.
    pub open_file: Option<Arc<OwnedFd>>,
    /// This is `None` if there is no such file.
    pub stat: Option<Stat>,
    pub access: Access,
    pub is_covered: bool,
    /// Whether it is like a mount point, which cannot be renamed, replaced or removed.
    pub is_mount_point: bool,
    /// Whether the path has led through a copy, so that the kernel would follow it elsewhere.
    pub has_crossed_copy: bool,
}

/// What identifies a file under any of its names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(stat: &Stat) -> Self {
        Self { device: stat.st_dev, inode: stat.st_ino }
    }
}

pub fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// Opens a path of the host. It fails if a symlink has been put into the path since it was resolved.
pub fn open_exactly(path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(CWD, path, flags, mode, ResolveFlags::NO_SYMLINKS)
}

impl ResolvedPath {
    pub fn exists(&self) -> bool {
        self.stat.is_some()
    }

    pub fn file_type(&self) -> Option<FileType> {
        self.stat.as_ref().map(file_type)
    }

    pub fn is_device(&self) -> bool {
        matches!(self.file_type(), Some(FileType::CharacterDevice | FileType::BlockDevice))
    }

    /// This checks nothing. Call `check_readable` or `check_writable` first.
    pub fn open(&self, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        match &self.open_file {
            Some(file) => descriptors::reopen(file, flags - OFlags::NOFOLLOW - OFlags::CREATE),
            None => open_exactly(&self.on_host, flags, mode),
        }
    }

    /// An `O_PATH` descriptor, which keeps to this file whatever happens to its name.
    pub fn handle(&self) -> Result<OwnedFd> {
        self.open(OFlags::PATH, Mode::empty())
    }

    pub fn check_readable(&self) -> Result<()> {
        if self.is_covered { Err(Errno::ACCESS) } else { Ok(()) }
    }

    /// For the contents of a file, or the target of a symlink.
    pub fn check_contents_readable(&self) -> Result<()> {
        self.check_readable()?;
        let is_folder = self.file_type() == Some(FileType::Directory);
        if self.access.read || is_folder { Ok(()) } else { Err(Errno::ACCESS) }
    }

    pub fn check_writable(&self) -> Result<()> {
        self.check_readable()?;
        if self.access.write { Ok(()) } else { Err(Errno::ROFS) }
    }

    /// Returns the folder and the last name, if that name may be created, replaced or removed.
    pub fn changeable_entry(&self) -> Result<(OwnedFd, &OsStr)> {
        if self.is_mount_point {
            return Err(Errno::BUSY);
        }
        let folder = self.on_host.parent().ok_or(Errno::BUSY)?;
        let name = self.on_host.file_name().ok_or(Errno::BUSY)?;
        self.check_writable()?;
        let folder = open_exactly(folder, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?;
        Ok((folder, name))
    }
}
