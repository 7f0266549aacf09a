//! Keeps a tracked twin out of the index even where the repository names a filter for it, as
//! git-crypt does. Only `info/attributes` comes before the repository's own attributes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::findings::Findings;
use crate::host::disk;
use crate::host::git::{repository, sandbox_config};
use crate::host::substitute::{Kind, Substitute};

pub fn protect(findings: &mut Findings) {
    let mut by_file: BTreeMap<PathBuf, Vec<u8>> = BTreeMap::new();
    for twin in findings
        .tracked_dotenv
        .iter()
        .filter(|file| findings.protections.covered.contains_key(*file))
    {
        if let Some((name, checkout)) = repository::in_checkout(twin) {
            let file = repository::common_folder(checkout).join("info/attributes");
            by_file.entry(file).or_default().extend(sandbox_config::twin_attribute(name));
        }
    }
    for (file, added) in by_file {
        let is_plain =
            disk::resolve(&file).symlinks_crossed.is_empty() && (file.is_file() || !file.exists());
        if is_plain
            && findings.workspace.is_movable(&file)
            && file.parent().is_some_and(|info| info.is_dir() || !info.exists())
        {
            findings.add_read_only(&file, None);
            findings.substitutes.push(Substitute::new(
                findings.workspace,
                &file,
                None,
                Kind::Attributes { added },
            ));
            findings.reserved.push(file);
        }
    }
}
