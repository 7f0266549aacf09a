//! What wardsh has seen to be the agent's own: the repositories that it made, and the dotenv files
//! whose every byte it knows. Each is a small file in the state folder.
//!
//! A record goes by the inode, so it follows a move, and another file with the same text gains
//! nothing by it.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::disk;
use crate::policy::Workspace;

pub fn record(workspace: &Workspace, file: impl AsFd) -> io::Result<PathBuf> {
    Ok(workspace.state.join("evidence").join(disk::identity(file)?))
}

/// What the record of a file with these contents holds.
pub fn digest(contents: &[u8]) -> Vec<u8> {
    Sha256::digest(contents).to_vec()
}

pub fn agent_made(workspace: &Workspace, git_folder: &Path) -> bool {
    let record = disk::open_folder(git_folder).and_then(|folder| record(workspace, folder));
    record.is_ok_and(|record| record.exists())
}

pub fn agent_knows(workspace: &Workspace, file: &File, contents: &[u8]) -> bool {
    record(workspace, file)
        .and_then(std::fs::read)
        .is_ok_and(|recorded| recorded == digest(contents))
}
