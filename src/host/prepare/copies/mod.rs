//! Keeps each substitute's copy up to date, and carries over those of the agent's changes that may
//! reach the real file.
//!
//! Each kind compares three things: the real file, the copy, and the *base*, which is what the real
//! one gave when they were last compared. Where both have changed, the person's change wins.

mod folder;
mod git_config;
mod login;
mod settings_file;
mod store;
mod twin;

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::OFlags;

use self::store::Store;
pub use self::store::overwrite;
pub use self::twin::hidden;
use super::folders::make_below;
use crate::host::disk;
use crate::host::notice::Notice;
use crate::host::substitute::{BASE, Kind, Substitute};
use crate::policy::{Protections, Workspace};
use crate::sandbox::descriptors::path_of;

/// Who has written a file's new text.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Shell,
    /// It sees the base, and not the copy.
    Tool,
}

pub fn sync(
    substitute: &Substitute,
    workspace: &Workspace,
    protections: &Protections,
) -> io::Result<Vec<Notice>> {
    let store = Store::lock(substitute, workspace)?;
    if substitute.is_folder() { folder::sync(&store, protections) } else { sync_file(&store) }
}

/// Gives a file new text, as a rename onto it would.
pub fn replace(
    substitute: &Substitute,
    workspace: &Workspace,
    text: &[u8],
    writer: Writer,
) -> io::Result<Vec<Notice>> {
    let store = Store::lock(substitute, workspace)?;
    // An earlier change must not fail with this one.
    let mut notices = sync_file(&store)?;
    match (writer, &substitute.kind) {
        (Writer::Tool, Kind::GitConfig { .. }) => git_config::take_from_tool(&store, text)?,
        _ => store.write_copy(text)?,
    }
    notices.extend(sync_file(&store)?);
    Ok(notices)
}

/// Stands for the removal of a file.
pub fn empty(substitute: &Substitute, workspace: &Workspace) -> io::Result<()> {
    Store::lock(substitute, workspace)?.write_copy(b"")
}

/// Opens an emptied copy in the place of a new file.
pub fn open_emptied(substitute: &Substitute, flags: OFlags) -> io::Result<File> {
    let file = disk::open_exactly(&substitute.copy(), flags & OFlags::RWMODE)?;
    rustix::fs::fcntl_setfl(&file, flags & OFlags::APPEND)?;
    Ok(file)
}

/// Makes the next scan give the missing settings at `path` a copy. An empty file would not count.
pub fn begin_settings(path: &Path, is_folder: bool, workspace: &Workspace) -> io::Result<()> {
    if is_folder {
        return make_below("/".as_ref(), path).map(drop);
    }
    let substitute = Substitute::new(workspace, path, None, Kind::Settings { is_folder });
    let store = Store::lock(&substitute, workspace)?;
    store.write_copy(b"\n")?;
    store.write_record(BASE, b"")
}

/// Removes a file or folder of a repository that the agent made and is deleting.
pub fn remove_real(substitute: &Substitute) -> io::Result<()> {
    let (folder, name) = substitute
        .path
        .parent()
        .zip(substitute.path.file_name())
        .ok_or(io::ErrorKind::InvalidInput)?;
    let folder = disk::open_folder(folder)?;
    let path = Path::new(&path_of(&folder)).join(name);
    if substitute.is_folder() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }
}

fn sync_file(store: &Store) -> io::Result<Vec<Notice>> {
    match &store.substitute.kind {
        Kind::Twin { credential_keys } => twin::sync(store, credential_keys),
        Kind::GitConfig { is_repositorys } => git_config::sync(store, *is_repositorys),
        Kind::Attributes { added } => settings_file::sync(store, added),
        Kind::Settings { .. } | Kind::Hooks { .. } => settings_file::sync(store, b""),
        Kind::Login(login) => login::sync(store, login).map(|()| Vec::new()),
    }
}
