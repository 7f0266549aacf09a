//! Gathers the basic facts: variables, the workspace and the PATH.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::disk::{self, RealDisk};
use super::workspace;
use crate::dirs::Dirs;
use crate::failure::{Cannot, Result};
use crate::policy::{Environment, Machine, STANDARD_FOLDERS, SearchPath, TrustedFolder, Workspace};
use crate::registry::Registry;

/// For a call. `named` is the workspace if the caller chose one.
pub fn for_call(
    registry: &Registry,
    dirs: &Dirs,
    named: Option<&Path>,
    cwd: &Path,
) -> Result<Machine> {
    let mut machine = new(registry, dirs, workspace::find(named, cwd, dirs)?);
    workspace::check(&machine, dirs, named.is_none())?;
    machine.workspace.writable = workspace::writable_paths(&machine, &registry.paths);
    machine.search_path = search_path(&machine);
    Ok(machine)
}

/// For the operator's commands. They run in any folder and make no workspace of it, but they trust
/// nothing that an agent on this machine has been able to write.
pub fn for_operator(
    registry: Option<&Registry>,
    dirs: &Dirs,
    named: Option<PathBuf>,
) -> Result<Machine> {
    let folder =
        std::path::absolute(named.unwrap_or(".".into())).cannot("find the working directory")?;
    let mut machine = without_registry(dirs, workspace::all_known(&folder, dirs));
    // A relative one is in a workspace already.
    let writable = registry.into_iter().flat_map(|registry| &registry.paths.writable);
    for written in writable.filter(|path| path.starts_with(['/', '~', '$'])) {
        let path = machine.resolve(written);
        machine.workspace.writable.extend(path.map(|path| path.target));
    }
    machine.search_path = search_path(&machine);
    Ok(machine)
}

fn new(registry: &Registry, dirs: &Dirs, workspace: Workspace) -> Machine {
    let mut machine = without_registry(dirs, workspace);
    for credential in registry.credentials.values() {
        for name in credential.as_ref().env.iter().flat_map(|names| names.iter()) {
            machine.variables.remove(&OsString::from(&**name));
        }
    }
    machine.user = user(&machine.variables);
    machine
}

fn without_registry(dirs: &Dirs, workspace: Workspace) -> Machine {
    Machine {
        disk: Box::new(RealDisk),
        variables: env::vars_os().collect(),
        user: OsString::new(),
        home: dirs.home.clone(),
        workspace,
        guards_sockets: crate::sandbox::guards_sockets(),
        can_listen: crate::sandbox::can_listen(),
        authorities: None,
        search_path: SearchPath::default(),
    }
}

fn user(variables: &Environment) -> OsString {
    if let Some(name) = variables.get(&OsString::from("USER")) {
        return name.clone();
    }
    let id = nix::unistd::geteuid();
    let user = nix::unistd::User::from_uid(id).ok().flatten();
    user.map_or(id.to_string(), |user| user.name).into()
}

fn search_path(machine: &Machine) -> SearchPath {
    let callers = machine.variable("PATH").cloned().unwrap_or_default();
    let mut search = SearchPath::default();
    for folder in env::split_paths(&callers).chain(STANDARD_FOLDERS.map(PathBuf::from)) {
        if !folder.is_absolute() || search.all.contains(&folder) {
            continue;
        }
        let path = disk::resolve(&folder);
        let is_new = search.trusted.iter().all(|known| known.resolved != path.target);
        if is_new && path.exists() && machine.workspace.is_trusted(&path) {
            search
                .trusted
                .push(TrustedFolder { as_written: folder.clone(), resolved: path.target });
        }
        search.all.push(folder);
    }
    search
}
