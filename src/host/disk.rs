//! Reads the host's disk, where the agent may have put anything in a file's place.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags, openat2, statx};
use rustix::io::Errno;

use crate::policy::{Disk, Entry, Found, ResolvedPath};

/// The kernel reads no more of a script's first line.
const MAX_SHEBANG: u64 = 256;

pub struct RealDisk;

impl Disk for RealDisk {
    fn entry(&self, path: &Path) -> Entry {
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => {
                fs::read_link(path).map_or(Entry::Missing, Entry::Symlink)
            }
            Ok(found) if found.is_dir() => Entry::Folder,
            Ok(found) if found.is_file() => Entry::File {
                is_executable: found.mode() & 0o111 != 0,
                id: (found.dev(), found.ino()),
            },
            Ok(_) => Entry::Special,
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Entry::Forbidden,
            Err(_) => Entry::Missing,
        }
    }

    fn shebang(&self, script: &Path) -> Option<String> {
        let start = read_start(script, MAX_SHEBANG)?;
        let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        Some(String::from_utf8_lossy(line).into_owned())
    }

    fn resolve_from(&self, base: &Path, path: &Path) -> ResolvedPath {
        without_symlinks(&base.join(path))
            .unwrap_or_else(|| ResolvedPath::follow(base, path, |level| self.entry(level)))
    }
}

/// Most paths have no symlink and no `..`, which one system call shows.
fn without_symlinks(path: &Path) -> Option<ResolvedPath> {
    if path.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let target: PathBuf = path.components().collect();
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let found = match openat2(CWD, &target, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(_) => Found::Yes,
        Err(Errno::NOENT) => Found::No,
        Err(_) => return None,
    };
    Some(ResolvedPath { target, found, symlinks_crossed: Vec::new() })
}

pub fn resolve(path: &Path) -> ResolvedPath {
    RealDisk.resolve(path)
}

/// The device, the inode, and the time of birth, which tells a file from a later one with that inode.
pub type Inode = (u64, u64, Option<SystemTime>);

/// That of `path` itself.
pub fn inode(path: &Path) -> Option<Inode> {
    path.symlink_metadata().ok().map(|found| inode_of(&found))
}

pub fn inode_of(found: &fs::Metadata) -> Inode {
    (found.dev(), found.ino(), found.created().ok())
}

/// A name for one file or folder, wherever it is moved. The time of birth tells it from a later one
/// with the same inode.
pub fn identity(file: impl AsFd) -> io::Result<String> {
    let stat = statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::INO | StatxFlags::BTIME)?;
    Ok(format!("{}-{}-{}", stat.stx_ino, stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec))
}

/// Opens a folder, by a path that must have no symlink in it.
pub fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// Whether this user owns `path`, so that a sandbox may change its mode.
pub fn is_ours(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw())
}

/// It does not block on a named pipe.
pub fn open_regular(file: &Path) -> io::Result<File> {
    let opened =
        File::from(rustix::fs::open(file, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    if !opened.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(opened)
}

/// The whole of a regular file, by a path that must have no symlink in it.
pub fn read_exactly(file: &Path, most: u64) -> io::Result<Vec<u8>> {
    read_all(&open_exactly(file, OFlags::RDONLY)?, most)
}

pub fn read_all(file: &File, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(most + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > most {
        return Err(io::Error::new(
            ErrorKind::FileTooLarge,
            format!("it is over {} MiB", most >> 20),
        ));
    }
    Ok(bytes)
}

/// Opens a regular file, by a path that must have no symlink in it.
pub fn open_exactly(file: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mode = if flags.contains(OFlags::CREATE) { Mode::from(0o666) } else { Mode::empty() };
    let opened = File::from(openat2(CWD, file, flags, mode, ResolveFlags::NO_SYMLINKS)?);
    if !opened.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(opened)
}

/// At most the first `most` bytes of a regular file.
pub fn read_start(file: &Path, most: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    open_regular(file).ok()?.take(most).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
