//! `wardsh setup --undo`.

use std::fs;

use super::changes::backup_of;
use crate::audit::Event;
use crate::cli::operator::person::Person;
use crate::cli::operator::registry_file::RegistryFile;
use crate::config_file;
use crate::dirs::Dirs;
use crate::failure::{Cannot, Result};
use crate::harness::merge::merged;
use crate::harness::record::{Change, Record};
use crate::harness::{self, Harness, Route, Wanted};
use crate::registry::Registry;

/// Returns the text to print.
pub fn run(
    harness: Harness,
    record: &mut Record,
    registry: &RegistryFile,
    dirs: &Dirs,
) -> Result<String> {
    let mut restored = Vec::new();
    for file in record.changes.keys() {
        let current = config_file::read(file).cannot(format_args!("read {}", file.display()))?;
        restored.push((file.clone(), record.without_changes(file, current.as_deref())?, current));
    }
    let mut report = String::new();
    for (file, text, current) in restored {
        let name = file.display();
        let _ = fs::remove_file(backup_of(&file));
        if text == current {
            if current.is_some() && record.changes[&file].before.is_none() {
                report += &format!("{name} stays, since you have changed it\n");
            }
            continue;
        }
        match text {
            Some(text) => {
                config_file::replace(&file, &text).cannot(format_args!("write {name}"))?
            }
            None => fs::remove_file(&file).cannot(format_args!("remove {name}"))?,
        }
        if file == registry.path {
            let change =
                format!("took what `wardsh setup {}` had added out of {name}", harness.name());
            Person::new(dirs, &registry.registry).record(Event::Registry, "changed", change)?;
        }
        report += &format!("took wardsh's changes out of {name}\n");
    }
    record.changes.clear();
    record.save()?;
    if report.is_empty() {
        report = format!("wardsh is not in the settings of {}.\n", harness.name());
    }
    Ok(report)
}

/// A line that names the MCP servers in `registry`, since the harness no longer reaches them.
pub fn servers_left(registry: &Registry) -> String {
    let servers = registry.tools.iter().filter(|(_, tool)| tool.get_ref().mcp);
    match Vec::from_iter(servers.map(|(name, _)| name.to_string())).join(", ") {
        names if names.is_empty() => names,
        names => format!("These MCP servers stay in the registry, and only there: {names}\n"),
    }
}

/// The record is lost with the state folder, and the first release kept none. The copies beside the
/// harness's files then say what was there before.
pub fn infer_record(harness: Harness, route: &Route, record: &mut Record) {
    if !record.changes.is_empty() || harness::own_server(harness, &route.home).is_none() {
        return;
    }
    for Wanted { file, settings, .. } in harness.wanted(route) {
        let before = config_file::read(&backup_of(&file)).unwrap_or_default();
        let text = before.as_deref().unwrap_or_default();
        let value =
            config_file::parse(&file, text).ok().and_then(|old| merged(&old, &settings).ok());
        if let Some(after) =
            value.and_then(|value| config_file::rewritten(&file, text, &value).ok())
        {
            record.changes.insert(file, Change { before, after });
        }
    }
}
