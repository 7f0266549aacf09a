//! Protects the folders in a work tree that `core.hooksPath` names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::findings::Findings;
use crate::host::disk;
use crate::host::git::repository::{self, Index};
use crate::host::substitute::{Kind, Substitute};
use crate::policy::{Found, is_within};

/// `named` has each folder with the checkouts that name it. Returns the folders that must be made.
pub fn protect(findings: &mut Findings, named: &BTreeMap<PathBuf, Vec<PathBuf>>) -> Vec<PathBuf> {
    let mut missing = Vec::new();
    for (written, checkouts) in named {
        let path = disk::resolve(written);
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

        let checkout =
            anchor.filter(|checkout| checkouts.len() == 1 && has_tracked_file(folder, checkout));
        if checkout.is_some() {
            // Its files are source, which a tool such as `git pull` may change.
            findings.forbid_rename(folder.parent().unwrap_or(folder), anchor);
        } else {
            findings.add_read_only(folder, anchor);
        }
        let kind = Kind::Hooks { checkout: checkout.map(Path::to_owned) };
        findings.substitutes.push(Substitute::new(findings.workspace, folder, anchor, kind));
    }
    missing
}

fn has_tracked_file(folder: &Path, checkout: &Path) -> bool {
    let index = Index::of(checkout);
    let mut files =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.any(|file| {
        repository::in_checkout(&file).is_some_and(|(name, its)| its == checkout && index.has(name))
    })
}
