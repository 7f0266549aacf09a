//! Lays a view and its guards out as the mounts of one sandbox.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Policy;
use super::programs::{Declared, STANDARD_FOLDERS};
use super::route::{Route, is_within};
use super::view::View;
use super::workspace::Workspace;
use crate::registry::{Registry, WorkspaceAccess};
pub use crate::sandbox::SHIMS;
use crate::sandbox::{Access, Executable, Guard, Mount, What};

pub const TMP: &str = "/tmp";
/// Where the shell sees its workspace's saved output.
pub const OUTPUTS: &str = "/.wardsh/output";
/// A tool's HOME and TMPDIR. It is not the real home's path, because Landlock would extend the
/// right to write there to everything mounted below.
pub const SCRATCH: &str = "/.wardsh/scratch";
/// git's configuration, for a shell that sees the real home folder.
pub const GIT_CONFIG: &str = "/.wardsh/git/config";

const WRITABLE_DATA: Access = Access { write: true, code: false };

impl View {
    /// The shell's mounts, but for the files that wardsh writes.
    pub fn shell_mounts(
        &self,
        workspace: &Workspace,
        registry: &Registry,
        wardsh: &Path,
    ) -> Vec<Mount> {
        let host = |source: PathBuf, access| What::Host { source, access };
        let mut mounts = vec![
            Mount::new(format!("{SHIMS}/wardsh"), host(wardsh.into(), Access::CODE)),
            Mount::new(OUTPUTS, host(workspace.outputs(), Access::DATA)),
        ];
        let shim = |name| Mount::new(format!("{SHIMS}/{name}"), What::Link("wardsh".into()));
        mounts.extend(registry.tools.keys().map(shim));
        if !self.shows(Path::new("/var/tmp")) {
            mounts.push(Mount::new("/var/tmp", What::Scratch(WRITABLE_DATA)));
        }
        if self.has_own_home(workspace) {
            mounts.push(Mount::new(&workspace.home, What::Scratch(WRITABLE_DATA)));
        }
        self.complete(workspace, mounts, Some(Access::ALL), Access::ALL)
    }

    /// Whether the shell gets an empty, throwaway folder at the home folder's path.
    pub fn has_own_home(&self, workspace: &Workspace) -> bool {
        !self.shows(&workspace.home) && !Path::new(TMP).starts_with(&workspace.home)
    }

    /// Adds the view. `writable` is the access to what the shell can write to.
    fn complete(
        &self,
        workspace: &Workspace,
        mut mounts: Vec<Mount>,
        writable: Option<Access>,
        tmp: Access,
    ) -> Vec<Mount> {
        mounts.push(Mount::new(TMP, What::Host { source: workspace.tmp(), access: tmp }));
        mounts.extend(self.links.iter().map(|(at, to)| Mount::new(at, What::Link(to.clone()))));
        mounts.extend(self.readable.iter().map(|path| Mount::host(path, Access::CODE)));
        mounts
            .extend(self.writable.iter().filter_map(|folder| Some(Mount::host(folder, writable?))));
        // The agent writes to /tmp, so a mount below it needs a parent that cannot be swapped.
        let parents = self
            .tmp_parents(workspace)
            .filter(|parent| mounts.iter().all(|mount| mount.at != *parent))
            .collect::<BTreeSet<_>>();
        mounts.extend(parents.into_iter().map(|parent| Mount::new(parent, What::Scratch(tmp))));
        mounts.sort_by(|one, other| one.at.cmp(&other.at));
        mounts
    }

    /// The entries of `/tmp` that have something of the host at or below them.
    fn tmp_parents<'a>(&'a self, workspace: &'a Workspace) -> impl Iterator<Item = PathBuf> {
        let below = self
            .tops()
            .chain([&workspace.home])
            .filter_map(|path| path.strip_prefix(TMP).ok()?.iter().next());
        below.map(|name| Path::new(TMP).join(name))
    }
}

impl Policy {
    pub(super) fn shell_mounts(&self, path: &std::ffi::OsStr) -> Vec<Mount> {
        let mut mounts = self.view.shell_mounts(&self.workspace, &self.registry, &self.wardsh);
        // The system's profile replaces the PATH in a nested `bash -l`.
        if let Some(profile) = self.in_own_home(".bash_profile") {
            let restore = format!(
                "export PATH={}\n",
                shlex::try_quote(&path.to_string_lossy()).unwrap_or_default()
            );
            mounts.push(Mount::new(profile, What::File(restore.into())));
        }
        self.with_git_files(mounts, self.shell_git_config())
    }

    pub(super) fn shell_git_config(&self) -> PathBuf {
        self.in_own_home(".gitconfig").unwrap_or(GIT_CONFIG.into())
    }

    /// The path of `name` in the shell's home folder, if a file of ours can go there.
    fn in_own_home(&self, name: &str) -> Option<PathBuf> {
        let file = self.workspace.home.join(name);
        (self.view.has_own_home(&self.workspace) && self.view.tops().all(|top| *top != file))
            .then_some(file)
    }

    fn with_git_files(&self, mut mounts: Vec<Mount>, config: PathBuf) -> Vec<Mount> {
        let survey = self.survey();
        mounts.push(Mount::new(config, What::File(survey.git_config.clone())));
        mounts.extend(survey.git_files.iter().cloned());
        mounts
    }

    pub(super) fn tool_mounts(&self, access: WorkspaceAccess, declared: &Declared) -> Vec<Mount> {
        let mut mounts = vec![Mount::new(SCRATCH, What::Scratch(WRITABLE_DATA))];
        // The loader runs any file that it can map, so a tool's program folders are `noexec`, but
        // for what it may start.
        let Executable { folders: open_folders, .. } = &*declared.executable;
        let any = open_folders.iter().any(|folder| folder.parent().is_none());
        if !any {
            let folders = STANDARD_FOLDERS
                .iter()
                .chain(&["/usr/libexec", "/usr/local/libexec"])
                .map(|folder| Route::of(folder.as_ref()));
            let toolchains = self
                .shell
                .toolchains
                .iter()
                .chain(&declared.toolchains)
                .map(|prefix| Route::from(prefix, "bin".as_ref()));
            let ends = |route: Route| route.exists().then_some(route.end);
            let closed: BTreeSet<_> = folders
                .chain(toolchains)
                .filter_map(ends)
                .filter(|folder| is_within(folder, &self.view.readable))
                .collect();
            let closed: Vec<_> = closed
                .into_iter()
                .filter(|folder| {
                    !is_within(folder, open_folders) && !self.workspace.is_writable(folder)
                })
                .collect();
            let mut open = [&declared.executable.files[..], open_folders].concat();
            for shelf in &declared.executable.shelves {
                declared.executable.names.each_in(shelf, |_, name| open.push(shelf.join(name)));
            }
            let open = open.iter().filter_map(|path| ends(Route::of(path)));
            let open: BTreeSet<_> = open.filter(|path| is_within(path, &closed)).collect();
            mounts.extend(closed.iter().map(|folder| Mount::host(folder, Access::DATA)));
            mounts.extend(open.iter().map(|path| Mount::host(path, Access::CODE)));
        }
        let code = is_within(&self.workspace.root, open_folders)
            || open_folders.iter().any(|folder| self.workspace.is_writable(folder));
        let shared = Access { write: access == WorkspaceAccess::Write, code };
        let mounts = self.view.complete(
            &self.workspace,
            mounts,
            Some(shared).filter(|_| access != WorkspaceAccess::None),
            Access { code: any, ..shared },
        );
        self.with_git_files(mounts, Path::new(SCRATCH).join(".gitconfig"))
    }

    /// `can_write` is about what the shell can write to, and `None` if that is not to be seen.
    pub(super) fn guards(&self, can_write: Option<bool>) -> Vec<(PathBuf, Guard)> {
        let (guards, mut all) = (&self.survey().guards, Vec::new());
        if can_write == Some(true) {
            all.extend(guards.pinned.iter().map(|path| (path.clone(), Guard::Pinned)));
            all.extend(guards.frozen.iter().map(|path| (path.clone(), Guard::Frozen)));
        }
        let is_seen = |path: &Path| can_write.is_some() || !self.workspace.is_writable(path);
        let hidden = guards.hidden.iter().filter(|(path, _)| is_seen(path));
        all.extend(hidden.map(|(path, &is_folder)| (path.clone(), Guard::hidden(is_folder))));
        let in_sight =
            |folder: &&PathBuf| can_write.is_none() && is_within(folder, &self.view.readable);
        let unwanted = self.view.writable.iter().filter(in_sight);
        all.extend(unwanted.map(|folder| (folder.clone(), Guard::hidden(folder.is_dir()))));
        all
    }

    /// The host's file behind a path of the sandbox. Only `/tmp` differs.
    pub(super) fn on_host(&self, inside: &Path) -> Option<PathBuf> {
        match inside.strip_prefix(TMP) {
            Ok(tail)
                if !self
                    .view
                    .tmp_parents(&self.workspace)
                    .any(|parent| inside.starts_with(parent)) =>
            {
                Some(self.workspace.tmp().join(tail))
            }
            // These lead somewhere else for each process.
            _ if inside.starts_with("/proc") || inside.starts_with(crate::sandbox::INSIDE) => None,
            _ => Some(inside.to_owned()),
        }
    }
}
