//! The workspace, and with it everything that the agent can write to.

use std::path::{Path, PathBuf};

use super::paths::{ResolvedPath, is_within};
use crate::failure::Failure;

pub struct Workspace {
    pub root: PathBuf,
    /// The checkouts and earlier workspaces that it lies in. Their secrets are still secret, or
    /// `git init config; cd config` would uncover `config/prod.yml` for the next call.
    pub outer: Vec<PathBuf>,
    /// The root, a linked worktree's repository and the registry's writable paths.
    pub writable: Vec<PathBuf>,
    /// This workspace's folder in the state folder.
    pub state: PathBuf,
}

impl Workspace {
    /// The folder that a sandbox sees as `/tmp`.
    pub fn tmp(&self) -> PathBuf {
        self.state.join("tmp")
    }

    /// The folder that the shell sees as the home folder.
    pub fn home(&self) -> PathBuf {
        self.state.join("home")
    }

    /// Where the copies are that a sandbox gets in the place of protected files.
    pub fn copies(&self) -> PathBuf {
        self.state.join("copies")
    }

    /// How a message names `path`.
    pub fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// The place in the state folder for a short link to the folder behind `/tmp`.
    pub fn short_tmp(&self) -> PathBuf {
        let name = self.state.file_name().unwrap_or_default().to_string_lossy();
        self.state.parent().unwrap_or(&self.state).with_file_name(format!("t{name:.8}"))
    }

    /// Where output that was cut is saved.
    pub fn outputs(&self) -> PathBuf {
        self.state.join("output")
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        is_within(path, &self.writable)
    }

    /// Whether the agent can move or replace `path`. It cannot move a writable folder itself.
    pub fn is_movable(&self, path: &Path) -> bool {
        path.parent().is_some_and(|parent| self.is_writable(parent))
    }

    /// Whether the agent has no say in where `path` leads.
    pub fn agent_cannot_redirect(&self, path: &ResolvedPath) -> bool {
        !path.symlinks_crossed.iter().any(|symlink| self.is_movable(symlink))
    }

    /// Whether the agent has no say in where `path` leads, nor in what is there.
    pub fn is_trusted(&self, path: &ResolvedPath) -> bool {
        // Each workspace's home folder and `/tmp` lie there.
        let states = self.state.parent().unwrap_or(&self.state);
        let is_in_state = path
            .symlinks_crossed
            .iter()
            .chain([&path.target])
            .any(|level| level.starts_with(states));
        self.agent_cannot_redirect(path) && !self.is_writable(&path.target) && !is_in_state
    }

    pub fn unfit(&self, reason: &str) -> Failure {
        Failure::error(format!(
            "{} cannot be the workspace: {reason}. Start in a project's folder, or name one with --workspace or \
             WARDSH_WORKSPACE",
            self.root.display()
        ))
    }
}
