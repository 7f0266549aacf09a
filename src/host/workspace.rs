//! Finds the workspace, and makes sure that the agent may be given it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};

use super::git::repository::{self, is_checkout};
use super::{disk, programs};
use crate::dirs::Dirs;
use crate::failure::{Cannot, Result};
use crate::policy::{Found, Machine, SYSTEM_FOLDERS, Workspace, is_within, outermost};
use crate::registry::Paths;

/// The link in a workspace's state folder that leads to the workspace.
pub const ROOT_LINK: &str = "root";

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

/// `named`, or else the checkout around `cwd`, or else `cwd`. Only its root is writable so far.
pub fn find(named: Option<&Path>, cwd: &Path, dirs: &Dirs) -> Result<Workspace> {
    // A home folder that is a checkout of dotfiles does not make its subfolders part of it.
    let mut below_home = cwd.ancestors().take_while(|folder| *folder != dirs.home);
    let root = named.or_else(|| below_home.find(|folder| is_checkout(folder))).unwrap_or(cwd);
    let root =
        root.canonicalize().cannot(format_args!("use {} as the workspace", root.display()))?;
    let states = disk::resolve(&dirs.state).target.join("workspaces");
    let state_of =
        |root: &Path| states.join(hex::encode(&Sha256::digest(root.as_os_str().as_bytes())[..12]));
    let is_outer = |folder: &&Path| is_checkout(folder) || state_of(folder).exists();
    Ok(Workspace {
        outer: root.ancestors().skip(1).filter(is_outer).map(Path::to_owned).collect(),
        writable: vec![root.clone()],
        state: state_of(&root),
        root,
    })
}

/// One in which relative paths start at the checkout around `folder`, and whatever has been a
/// workspace on this machine counts as writable.
pub fn all_known(folder: &Path, dirs: &Dirs) -> Workspace {
    let checkout = folder.ancestors().find(|folder| is_checkout(folder));
    let root = checkout.filter(|root| *root != dirs.home).unwrap_or(folder);
    Workspace {
        root: disk::resolve(root).target,
        outer: Vec::new(),
        writable: known_roots(dirs).collect(),
        state: disk::resolve(&dirs.state).target.join("workspaces/any"),
    }
}

/// Every workspace's folder of saved output.
pub fn all_outputs(dirs: &Dirs) -> impl Iterator<Item = PathBuf> + use<> {
    state_folders(dirs).map(|state| state.join("output"))
}

pub fn state_folders(dirs: &Dirs) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dirs.state.join("workspaces")).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn known_roots(dirs: &Dirs) -> impl Iterator<Item = PathBuf> + use<> {
    state_folders(dirs).filter_map(|state| fs::read_link(state.join(ROOT_LINK)).ok())
}

/// The root, the registry's writable paths and a linked worktree's repository. One of the
/// registry's may still have to be made.
pub fn writable_paths(machine: &Machine, paths: &Paths) -> Vec<PathBuf> {
    let root = &machine.workspace.root;
    let declared: Vec<_> = paths.writable.iter().filter_map(|path| machine.resolve(path)).collect();
    let mut candidates = vec![root.clone()];
    candidates.extend(declared.iter().map(|path| path.target.clone()));
    // A writable path that is reached through a link in another could be pointed anywhere.
    let is_in_candidate =
        |link: &PathBuf| link.parent().is_some_and(|folder| is_within(folder, &candidates));
    let mut writable = vec![root.clone()];
    for path in &declared {
        if path.found != Found::Forbidden && !path.symlinks_crossed.iter().any(is_in_candidate) {
            writable.push(path.target.clone());
        }
    }
    writable.extend(repository::outside_repository(root, &writable));
    outermost(&mut writable);
    writable
}

/// A workspace that was inferred is held to more rules than one that the caller named.
pub fn check(machine: &Machine, dirs: &Dirs, is_inferred: bool) -> Result<()> {
    let root = &machine.workspace.root;
    let fault = if !root.is_dir() || root.parent().is_none() || root == Path::new("/tmp") {
        "a project's own folder is needed"
    } else if root.starts_with("/proc") || root.starts_with("/sys") || root == Path::new("/dev") {
        "it belongs to the kernel"
    } else if !is_inferred {
        return Ok(());
    } else if machine.home.starts_with(root) {
        "it holds the home folder"
    } else if dirs.config.iter().any(|folder| disk::resolve(folder).target.starts_with(root)) {
        "it holds wardsh's configuration"
    } else if root.iter().any(|name| name == ".git") {
        "it is git's own folder"
    } else if is_around_another(&machine.workspace, dirs) {
        "it is no checkout, and holds another workspace"
    } else if holds_programs(machine) {
        "it holds installed programs"
    } else {
        return Ok(());
    };
    Err(machine.workspace.unfit(fault))
}

/// After `cd ..`, a harness that keeps the working directory would start wardsh in such a folder.
fn is_around_another(workspace: &Workspace, dirs: &Dirs) -> bool {
    !is_checkout(&workspace.root)
        && !workspace.state.exists()
        && workspace.outer.is_empty()
        && known_roots(dirs)
            // Another first call here may have made it known just now.
            .filter(|other| *other != workspace.root)
            .any(|other| other.starts_with(&workspace.root) && other.exists())
}

fn holds_programs(machine: &Machine) -> bool {
    let root = &machine.workspace.root;
    let overlaps = |folder: &&str| root.starts_with(folder) || Path::new(folder).starts_with(root);
    let is_project = root.parent().is_some_and(|parent| is_within(parent, &PROJECTS));
    let is_system = SYSTEM_FOLDERS.iter().any(overlaps) && !is_project;

    let mut toolchains = TOOLCHAINS.iter().filter_map(|folder| machine.resolve(folder));
    let is_toolchain = toolchains.any(|folder| {
        folder.target == *root || root.starts_with(folder.target) && !is_checkout(root)
    });

    let is_prefix =
        |folder: &Path| programs::is_installation(folder) && !folder.starts_with("/usr");
    let is_installation =
        root.ancestors().take(2).any(is_prefix) && !root.join("pyvenv.cfg").exists();

    let path = machine.variable("PATH").cloned().unwrap_or_default();
    let is_on_path = root.ends_with("bin") && env::split_paths(&path).any(|folder| folder == *root);
    is_system || is_toolchain || is_installation || is_on_path
}
