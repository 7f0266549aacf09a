//! Protects the projects' settings of harnesses, which make a harness run programs.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::findings::Findings;
use crate::host::git::reserved;
use crate::host::substitute::{BASE, Kind, Substitute};
use crate::host::{disk, harness};
use crate::policy::Machine;

/// `projects` are the subfolders that have settings of their own.
pub fn protect(findings: &mut Findings, machine: &Machine, projects: &BTreeSet<PathBuf>) {
    let optional = harness::optional_settings(machine).into_iter();
    findings
        .missing_settings
        .extend(optional.filter(|file| !file.exists()).map(|file| (file, false)));
    let workspace = findings.workspace;
    let folders = [&workspace.root].into_iter().chain(projects);
    for (path, is_folder) in folders.flat_map(|folder| harness::project_settings(folder)) {
        let real = disk::resolve(&path);
        // It may be the user's own settings too, if the workspace is the home folder.
        let is_taken = findings
            .protections
            .read_only
            .iter()
            .any(|other| real.target.starts_with(other) || other.starts_with(&real.target));
        findings.make_read_only(&real, None);
        if is_taken || !workspace.is_movable(&real.target) {
            continue;
        }
        let substitute =
            Substitute::new(workspace, &real.target, None, Kind::Settings { is_folder });
        let is_reserved = reserved::is_at(&real.target);
        if real.exists() && !is_reserved {
            if real.target.is_dir() == is_folder {
                findings.substitutes.push(substitute);
            }
        } else if !is_folder && (is_reserved || is_private(&substitute)) {
            findings.add_read_only(&real.target, None);
            findings.reserved.push(real.target);
            findings.substitutes.push(substitute);
        } else {
            findings.missing_settings.push((real.target, is_folder));
        }
    }
}

/// Whether the agent has made the file for the sandbox alone. If its base has any text, the person
/// has deleted it.
fn is_private(substitute: &Substitute) -> bool {
    let has_text = |file: PathBuf| file.metadata().is_ok_and(|found| found.len() > 0);
    has_text(substitute.copy()) && !has_text(substitute.store.join(BASE))
}
