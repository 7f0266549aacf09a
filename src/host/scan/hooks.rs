//! Protects a repository's own folder of hooks, and those in a work tree that `core.hooksPath` names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::findings::Findings;
use crate::host::disk;
use crate::host::git::repository::{self, Index};
use crate::host::substitute::{Kind, Substitute};
use crate::policy::{Found, is_within};

pub fn protect_own(findings: &mut Findings, git_folder: &Path, movable: Option<&Path>) {
    let path = disk::resolve(&git_folder.join("hooks"));
    let folder = &path.target;
    findings.make_read_only(&path, movable);
    if folder.is_dir() && findings.workspace.is_writable(folder) && !git_folder.starts_with(folder)
    {
        let anchor = Some(git_folder).filter(|git_folder| folder.starts_with(git_folder));
        findings.substitutes.push(Substitute::new(
            findings.workspace,
            folder,
            anchor,
            Kind::Hooks { checkout: None },
        ));
        protect_linked(findings, folder, movable);
    }
}

/// A hook may be a symlink to a file that git does not track.
fn protect_linked(findings: &mut Findings, folder: &Path, movable: Option<&Path>) {
    for link in entries(folder).filter(|entry| entry.is_symlink()) {
        let file = disk::resolve(&link).target;
        let is_elsewhere = findings.workspace.is_movable(&file) && !file.starts_with(folder);
        if is_elsewhere
            && file.is_file()
            && !is_within(&file, &findings.protections.read_only)
            && !repository::is_compared(&file)
        {
            findings.add_read_only(&file, movable);
            let anchor = movable.filter(|checkout| file.starts_with(checkout));
            findings.substitutes.push(Substitute::new(
                findings.workspace,
                &file,
                anchor,
                Kind::Settings { is_folder: false },
            ));
        }
    }
}

/// `named` has each folder with the checkouts that name it. Returns the folders that must be made.
pub fn protect(findings: &mut Findings, named: &BTreeMap<PathBuf, Vec<PathBuf>>) -> Vec<PathBuf> {
    let mut missing = Vec::new();
    for (written, checkouts) in named {
        // husky's hooks in `_` run the files of the same name beside that folder.
        let beside = written.parent().filter(|parent| {
            written.ends_with("_") && checkouts.iter().all(|checkout| !checkout.starts_with(parent))
        });
        let path = disk::resolve(beside.unwrap_or(written));
        let folder = &path.target;
        let protections = &findings.protections;
        let holds_checkout = checkouts.iter().any(|checkout| checkout.starts_with(folder));
        if !findings.workspace.is_movable(folder)
            || holds_checkout
            || protections.covers(folder)
            || is_within(folder, &protections.read_only)
            || path.found == Found::Forbidden
        {
            continue;
        }
        let holds_protected = protections.read_only.iter().any(|other| other.starts_with(folder));
        let anchor =
            checkouts.first().map(PathBuf::as_path).filter(|checkout| folder.starts_with(checkout));
        for symlink in &path.symlinks_crossed {
            findings.forbid_rename(symlink, anchor);
        }
        if path.found == Found::No {
            let nearest = folder.ancestors().find(|level| level.symlink_metadata().is_ok());
            if let Some(file) = nearest.filter(|level| !level.is_dir()) {
                // While this is in the way, no folder can be made there.
                findings.forbid_rename(file, anchor);
                continue;
            }
            missing.push(folder.clone());
        } else if holds_protected || !folder.is_dir() {
            findings.add_read_only(folder, anchor);
            continue;
        }

        let checkout = anchor.filter(|_| checkouts.len() == 1);
        if checkout.is_some_and(|checkout| has_tracked_file(folder, checkout)) {
            // Its files are source, which a tool such as `git pull` may change.
            findings.forbid_rename(folder.parent().unwrap_or(folder), anchor);
            if beside.is_some() && !written.is_symlink() {
                findings.make_read_only(&disk::resolve(written), anchor);
            }
        } else {
            findings.add_read_only(folder, anchor);
        }
        protect_linked(findings, folder, anchor);
        let kind = Kind::Hooks { checkout: checkout.map(Path::to_owned) };
        findings.substitutes.push(Substitute::new(findings.workspace, folder, anchor, kind));
    }
    missing
}

fn has_tracked_file(folder: &Path, checkout: &Path) -> bool {
    let index = Index::of(checkout);
    entries(folder).any(|file| {
        repository::in_checkout(&file).is_some_and(|(name, its)| its == checkout && index.has(name))
    })
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
