//! Creates an entry in one of the shell's own folders, where the agent may have taken its name.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, RenameFlags};
use rustix::io::{Errno, Result};

use super::descriptors;

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Folder,
    File,
    Symlink(&'a Path),
}

/// What is there stays if it will do. Otherwise it is moved aside, unless it holds nothing.
pub fn create(folder: &OwnedFd, name: &OsStr, wanted: Wanted) -> Result<()> {
    // The agent may have closed the folder.
    let mode = Mode::from_raw_mode(fs::fstat(folder)?.st_mode);
    if !mode.contains(Mode::RWXU) {
        let _ = fs::chmod(descriptors::path_of(folder), mode | Mode::RWXU);
    }
    match try_create(folder, name, wanted) {
        Err(Errno::EXIST) => {}
        other => return other,
    }
    let found = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    match (FileType::from_raw_mode(found.st_mode), wanted) {
        (FileType::Directory, Wanted::Folder) | (FileType::RegularFile, Wanted::File) => {
            return Ok(());
        }
        (FileType::Symlink, Wanted::Symlink(target))
            if fs::readlinkat(folder, name, Vec::new())?.as_bytes()
                == target.as_os_str().as_bytes() =>
        {
            return Ok(());
        }
        (FileType::Directory, _) if fs::unlinkat(folder, name, AtFlags::REMOVEDIR).is_ok() => {}
        (FileType::Symlink, _) => fs::unlinkat(folder, name, AtFlags::empty())?,
        (FileType::RegularFile, _) if found.st_size == 0 => {
            fs::unlinkat(folder, name, AtFlags::empty())?
        }
        _ => {
            let mut aside = name.to_owned();
            aside.push(format!(".moved-{}", found.st_ino));
            fs::renameat_with(folder, name, folder, aside, RenameFlags::NOREPLACE)?;
        }
    }
    match try_create(folder, name, wanted) {
        // Another call has been quicker.
        Err(Errno::EXIST) => Ok(()),
        other => other,
    }
}

fn try_create(folder: &OwnedFd, name: &OsStr, wanted: Wanted) -> Result<()> {
    match wanted {
        Wanted::Folder => fs::mkdirat(folder, name, Mode::from(0o755)),
        Wanted::File => fs::mknodat(folder, name, FileType::RegularFile, Mode::from(0o600), 0),
        Wanted::Symlink(target) => fs::symlinkat(target, folder, name),
    }
}
