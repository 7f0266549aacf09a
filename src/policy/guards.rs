//! Chooses the guards of one sandbox: what is protected, what has a copy, and what is watched.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::facts::HostFacts;
use super::paths::is_within;
use super::spec::{Access, Guards, Protection, Substitution, WatchedNames};
use crate::registry::WorkspaceAccess;

/// git writes one of these into each git folder that it makes.
pub const NEW_REPOSITORY_FILES: [&str; 2] = ["config", "gitdir"];

/// What a running sandbox needs after a new scan.
pub struct CoverUpdate {
    pub guards: Guards,
    /// Files of wardsh's own, with their new contents.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

/// Which of the protected files a sandbox has.
#[derive(Clone, Copy, PartialEq)]
pub enum Files {
    /// The shell's copies, with the agent's private changes.
    Shells,
    /// None of those changes. The access is to the folders that the shell can write to.
    Own(WorkspaceAccess),
}

pub fn cover_update(facts: &HostFacts, files: Files) -> CoverUpdate {
    CoverUpdate { guards: of(facts, files), files: facts.scan.git_files.clone() }
}

pub fn of(facts: &HostFacts, files: Files) -> Guards {
    match files {
        Files::Shells => for_shell(facts),
        Files::Own(access) => for_tool(facts, access),
    }
}

fn for_shell(facts: &HostFacts) -> Guards {
    let mut substitutions = Vec::new();
    for (path, copies) in &facts.scan.protections.substitutes {
        substitutions.push(Substitution {
            path: path.clone(),
            source: copies.for_shell.clone(),
            access: Access { write: facts.machine.workspace.is_writable(path), ..Access::ALL },
        });
    }
    guards(facts, WorkspaceAccess::Write, substitutions)
}

fn for_tool(facts: &HostFacts, access: WorkspaceAccess) -> Guards {
    let mut substitutions = Vec::new();
    for (path, copies) in &facts.scan.protections.substitutes {
        let is_visible =
            access != WorkspaceAccess::None || !facts.machine.workspace.is_writable(path);
        if let Some((source, access)) = copies.for_tools.clone().filter(|_| is_visible) {
            substitutions.push(Substitution { path: path.clone(), source, access });
        }
    }
    guards(facts, access, substitutions)
}

/// `substitutions` are in the order of their paths.
fn guards(facts: &HostFacts, access: WorkspaceAccess, substitutions: Vec<Substitution>) -> Guards {
    let mut protections = protections(facts, access);
    let has_copy =
        |path: &Path| substitutions.binary_search_by(|one| one.path.as_path().cmp(path)).is_ok();
    protections.retain(|(path, _)| !path.ancestors().any(has_copy));
    let watched = (access == WorkspaceAccess::Write).then(|| watched_names(facts));
    Guards { protections, substitutions, watched }
}

fn protections(facts: &HostFacts, access: WorkspaceAccess) -> Vec<(PathBuf, Protection)> {
    let found = &facts.scan.protections;
    let view = &facts.installed.view;
    let mut protections = Vec::new();
    if access == WorkspaceAccess::Write {
        protections.extend(found.no_rename.iter().map(|path| (path.clone(), Protection::NoRename)));
        protections.extend(found.read_only.iter().map(|path| (path.clone(), Protection::ReadOnly)));
    }
    for (path, &is_folder) in &found.covered {
        if access != WorkspaceAccess::None || !facts.machine.workspace.is_writable(path) {
            protections.push((path.clone(), Protection::covered(is_folder)));
        }
    }
    if access == WorkspaceAccess::None {
        // A workspace in a folder such as /usr/src would be visible through that.
        for path in view.writable.iter().filter(|path| is_within(path, &view.readable)) {
            protections
                .push((path.clone(), Protection::covered(facts.machine.disk.is_folder(path))));
        }
    }
    protections
}

fn watched_names(facts: &HostFacts) -> WatchedNames {
    let found = &facts.scan.protections;
    let missing = facts.scan.missing_settings.iter().map(|(path, _)| path);
    let mut names: BTreeSet<OsString> = NEW_REPOSITORY_FILES.map(OsString::from).into();
    for path in found.covered.keys().chain(&found.read_only).chain(&found.no_rename) {
        names.extend(path.file_name().map(OsStr::to_owned));
    }
    // The folder around a copy counts too: it may be a git folder, or stand for a harness's.
    for path in found.substitutes.keys().chain(missing) {
        let levels =
            path.ancestors().take(2).filter(|level| facts.machine.workspace.is_movable(level));
        names.extend(levels.filter_map(|level| level.file_name()).map(OsStr::to_owned));
    }
    WatchedNames(names)
}
