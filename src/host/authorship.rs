//! Says which of the shell's changes to files are evidence that it has made a repository, or has
//! written a dotenv file.

use std::io;
use std::path::Path;

use rustix::fs::{Access, OFlags, RenameFlags, access};

use super::disk;
use super::git::repository;
use super::prepare::witness::{self, Write};
use super::prepared::{Host, locked};
use super::snapshot::Snapshot;
use crate::policy::NEW_REPOSITORY_FILES;
use crate::sandbox::Action;

/// The shell is about to do `action` to `path`, which is not protected.
pub fn note(host: &Host, snapshot: &Snapshot, path: &Path, action: &Action) -> io::Result<()> {
    let workspace = snapshot.workspace();
    let Some((folder, write)) = path.parent().zip(write_that_succeeds(snapshot, path, action))
    else {
        return Ok(());
    };
    if disk::inode(path).is_none() && is_new_git_folder(snapshot, folder, path) {
        return witness::record_repository(workspace, folder);
    }
    if !snapshot.names_dotenv(path) {
        return Ok(());
    }
    let mut witness = locked(&host.witness);
    // The person may have made that one a moment ago.
    if let Action::Rename { from, .. } = action
        && let Some(from) = snapshot.entry(from).filter(|from| snapshot.names_dotenv(from))
        && !witness.is_agents(workspace, &from, || snapshot.agent_knows(&from))
    {
        return Ok(());
    }
    witness.announce(workspace, path, write, || snapshot.agent_knows(path))
}

/// If one that fails were announced, the person's next write would pass for it.
fn write_that_succeeds(snapshot: &Snapshot, path: &Path, action: &Action) -> Option<Write> {
    let exists = disk::inode(path).is_some();
    let may_write = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    match action {
        Action::Open(flags)
            if !flags.intersects(OFlags::RWMODE)
                || flags.intersects(OFlags::PATH | OFlags::DIRECTORY) =>
        {
            None
        }
        Action::Open(flags) if exists => {
            (!flags.contains(OFlags::EXCL) && may_write(path)).then_some(Write::Open)
        }
        Action::Open(flags) => {
            (flags.contains(OFlags::CREATE) && may_write(path.parent()?)).then_some(Write::Create)
        }
        Action::Rename { flags, .. } if exists && flags.contains(RenameFlags::NOREPLACE) => None,
        Action::Rename { from, .. } => {
            let from =
                snapshot.entry(from).filter(|from| snapshot.workspace().is_writable(from))?;
            Some(Write::Rename(disk::inode(&from)?))
        }
        _ => None,
    }
}

/// Whether git would make `file` in `folder` only as it makes a repository or a worktree.
fn is_new_git_folder(snapshot: &Snapshot, folder: &Path, file: &Path) -> bool {
    let [config, gitdir] = NEW_REPOSITORY_FILES.map(|name| file.ends_with(name));
    let is_gits = folder.iter().any(|name| name.as_encoded_bytes().ends_with(b".git"));
    is_gits
        && snapshot.protection_at(folder).is_none()
        && (config || gitdir && repository::is_of_linked_worktree(folder))
}
