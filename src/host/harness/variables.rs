//! Chooses the variables that a harness keeps: its own settings, unless they hold a secret.

use super::{model_keys, table};
use crate::host::dotenv::is_secret_name;
use crate::policy::Machine;
use crate::redact::{Redactor, is_random};
use crate::registry::{Registry, Variable};

#[derive(Default)]
pub struct Passed {
    /// Of the caller's variables.
    pub names: Vec<String>,
    /// The settings in the harness's own dotenv file, which it cannot read.
    pub from_dotenv: Vec<(String, String)>,
    /// What some of these name, and so must be visible.
    pub files: Vec<String>,
}

pub fn passed(machine: &Machine, harness: &str) -> Passed {
    let mut passed = Passed::default();
    let listed = table::values(harness, "pass_env");
    let moved =
        table::values(harness, "moved").into_iter().filter_map(|entry| entry.split('=').next());
    passed.names.extend(
        listed.iter().copied().filter(|name| !name.ends_with('*')).chain(moved).map(String::from),
    );
    for (name, value) in callers(machine) {
        if is_its(&listed, &name) && !holds_secret(&name, &value) {
            passed.names.push(name);
        }
    }
    for (name, value) in
        table::dotenv(machine, harness).map(|(_, settings)| settings).unwrap_or_default()
    {
        let value = String::from_utf8_lossy(value.expose()).into_owned();
        if machine.variable(&name).is_none()
            && is_its(&listed, &name)
            && !holds_secret(&name, &value)
        {
            passed.from_dotenv.push((name, value));
        }
    }
    for name in table::values(harness, "file_env") {
        let from_dotenv =
            passed.from_dotenv.iter().find(|(other, _)| other == name).map(|(_, value)| &**value);
        let value = machine.variable(name).and_then(|value| value.to_str()).or(from_dotenv);
        passed.files.extend(value.filter(|path| path.starts_with('/')).map(String::from));
    }
    passed
}

/// The variables that the harness would use outside, and will not get.
pub fn dropped_variables(registry: &Registry, machine: &Machine, harness: &str) -> Vec<String> {
    let Passed { names, from_dotenv, .. } = passed(machine, harness);
    let declared = registry.harnesses.get(harness).cloned().unwrap_or_default();
    let is_kept = |name: &String| {
        names.contains(name)
            || from_dotenv.iter().any(|(kept, _)| kept == name)
            || declared.env.contains_key(&**name)
            || declared
                .pass_env
                .iter()
                .chain(&registry.shell.pass_env)
                .any(|kept| **kept.as_ref() == **name)
    };
    let used = [table::values(harness, "pass_env"), table::values(harness, "uses")].concat();
    let set = callers(machine).map(|(name, _)| name).filter(|name| is_its(&used, name));
    let in_dotenv =
        table::dotenv(machine, harness).into_iter().flat_map(|(_, settings)| settings.into_keys());
    set.chain(in_dotenv).filter(|name| !is_kept(name)).collect()
}

fn callers(machine: &Machine) -> impl Iterator<Item = (String, String)> {
    machine.variables.iter().filter_map(|(name, value)| {
        let name = Variable::try_from(name.to_str()?.to_owned()).ok()?;
        Some((name.to_string(), value.to_string_lossy().into_owned()))
    })
}

fn is_its(patterns: &[&str], name: &str) -> bool {
    let fits = |pattern: &&str| {
        pattern.strip_suffix('*').map_or(name == *pattern, |start| name.starts_with(start))
    };
    patterns.iter().any(fits)
}

/// Whether a variable may hold a secret, by its name or its value.
pub fn holds_secret(name: &str, value: &str) -> bool {
    let is_switch = value.parse::<u32>().is_ok() || value.to_lowercase().parse::<bool>().is_ok();
    // A model's name can pass for random, but has no long word.
    let has_token = value
        .split(|c: char| !c.is_ascii_alphanumeric())
        .any(|word| word.len() >= 20 && is_random(word.as_bytes()));
    let is_suspect = is_secret_name(name) || name.ends_with("HEADERS") || model_keys::is_key(name);
    let is_masked = || Redactor::default().whole(value) != value;
    let is_url_with_more = value.contains("://") && value.contains(['@', '?']);
    !is_switch && (is_suspect || has_token || is_url_with_more || is_masked())
}
