//! Finds the subfolders of the workspace in which a person may start a harness, such as the packages
//! of a monorepo. Their settings are protected like those at the top.
//!
//! Dependencies and the agent's own clones have such files too. They are left alone, since a
//! protected file would keep the agent from deleting them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::host::git::repository::{self, Index};
use crate::host::{disk, evidence, harness};
use crate::policy::Workspace;

/// Where git's index cannot tell what is tracked, all but the folders in these count as that.
const DEPENDENCIES: [&str; 2] = ["node_modules", "site-packages"];

/// The folder with a link to each project that has been found. The agent writes git's index, so it
/// could otherwise make one count as a dependency.
pub fn records(workspace: &Workspace) -> PathBuf {
    workspace.copies().join("projects")
}

/// The folder whose settings `path` would be, or would hold.
pub fn folder_of(path: &Path) -> Option<&Path> {
    let is_harnesses = |level: &&Path| {
        level.file_name().is_some_and(|name| harness::is_project_name(name.as_encoded_bytes()))
    };
    path.ancestors().take(2).find(is_harnesses)?.parent()
}

/// The recorded projects, and those of `candidates` that are projects. wardsh was started in `start`.
pub fn find(workspace: &Workspace, start: &Path, candidates: &[PathBuf]) -> BTreeSet<PathBuf> {
    let links = fs::read_dir(records(workspace)).into_iter().flatten().flatten();
    let mut projects: BTreeSet<_> = links
        .filter_map(|link| fs::read_link(link.path()).ok())
        .filter(|folder| folder.is_dir())
        .collect();
    let mut indexes = BTreeMap::new();
    for folder in candidates {
        let is_subfolder = folder.starts_with(&workspace.root) && *folder != workspace.root;
        if is_subfolder
            && !projects.contains(folder)
            && (start.starts_with(folder) || is_persons_source(workspace, folder, &mut indexes))
        {
            projects.insert(folder.clone());
        }
    }
    projects
}

/// Whether `folder` is a checkout that the agent did not make, or has a file that one tracks.
fn is_persons_source(
    workspace: &Workspace,
    folder: &Path,
    indexes: &mut BTreeMap<PathBuf, Index>,
) -> bool {
    let Some(checkout) = folder.ancestors().find(|level| repository::is_checkout(level)) else {
        return false;
    };
    if evidence::agent_made(workspace, &disk::resolve(&repository::git_folder(checkout)).target) {
        return false;
    }
    if folder == checkout {
        return true;
    }
    let index = indexes.entry(checkout.to_owned()).or_insert_with(|| Index::of(checkout));
    let Ok(name) = folder.strip_prefix(checkout) else { return false };
    if index.has_whole_paths() {
        return index.has_file_in(name);
    }
    !name.iter().any(|level| DEPENDENCIES.iter().any(|known| level == *known))
}
