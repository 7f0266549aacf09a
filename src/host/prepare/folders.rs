//! Makes the folders that a sandbox needs.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, FlockOperation, Mode, OFlags};

use crate::dirs::{private_folder, unwritable};
use crate::failure::{Cannot, Result};
use crate::host::scan::projects;
use crate::host::scan::walk::Listings;
use crate::host::workspace::ROOT_LINK;
use crate::host::{disk, evidence, harness};
use crate::policy::Workspace;

/// Makes and opens the folder `name` below `top`. No symlink is followed, since the agent could point
/// one anywhere.
pub fn make_below(top: &Path, name: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder = disk::open_folder(top)?;
    for part in name.components() {
        if let Component::Normal(part) = part {
            let _ = fs::mkdirat(&folder, part, Mode::from(0o777));
            folder = fs::openat(&folder, part, flags, Mode::empty())?;
        }
    }
    Ok(folder)
}

/// Makes the workspace's folders in the state folder, and the writable paths that are missing.
/// One that cannot be made is dropped from the workspace. Returns a lock against `wardsh clean`.
pub fn workspace_folders(workspace: &mut Workspace) -> Result<File> {
    private_folder(&workspace.state)?;
    let in_use =
        File::open(&workspace.state).map_err(|cause| unwritable(&workspace.state, cause))?;
    // Some file systems have no locks.
    let _ = fs::flock(&in_use, FlockOperation::LockShared);
    if !workspace.outputs().exists() {
        private_folder(&workspace.outputs())?;
        // Another call may have been first.
        let _ = std::os::unix::fs::symlink(&workspace.root, workspace.state.join(ROOT_LINK));
    }
    if !workspace.copies().exists() {
        private_folder(&workspace.copies())?;
    }
    // The agent may have closed it.
    let tmp = workspace.tmp();
    if std::fs::set_permissions(&tmp, Permissions::from_mode(0o700)).is_err() {
        private_folder(&tmp)?;
        // Better to fail now than halfway through a command that needs /tmp.
        fs::access(&tmp, fs::Access::WRITE_OK).map_err(|cause| unwritable(&tmp, cause))?;
    }
    workspace.writable.retain(|path| path.exists() || std::fs::create_dir_all(path).is_ok());
    Ok(in_use)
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

/// Makes each later scan protect the harness settings in `folder`.
pub fn record_project(workspace: &Workspace, folder: &Path) -> io::Result<()> {
    let records = projects::records(workspace);
    let link = records.join(hex::encode(evidence::digest(folder.as_os_str().as_encoded_bytes())));
    std::fs::create_dir_all(records)?;
    match std::os::unix::fs::symlink(folder, link) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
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
