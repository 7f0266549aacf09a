//! Which parts of the host a sandbox sees.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::machine::Machine;
use super::paths::{Entry, ResolvedPath, is_within, outermost};
use super::secret_paths::SecretPaths;
use super::spec::OWN_FOLDER;

pub const SYSTEM_FOLDERS: [&str; 9] =
    ["/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];
/// Where programs count processors, and where `/etc/resolv.conf` may point.
const SYSTEM_DETAILS: [&str; 2] = ["/sys/devices/system/cpu", "/etc/resolv.conf"];
/// Every sandbox has its own.
const PRIVATE: [&str; 5] = ["/dev/pts", "/dev/shm", "/proc", "/tmp", OWN_FOLDER];

#[derive(Clone, Default)]
pub struct View {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Symlinks outside both that lead into them.
    pub symlinks: BTreeMap<PathBuf, PathBuf>,
    /// The folders that are scanned for secret files: all but the system's and the toolchains'.
    pub scanned: Vec<PathBuf>,
}

impl View {
    /// The system and the workspace.
    pub fn new(machine: &Machine) -> Self {
        let writable = machine.workspace.writable.clone();
        let mut view = Self { scanned: writable.clone(), writable, ..Self::default() };
        for path in SYSTEM_FOLDERS.iter().chain(&SYSTEM_DETAILS) {
            view.show(&machine.disk.resolve(path.as_ref()), machine);
        }
        view
    }

    /// Makes the target of `path` readable by that path, unless the agent could have redirected it.
    pub fn show(&mut self, path: &ResolvedPath, machine: &Machine) {
        if !path.exists() || is_private(path) || !machine.workspace.agent_cannot_redirect(path) {
            return;
        }
        if !self.shows(&path.target) {
            self.readable.push(path.target.clone());
        }
        for symlink in &path.symlinks_crossed {
            if !self.shows(symlink)
                && !self.symlinks.contains_key(symlink)
                && let Some(folder) = symlink.parent()
                && let Entry::Symlink(text) = machine.disk.entry(symlink)
            {
                let target = machine.disk.resolve_from(folder, &text).target;
                self.symlinks.insert(symlink.clone(), target);
            }
        }
    }

    /// Like `show`, for a path that the operator names, and that may hold secret files.
    pub fn show_and_scan(&mut self, path: &ResolvedPath, machine: &Machine) {
        let is_new = !self.shows(&path.target);
        self.show(path, machine);
        if is_new && self.shows(&path.target) {
            self.scanned.push(path.target.clone());
        }
    }

    /// Drops what is secret as a whole, and what another part shows already.
    pub fn finish(&mut self, secrets: &SecretPaths, machine: &Machine) {
        self.readable.retain(|path| {
            let is_folder = machine.disk.entry(path) == Entry::Folder;
            !secrets.covers(path, is_folder, path.parent().unwrap_or(path))
        });
        self.scanned.retain(|path| self.readable.contains(path) || self.writable.contains(path));
        outermost(&mut self.readable);
        outermost(&mut self.scanned);
        self.symlinks.retain(|symlink, _| !is_within(symlink, &self.readable));
    }

    pub fn shows(&self, path: &Path) -> bool {
        is_within(path, &self.readable) || is_within(path, &self.writable)
    }

    /// The top of every part that comes from the host.
    pub fn tops(&self) -> impl Iterator<Item = &PathBuf> {
        self.readable.iter().chain(&self.writable).chain(self.symlinks.keys())
    }

    /// Whether the shell gets an empty, throwaway folder at the path of the home folder.
    pub fn replaces_home(&self, home: &Path) -> bool {
        !self.shows(home) && !Path::new("/tmp").starts_with(home)
    }
}

/// Whether showing the host's `path` would replace something that a sandbox has for itself.
fn is_private(path: &ResolvedPath) -> bool {
    let mut levels = path.symlinks_crossed.iter().chain([&path.target]);
    PRIVATE.iter().any(|private| Path::new(private).starts_with(&path.target))
        || levels.any(|level| level.starts_with("/proc"))
        || path.target.parent() == Some(Path::new("/dev"))
}
