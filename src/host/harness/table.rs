//! Reads `data/harnesses.txt`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

use crate::config_file;
use crate::credential::{self, fields};
use crate::host::disk;
use crate::host::scan::files_to_mask::FileToMask;
use crate::policy::Machine;
use crate::redact::Hint;

const HARNESSES: [&str; 4] = ["claude", "codex", "gemini", "opencode"];
pub const MAX_FILE_BYTES: u64 = 64 << 20;

pub static PROJECT_SETTINGS: LazyLock<Vec<&str>> =
    LazyLock::new(|| HARNESSES.iter().flat_map(|harness| values(harness, "project")).collect());

/// The values of each line that has `key` for `harness`.
pub fn lines(harness: &str, key: &str) -> Vec<Vec<&'static str>> {
    let mut lines = Vec::new();
    for line in include_str!("../data/harnesses.txt").lines().filter(|line| !line.starts_with('#'))
    {
        let mut words = line.split_ascii_whitespace();
        if words.next().is_some_and(|name| name == "*" || name == harness)
            && words.next() == Some(key)
        {
            lines.push(words.collect());
        }
    }
    lines
}

pub fn values(harness: &str, key: &str) -> Vec<&'static str> {
    lines(harness, key).concat()
}

/// The paths under `key`, each in the place where the harness will look for it.
pub fn paths(machine: &Machine, harness: &str, key: &str) -> Vec<String> {
    values(harness, key).into_iter().map(|path| moved(machine, harness, path)).collect()
}

pub fn moved(machine: &Machine, harness: &str, path: &str) -> String {
    let move_by = |entry: &str| {
        let (variable, folder) = entry.split_once('=')?;
        let to = machine.variable(variable)?.to_str().filter(|to| to.starts_with('/'))?;
        match path.strip_prefix(folder)? {
            rest if rest.is_empty() || rest.starts_with('/') => Some(format!("{to}{rest}")),
            // `~/.claude.json` moves into the folder.
            _ => Some(format!("{to}{}", &path[1..])),
        }
    };
    values(harness, "moved").into_iter().find_map(move_by).unwrap_or(path.into())
}

/// The files under any of `keys`.
pub fn files(machine: &Machine, harness: &str, keys: &[&str]) -> Vec<PathBuf> {
    let written = keys.iter().flat_map(|key| paths(machine, harness, key));
    written.map(|path| in_home(&machine.home, &path)).collect()
}

pub fn in_home(home: &Path, written: &str) -> PathBuf {
    home.join(written.trim_start_matches("~/").trim_end_matches('/'))
}

/// `None` for a file that is missing or does not parse.
pub fn read(file: &Path) -> Option<Value> {
    config_file::parse(file, str::from_utf8(&disk::read_start(file, MAX_FILE_BYTES)?).ok()?).ok()
}

/// The settings of one harness, which are read-only to it. A folder ends in a slash.
pub fn settings(machine: &Machine, harness: &str) -> Vec<String> {
    paths(machine, harness, "settings")
}

/// Each names a file of authorities that the harness trusts beside the system's.
pub fn authority_variables(harness: &str) -> Vec<&'static str> {
    values(harness, "ca_env")
}

/// The files with a harness's login, as they are now. It can read them, and so could pass a value on.
pub fn logins(machine: &Machine, harness: &str) -> Vec<FileToMask> {
    let files = files(machine, harness, &["login"]);
    files.iter().filter_map(|file| FileToMask::at(file, Some(Hint::Random))).collect()
}

/// The user's settings of all harnesses that lie where the agent can write.
pub fn exposed_settings(machine: &Machine) -> Vec<PathBuf> {
    exposed(machine, &["settings", "copy", "dotenv"])
}

/// Those of them that wardsh cannot make in the agent's place, since an empty one would count.
pub fn optional_settings(machine: &Machine) -> Vec<PathBuf> {
    exposed(machine, &["dotenv"])
}

fn exposed(machine: &Machine, keys: &[&str]) -> Vec<PathBuf> {
    let all = HARNESSES.iter().flat_map(|harness| files(machine, harness, keys));
    all.filter(|file| machine.workspace.is_writable(file)).collect()
}

/// The settings of all harnesses for the project in `folder`, each with whether it is a folder.
pub fn project_settings(folder: &Path) -> Vec<(PathBuf, bool)> {
    let located = |name: &&str| (folder.join(name.trim_end_matches('/')), name.ends_with('/'));
    PROJECT_SETTINGS.iter().map(located).collect()
}

/// Whether an entry with this name is a project's settings, or holds some.
pub fn is_project_name(name: &[u8]) -> bool {
    let first_part = |path: &'static str| path.split_once('/').map_or(path, |(first, _)| first);
    PROJECT_SETTINGS.iter().any(|path| first_part(path).as_bytes() == name)
}

/// The harness's own dotenv file, and its settings.
pub fn dotenv(
    machine: &Machine,
    harness: &str,
) -> Option<(PathBuf, BTreeMap<String, credential::Value>)> {
    let file = files(machine, harness, &["dotenv"]).pop()?;
    let text = credential::Value::new(disk::read_start(&file, MAX_FILE_BYTES)?);
    Some((file, fields::parse(text.expose()).into_iter().collect()))
}
