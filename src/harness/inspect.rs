//! Reads what a harness's settings say now.

use std::error::Error;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::merge::{last_rule, merged};
use super::routing::{Harness, Route, Wanted};
use super::servers::Server;
use crate::config_file;

/// wardsh's own entry among the harness's MCP servers.
pub fn own_server(harness: Harness, home: &Path) -> Option<Server> {
    let (file, key) = harness.servers(home);
    Server::read(harness, "wardsh", &read(&file).ok()?[key]["wardsh"])
}

/// The registry that an earlier `setup` named.
pub fn pinned_registry(harness: Harness, home: &Path) -> Option<PathBuf> {
    let words = own_server(harness, home)?.argv.into_iter();
    words.skip_while(|word| word != "--registry").nth(1).map(PathBuf::from)
}

/// What keeps `harness` from being routed through wardsh.
pub fn fault(harness: Harness, route: &Route) -> Option<String> {
    if own_server(harness, &route.home).is_none() {
        return Some(format!("{} does not start wardsh", harness.servers(&route.home).0.display()));
    }
    harness.wanted(route).into_iter().find_map(fault_in)
}

pub(super) fn read(file: &Path) -> Result<Value, Box<dyn Error>> {
    config_file::parse(file, &config_file::read(file)?.unwrap_or_default())
}

fn fault_in(Wanted { file, shell_off, mut settings, servers }: Wanted) -> Option<String> {
    let name = file.display();
    let found = match read(&file) {
        Ok(found) => found,
        Err(cause) => return Some(format!("cannot read {name}: {cause}")),
    };
    let mut agents = found["agent"].as_object().into_iter().flatten();
    if let Some((agent, _)) = agents.find(|(_, agent)| has_own_shell(agent)) {
        return Some(format!("{name} turns bash on again for its agent `{agent}`. Remove that"));
    }
    // The user may start another copy of wardsh, or give it other options.
    if let Some(entry) = servers.and_then(|key| settings[key]["wardsh"].as_object_mut()) {
        entry.retain(|key, _| key != "command" && key != "args" && !key.contains("timeout"));
    }
    // As text, so that the order of keys counts.
    let has = |wanted: &Value| {
        merged(&found, wanted).is_ok_and(|all| all.to_string().eq(&found.to_string()))
    };
    if !has(&shell_off) {
        return Some(format!("{name} leaves its own shell on"));
    }
    (!has(&settings)).then(|| {
        format!("{name} lacks a permission, a variable or a rule for secrets that wardsh needs")
    })
}

/// Each of opencode's agents may have permissions of its own.
fn has_own_shell(agent: &Value) -> bool {
    let allows_bash = |rules: &Value| {
        let answer = match last_rule(rules, "bash") {
            Some((_, answer)) => answer,
            None if rules.is_object() => return false,
            None => rules,
        };
        !answer.is_null() && *answer != "deny" && *answer != false
    };
    allows_bash(&agent["permission"]) || allows_bash(&agent["tools"])
}
