//! Which parts of the host a sandbox sees.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::route::{Route, is_within, outermost};
use super::secret_paths::SecretPaths;
use super::workspace::Workspace;

pub const SYSTEM: [&str; 9] =
    ["/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];
/// Where programs count processors, and where `/etc/resolv.conf` may point.
const DETAILS: [&str; 2] = ["/sys/devices/system/cpu", "/etc/resolv.conf"];
/// Every sandbox has its own.
const REPLACED: [&str; 5] = ["/dev/pts", "/dev/shm", "/proc", "/tmp", crate::sandbox::INSIDE];

#[derive(Clone, Default)]
pub struct View {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Symlinks outside both that lead into them.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The folders that are searched for secret files: all but the system's and the toolchains'.
    pub searched: Vec<PathBuf>,
}

impl View {
    pub fn new(workspace: &Workspace) -> Self {
        let mut view = Self {
            writable: workspace.writable.clone(),
            searched: workspace.writable.clone(),
            ..Self::default()
        };
        for path in SYSTEM.iter().chain(&DETAILS) {
            view.show(&Route::of(path.as_ref()), workspace);
        }
        view
    }

    /// Makes the end of `route` readable by that route, unless the agent could have steered it.
    pub fn show(&mut self, route: &Route, workspace: &Workspace) {
        let is_replaced = || {
            REPLACED.iter().any(|own| is_within(own.as_ref(), &[&route.end]))
                || route.turns.iter().chain([&route.end]).any(|path| is_within(path, &["/proc"]))
                || route.end.parent() == Some(Path::new("/dev"))
        };
        if !route.exists() || is_replaced() || !workspace.is_steady(route) {
            return;
        }
        if !self.shows(&route.end) {
            self.readable.push(route.end.clone());
        }
        for turn in &route.turns {
            if !self.shows(turn)
                && !self.links.contains_key(turn)
                && let Some((folder, to)) = turn.parent().zip(turn.read_link().ok())
            {
                self.links.insert(turn.clone(), Route::from(folder, &to).end);
            }
        }
    }

    /// Like `show`, for a path that the operator names, and that may hold secret files.
    pub fn show_and_search(&mut self, route: &Route, workspace: &Workspace) {
        let is_new = !self.shows(&route.end);
        self.show(route, workspace);
        if is_new && self.shows(&route.end) {
            self.searched.push(route.end.clone());
        }
    }

    /// Drops what is secret as a whole, and what another part already shows.
    pub fn settle(&mut self, secrets: &SecretPaths) {
        self.readable
            .retain(|path| !secrets.covers(path, path.is_dir(), path.parent().unwrap_or(path)));
        self.searched.retain(|path| self.readable.contains(path) || self.writable.contains(path));
        outermost(&mut self.readable);
        outermost(&mut self.searched);
        self.links.retain(|link, _| !is_within(link, &self.readable));
    }

    pub fn shows(&self, path: &Path) -> bool {
        is_within(path, &self.readable) || is_within(path, &self.writable)
    }

    /// Everything that is mounted or linked from the host.
    pub fn tops(&self) -> impl Iterator<Item = &PathBuf> {
        self.readable.iter().chain(&self.writable).chain(self.links.keys())
    }
}
