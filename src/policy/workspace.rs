//! The workspace, and with it everything that the agent can write to.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};

use super::git;
use super::route::{Route, is_within, outermost};
use super::view::SYSTEM;
use crate::failure::{Cannot, Failure, Result};
use crate::places::{Places, private_folder, unwritable};
use crate::registry::Paths;
use crate::registry::catalogue::Catalogue;

/// Folders whose contents run outside any sandbox.
const TOOLCHAINS: [&str; 11] = [
    "~/.cargo",
    "~/.rustup",
    "~/.pyenv",
    "~/.nvm",
    "~/.local",
    "~/.config",
    "~/bin",
    "$CARGO_HOME",
    "$RUSTUP_HOME",
    "$PYENV_ROOT",
    "$NVM_DIR",
];
/// The system's folders that projects do live in.
const PROJECTS: [&str; 3] = ["/opt", "/usr/src", "/usr/local/src"];

pub struct Workspace {
    pub root: PathBuf,
    /// The checkouts and earlier workspaces that it lies in. Their secrets are still secret, or
    /// `git init config; cd config` would uncover `config/prod.yml` for the next call.
    outer: Vec<PathBuf>,
    pub home: PathBuf,
    /// The root, a linked worktree's repository and the registry's writable paths.
    pub writable: Vec<PathBuf>,
    /// The repository of a checkout that keeps it elsewhere.
    pub repository: Option<PathBuf>,
    /// This workspace's folder in the state folder.
    pub state: PathBuf,
}

fn records(places: &Places) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(places.state.join("workspaces"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// Every workspace's folder of saved output.
pub fn all_outputs(places: &Places) -> impl Iterator<Item = PathBuf> + use<> {
    records(places).map(|record| record.join("output"))
}

impl Workspace {
    pub fn open(named: Option<&Path>, cwd: &Path, paths: &Paths, places: &Places) -> Result<Self> {
        // A home folder that is a checkout of dotfiles does not make its subfolders part of it.
        let checkout = || {
            cwd.ancestors()
                .take_while(|folder| *folder != places.home)
                .find(|folder| git::is_checkout(folder))
        };
        let root = named.or_else(checkout).unwrap_or(cwd);
        let root =
            root.canonicalize().cannot(format_args!("use {} as the workspace", root.display()))?;
        let records = Route::of(&places.state).end.join("workspaces");
        let record = |root: &Path| {
            records.join(hex::encode(&Sha256::digest(root.as_os_str().as_bytes())[..12]))
        };
        let is_outer = |folder: &&Path| git::is_checkout(folder) || record(folder).exists();
        let mut workspace = Self {
            writable: vec![root.clone()],
            home: places.home.clone(),
            repository: None,
            state: record(&root),
            outer: root.ancestors().skip(1).filter(is_outer).map(Path::to_owned).collect(),
            root,
        };
        workspace.check(places, named.is_none())?;
        if !workspace.outputs().exists() {
            private_folder(&workspace.outputs())?;
            let _ = std::os::unix::fs::symlink(&workspace.root, workspace.state.join("root"));
        }
        // The agent may have closed it.
        if fs::set_permissions(workspace.tmp(), fs::Permissions::from_mode(0o700)).is_err() {
            private_folder(&workspace.tmp())?;
            // Better to fail now than halfway through a command that needs /tmp.
            rustix::fs::access(workspace.tmp(), rustix::fs::Access::WRITE_OK)
                .map_err(|cause| unwritable(&workspace.tmp(), cause))?;
        }

        let extra: Vec<Route> =
            paths.writable.iter().filter_map(|path| workspace.route(path)).collect();
        workspace.writable.extend(extra.iter().map(|route| route.end.clone()));
        // A writable path that is reached through a link in another could be pointed anywhere.
        let steady: Vec<_> = extra.into_iter().filter(|route| workspace.is_steady(route)).collect();
        workspace.writable.truncate(1);
        for route in steady {
            if !route.exists() && !route.end.starts_with(&workspace.root) {
                let _ = fs::create_dir_all(&route.end);
            }
            workspace.writable.extend(route.end.exists().then_some(route.end));
        }
        workspace.repository = git::outside_repository(&workspace.root, &workspace.writable);
        workspace.writable.extend(workspace.repository.clone());
        outermost(&mut workspace.writable);
        Ok(workspace)
    }

    /// For the operator's commands: relative paths start at `folder`, and whatever has been a
    /// workspace on this machine counts as writable. Nothing is made or recorded.
    pub fn all_known(folder: &Path, paths: &Paths, places: &Places) -> Self {
        let roots = records(places).filter_map(|record| fs::read_link(record.join("root")).ok());
        let checkout = folder.ancestors().find(|folder| git::is_checkout(folder));
        let mut all = Self {
            root: Route::of(checkout.filter(|root| *root != places.home).unwrap_or(folder)).end,
            outer: Vec::new(),
            home: places.home.clone(),
            writable: roots.collect(),
            repository: None,
            state: places.state.clone(),
        };
        // A relative one is in a workspace already.
        let full = paths.writable.iter().filter(|path| path.starts_with(['/', '~', '$']));
        let extra: Vec<_> =
            full.filter_map(|path| all.route(path)).map(|route| route.end).collect();
        all.writable.extend(extra);
        all
    }

    fn check(&self, places: &Places, inferred: bool) -> Result<()> {
        let root = &self.root;
        if !root.is_dir() || root.parent().is_none() || root == Path::new("/tmp") {
            return Err(self.unfit("a project's own folder is needed"));
        }
        if ["/proc", "/sys"].iter().any(|own| root.starts_with(own)) || root == Path::new("/dev") {
            return Err(self.unfit("it belongs to the kernel"));
        }
        if !inferred {
            return Ok(());
        }
        if self.home.starts_with(root) {
            return Err(self.unfit("it holds the home folder"));
        }
        if places.config.iter().any(|folder| Route::of(folder).end.starts_with(root)) {
            return Err(self.unfit("it holds wardsh's configuration"));
        }
        if root.iter().any(|name| name == ".git") {
            return Err(self.unfit("it is git's own folder"));
        }
        // After `cd ..`, a harness that keeps the working directory would start us here.
        let is_inner = |record: PathBuf| {
            fs::read_link(record.join("root"))
                .is_ok_and(|other| other.starts_with(root) && other.exists())
        };
        if !git::is_checkout(root)
            && !self.state.exists()
            && self.outer.is_empty()
            && records(places).any(is_inner)
        {
            return Err(self.unfit("it is no checkout, and holds another workspace"));
        }
        if self.holds_programs() {
            return Err(self.unfit("it holds installed programs"));
        }
        Ok(())
    }

    fn holds_programs(&self) -> bool {
        let root = &self.root;
        let overlaps = |folder: &Path| root.starts_with(folder) || folder.starts_with(root);
        let is_project = PROJECTS
            .iter()
            .any(|place| root.parent().is_some_and(|parent| parent.starts_with(place)));
        let mut toolchains =
            TOOLCHAINS.iter().filter_map(|folder| self.route(folder)).map(|route| route.end);
        let is_installation =
            |prefix: &Path| Catalogue::get().is_installation(prefix) && !prefix.starts_with("/usr");
        let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .any(|folder| folder == *root && root.ends_with("bin"));
        SYSTEM.iter().any(|folder| overlaps(folder.as_ref())) && !is_project
            || toolchains.any(|folder| {
                folder == *root || root.starts_with(&folder) && !git::is_checkout(root)
            })
            || root.ancestors().take(2).any(is_installation) && !root.join("pyvenv.cfg").exists()
            || on_path
    }

    pub fn unfit(&self, reason: &str) -> Failure {
        Failure::error(format!(
            "{} cannot be the workspace: {reason}. Start in a project's folder, or name one with --workspace or WARDSH_WORKSPACE",
            self.root.display()
        ))
    }

    /// The folder that the sandbox sees as `/tmp`.
    pub fn tmp(&self) -> PathBuf {
        self.state.join("tmp")
    }

    /// The place for a short link to that, in the state folder.
    pub fn short_tmp(&self) -> PathBuf {
        let name = self.state.file_name().unwrap_or_default().to_string_lossy();
        self.state.parent().unwrap_or(&self.state).with_file_name(format!("t{name:.8}"))
    }

    /// Where output that was cut is saved.
    pub fn outputs(&self) -> PathBuf {
        self.state.join("output")
    }

    /// Follows a path as the registry writes it: from `~`, from `$NAME`, else from the workspace.
    /// `None` if that variable is not set.
    pub fn route(&self, written: &str) -> Option<Route> {
        let (first, rest) = written.split_once('/').unwrap_or((written, ""));
        if first == "~" {
            return Some(Route::from(&self.home, rest.trim_start_matches('/').as_ref()));
        }
        let Some(name) = first.strip_prefix('$') else {
            return Some(Route::from(&self.root, written.as_ref()));
        };
        let value = PathBuf::from(env::var_os(name.trim_matches(['{', '}']))?);
        value.is_absolute().then(|| Route::of(&value.join(rest.trim_start_matches('/'))))
    }

    /// Like `route`, but a relative path is followed from each outer workspace too.
    pub fn routes(&self, written: &str) -> impl Iterator<Item = Route> {
        let outer = self.outer.iter().filter(|_| !written.starts_with(['/', '~', '$']));
        self.route(written)
            .into_iter()
            .chain(outer.map(move |root| Route::from(root, written.as_ref())))
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        is_within(path, &self.writable)
    }

    /// Whether the agent can move or replace `path`. A writable folder itself is a mount point.
    pub fn is_movable(&self, path: &Path) -> bool {
        path.parent().is_some_and(|parent| self.is_writable(parent))
    }

    /// Whether the agent has no say in where `route` leads.
    pub fn is_steady(&self, route: &Route) -> bool {
        !route.turns.iter().any(|turn| self.is_movable(turn))
    }

    /// Whether the agent has no say in what is at the end of `route` either.
    pub fn is_trusted(&self, route: &Route) -> bool {
        self.is_steady(route) && !self.is_writable(&route.end)
    }
}
