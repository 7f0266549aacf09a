//! The user's rules for a harness's own shell, and their place in the registry.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::Value;

use super::changes;
use crate::cli::operator::registry_file::{RegistryFile, add_to_list};
use crate::config_file;
use crate::failure::Result;
use crate::harness::record::Record;
use crate::harness::{self, Guard, Harness, Route, Wanted};
use crate::registry::SYSTEM_FILE;

/// Why `setup` may not change this registry, and what to do about that.
pub fn why_unchangeable(registry: &RegistryFile) -> Option<&'static str> {
    if registry.path == Path::new(SYSTEM_FILE) {
        Some("the registry is the system's")
    } else if !registry.path.is_file() {
        Some("you have no registry yet. Run `wardsh init`, and then this command again")
    } else {
        None
    }
}

/// Those that the harness's settings have, or would have if `setup` had never run.
pub fn find(harness: Harness, record: &Record, route: &Route, project: &Path) -> Vec<Guard> {
    let users_own = |Wanted { file, .. }| -> Option<(PathBuf, Value)> {
        let text = record.without_changes(&file, config_file::read(&file).ok()?.as_deref()).ok()?;
        let settings = config_file::parse(&file, &text.unwrap_or_default()).ok()?;
        Some((file, settings))
    };
    let users = Vec::from_iter(harness.wanted(route).into_iter().filter_map(users_own));
    harness::own_guards(harness, &users, &route.home, project)
}

/// Adds what it can to `keys`, which are those of `registry`. Returns a sentence for each guard.
pub fn carry(guards: Vec<Guard>, registry: &RegistryFile, keys: &mut Value) -> Vec<String> {
    let mut notes = Vec::new();
    for Guard { file, description, as_deny } in guards {
        let guard = format!("{description} of {}", file.display());
        notes.push(match (as_deny, why_unchangeable(registry)) {
            (Some(rule), None) => {
                add_to_list(&mut keys["shell"]["deny"], &rule);
                format!("Carried into the registry, as \"{rule}\" in the shell's `deny`: {guard}")
            }
            (Some(rule), Some(reason)) => format!(
                "No longer applies: {guard}. It needs \"{rule}\" in the shell's `deny`, but {reason}"
            ),
            (None, _) => format!("No longer applies: {guard}"),
        });
    }
    notes
}

/// Undoing one harness may have taken out a rule that another has too. This carries it again.
pub fn carry_again(mut registry: RegistryFile, route: &Route, state: &Path) -> Result<()> {
    for &harness in Harness::value_variants() {
        let mut record = Record::read(state, harness)?;
        if record.changes.is_empty() {
            continue;
        }
        let mut keys = registry.keys.clone();
        carry(find(harness, &record, route, &route.home), &registry, &mut keys);
        if keys != registry.keys {
            let (text, _) = registry.text_with(&keys)?;
            changes::write(&mut record, &registry.path, Some(&registry.text), &text)?;
            (registry.text, registry.keys) = (text, keys);
        }
    }
    Ok(())
}
