//! The shell's own folders. Each lies in the state folder, and lasts from call to call.

use std::path::{Path, PathBuf};

use super::facts::{HostFacts, Installed};
use super::machine::Machine;
use super::paths::is_within;
use super::sandbox_paths;
use super::spec::{TMP, VAR_TMP};
use super::user_site::{SECOND_PYTHON_BASE, user_site_folders};

/// Where package managers install a user's programs.
const PROGRAM_FOLDERS: [&str; 3] = [".local/bin", ".cargo/bin", "go/bin"];

/// Each path of the shell beside `/tmp`, with the host's folder behind it. A harness has none,
/// because it must not take settings from where the shell writes.
pub fn private_folders(machine: &Machine, installed: &Installed) -> Vec<(PathBuf, PathBuf)> {
    let Installed { view, harness, .. } = installed;
    let state = &machine.workspace.state;
    let mut folders = Vec::new();
    if harness.is_some() {
        return folders;
    }
    if view.replaces_home(&machine.home) {
        folders.push((machine.home.clone(), machine.workspace.home()));
    }
    if !view.shows(VAR_TMP.as_ref()) && machine.home != Path::new(VAR_TMP) {
        folders.push((VAR_TMP.into(), state.join("var-tmp")));
    }
    // Tools see /tmp too, and need these names in it for themselves.
    for parent in sandbox_paths::host_folders_in_tmp(machine, view) {
        if !view.tops().any(|top| *top == parent) && folders.iter().all(|(path, _)| *path != parent)
        {
            let name = parent.strip_prefix(TMP).unwrap_or(&parent);
            let source = state.join("in-tmp").join(name);
            folders.push((parent, source));
        }
    }
    folders
}

pub fn is_private(facts: &HostFacts) -> bool {
    facts.installed.harness.is_none() && facts.installed.view.replaces_home(&facts.machine.home)
}

/// The folders of the shell's PATH, after the shims: the caller's, and then those in the home folder.
pub fn search_path(facts: &HostFacts) -> Vec<PathBuf> {
    let home = &facts.machine.home;
    let mut folders = facts.machine.search_path.all.clone();
    folders.retain(|folder| {
        sandbox_paths::has_programs_of(facts, folder)
            || is_private(facts) && folder.starts_with(home)
    });
    for folder in PROGRAM_FOLDERS.map(|name| home.join(name)) {
        if is_private(facts) && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    if is_private(facts) && !user_site_folders(facts).is_empty() {
        folders.push(home.join(SECOND_PYTHON_BASE).join("bin"));
    }
    folders
}

/// Whether the agent has installed a program at `path` in its home folder, and may start it.
pub fn has_program(facts: &HostFacts, path: &Path) -> bool {
    let machine = &facts.machine;
    let Ok(name) = path.strip_prefix(&machine.home) else { return false };
    // It may be a link to a path that only the sandbox has, so the sandbox finds out what it is.
    is_private(facts)
        && !facts.installed.view.shows(path)
        && is_within(path, &facts.installed.shell.allowlist.folders)
        && machine.disk.entry(&machine.workspace.home().join(name)).may_be_program()
}
