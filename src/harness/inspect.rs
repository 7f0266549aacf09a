//! Reads what a harness's settings say now.

use std::error::Error;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::routing::{Harness, Wanted};
use super::settings_file;

/// The registry that an earlier `setup` named.
pub fn pinned_registry(harness: Harness, home: &Path) -> Option<PathBuf> {
    let named_in = |wanted: &Wanted| {
        let (found, _) = read(&wanted.file).ok()?;
        let entry = &found[wanted.server.first()?][wanted.server.last()?];
        let mut words = entry["args"].as_array().or(entry["command"].as_array())?.iter();
        words.find(|word| *word == "--registry")?;
        words.next()?.as_str().map(PathBuf::from)
    };
    files(harness, home).iter().find_map(named_in)
}

/// What keeps `harness` from being routed through wardsh.
pub fn fault(harness: Harness, home: &Path) -> Option<String> {
    files(harness, home).into_iter().find_map(fault_in)
}

fn files(harness: Harness, home: &Path) -> Vec<Wanted> {
    harness.wanted(home, &[String::new()], &[])
}

fn read(file: &Path) -> Result<(Value, String), Box<dyn Error>> {
    let text = settings_file::read(file)?;
    Ok((settings_file::parse(file, &text)?, text))
}

fn fault_in(Wanted { file, mut settings, server }: Wanted) -> Option<String> {
    let name = file.display();
    let (found, text) = match read(&file) {
        Ok(found) => found,
        Err(cause) => return Some(format!("cannot read {name}: {cause}")),
    };
    if let [servers, wardsh] = server {
        if !starts_a_program(&found[servers][wardsh]) {
            return Some(format!("{name} does not start wardsh"));
        }
        settings.as_object_mut()?.remove(*servers);
    }
    let mut agents = found["agent"].as_object().into_iter().flatten();
    if let Some((agent, _)) = agents.find(|(_, agent)| has_own_shell(agent)) {
        return Some(format!("{name} turns bash on again for its agent `{agent}`. Remove that"));
    }
    let has_the_rest =
        settings_file::merged(&file, &text, &settings).is_ok_and(|merged| merged == text);
    (!has_the_rest)
        .then(|| format!("{name} leaves its own shell on, or lets its file tools read its login"))
}

fn starts_a_program(server: &Value) -> bool {
    let program = server["command"].as_str().or(server["command"][0].as_str());
    let exists = |program: &str| !program.contains('/') || Path::new(program).is_file();
    program.is_some_and(exists) && server["enabled"] != false
}

/// Each of opencode's agents may have permissions of its own.
fn has_own_shell(agent: &Value) -> bool {
    let allows_bash = |rules: &Value| {
        let answer = match settings_file::last_rule(rules, "bash") {
            Some((_, answer)) => answer,
            None if rules.is_object() => return false,
            None => rules,
        };
        !answer.is_null() && *answer != "deny" && *answer != false
    };
    allows_bash(&agent["permission"]) || allows_bash(&agent["tools"])
}
