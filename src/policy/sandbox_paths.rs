//! Translates between a sandbox's paths and the host's. Only `/tmp` and wardsh's own files differ.

use std::path::{Path, PathBuf};

use super::facts::HostFacts;
use super::machine::Machine;
use super::paths::{Entry, ResolvedPath};
use super::request::WorkingDirectory;
use super::spec::{OWN_FOLDER, TMP};
use super::view::View;
use crate::failure::{Failure, Result};

/// The caller's working directory, as a sandbox names it. A call is never moved to another
/// folder, where its relative paths would mean other files.
pub fn working_directory(facts: &HostFacts, cwd: &WorkingDirectory) -> Result<PathBuf> {
    let (folder, is_visible) = match cwd {
        WorkingDirectory::OnHost(folder) => (folder.clone(), facts.installed.view.shows(folder)),
        WorkingDirectory::InSandbox(folder) => {
            let folder = resolve(facts, "/".as_ref(), folder).target;
            let on_host = visible_on_host(facts, &folder);
            (folder, on_host.is_some_and(|on_host| facts.machine.disk.is_folder(&on_host)))
        }
    };
    let name = folder.display();
    let workspace = facts.machine.workspace.root.display();
    if facts.scan.protections.covers(&folder) {
        return Err(Failure::refused(format_args!(
            "the working directory {name} is a secret path. Change to another folder of the workspace {workspace}"
        )));
    }
    if !is_visible {
        return Err(Failure::refused(format_args!(
            "the working directory {name} is gone or outside the workspace {workspace}, so a new sandbox cannot start \
             there. Change to the workspace first"
        )));
    }
    Ok(folder)
}

/// Follows `path` as a process of a sandbox would, whose working directory is `cwd`.
pub fn resolve(facts: &HostFacts, cwd: &Path, path: &Path) -> ResolvedPath {
    let workspace = &facts.machine.workspace;
    let mut path = cwd.join(path);
    // A sandbox without namespaces also knows its own folders by the host's names for them.
    let own = [
        (TMP.as_ref(), workspace.tmp()),
        (TMP.as_ref(), workspace.short_tmp()),
        (&*facts.machine.home, workspace.home()),
    ];
    for (in_sandbox, name) in own {
        if let Ok(rest) = path.strip_prefix(name)
            && rest.iter().all(|part| part != "..")
        {
            path = in_sandbox.join(rest);
            break;
        }
    }
    ResolvedPath::follow(Path::new("/"), &path, |level| match on_host(facts, level) {
        Some(on_host) => facts.machine.disk.entry(&on_host),
        None => Entry::Special,
    })
}

/// The host's path behind a path of the sandbox, whether or not the sandbox sees it.
pub fn on_host(facts: &HostFacts, path: &Path) -> Option<PathBuf> {
    if let Ok(rest) = path.strip_prefix(TMP)
        && !host_folders_in_tmp(&facts.machine, &facts.installed.view)
            .any(|folder| path.starts_with(folder))
    {
        return Some(facts.machine.workspace.tmp().join(rest));
    }
    // These differ for each sandbox, or for each process.
    if path.starts_with("/proc") || path.starts_with(OWN_FOLDER) {
        return None;
    }
    Some(path.to_owned())
}

/// Like `on_host`, for a path that the sandbox sees.
pub fn visible_on_host(facts: &HostFacts, path: &Path) -> Option<PathBuf> {
    on_host(facts, path).filter(|on_host| on_host != path || facts.installed.view.shows(path))
}

/// The entries of the host's `/tmp` that hold the workspace, the home folder or anything else that
/// a sandbox has at the same path.
pub fn host_folders_in_tmp<'a>(
    machine: &'a Machine,
    view: &'a View,
) -> impl Iterator<Item = PathBuf> {
    let paths = view.tops().chain([&machine.home]);
    let names = paths.filter_map(|path| path.strip_prefix(TMP).ok()?.iter().next());
    names.map(|name| Path::new(TMP).join(name))
}

/// Whether a sandbox sees anything of this folder of the caller's PATH.
pub fn has_programs_of(facts: &HostFacts, folder: &Path) -> bool {
    facts.installed.view.tops().any(|top| top.starts_with(folder) || folder.starts_with(top))
}
