//! The files with which the shell's home folder starts: the user's settings, without their secrets.
//!
//! They are the agent's to change. wardsh keeps a copy of what it last put there, and so can tell
//! the agent's changes from the user's.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::fs;

use super::folders::make_below;
use crate::host::disk;
use crate::host::git::edit;
use crate::policy::Workspace;

const MAX_BYTES: u64 = 4 << 20;

pub struct HomeFile {
    /// Its path in the home folder.
    pub name: PathBuf,
    pub text: Vec<u8>,
}

/// A file that cannot be written is left out: the agent has put something of its own in the way.
pub fn update(workspace: &Workspace, files: &[HomeFile]) {
    for file in files {
        let _ = update_one(workspace, file);
    }
}

pub fn was_given(workspace: &Workspace, name: &Path) -> bool {
    workspace.state.join("home-files").join(name).exists()
}

fn update_one(workspace: &Workspace, HomeFile { name, text }: &HomeFile) -> io::Result<()> {
    let path = workspace.home().join(name);
    let record = workspace.state.join("home-files").join(name);
    let given = std::fs::read(&record).ok();
    if given.as_ref() == Some(text) && path.symlink_metadata().is_ok() {
        return Ok(());
    }
    let new = match (disk::read_exactly(&path, MAX_BYTES).ok(), given) {
        (Some(own), Some(given)) if own != given && name == Path::new(".gitconfig") => {
            edit::apply(text, &edit::changes(&given, &own)?)?
        }
        (Some(own), given) if Some(&own) != given.as_ref() => own,
        _ => text.clone(),
    };
    replace(&workspace.home(), name, &new)?;
    std::fs::create_dir_all(record.parent().unwrap_or(&record))?;
    std::fs::write(record, text)
}

fn replace(home: &Path, name: &Path, text: &[u8]) -> io::Result<()> {
    let (inner, last) = name.parent().zip(name.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let folder = make_below(home, inner)?;
    let mut draft = tempfile::NamedTempFile::new_in(home.parent().unwrap_or(home))?;
    draft.write_all(text)?;
    fs::renameat(fs::CWD, draft.path(), &folder, last)?;
    draft.disable_cleanup(true);
    Ok(())
}
