//! Reads the MCP servers that a harness starts as programs.

use std::collections::BTreeMap;

use regex::{Captures, Regex};
use serde_json::Value;

use super::own_guards::texts;
use super::routing::Harness;

/// What Codex gives a server beside the variables that it names.
const FROM_CODEX: [&str; 9] =
    ["HOME", "LOGNAME", "PATH", "SHELL", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR"];
/// An entry with any other key has a rule of the user's in it, such as which tools are off.
const PLAIN_KEYS: &str = "type command args env environment env_vars enabled trust alwaysLoad timeout \
    startup_timeout_sec tool_timeout_sec description";

pub struct Server {
    pub name: String,
    pub argv: Vec<String>,
    /// The variables that its entry sets or names.
    pub env: BTreeMap<String, String>,
    /// `None` if it gets all of the harness's variables too.
    pub inherits_only: Option<&'static [&'static str]>,
    /// A key of its entry that wardsh has nothing for.
    pub unusual_key: Option<String>,
}

impl Server {
    /// `None` if it is switched off, or is reached by a URL.
    pub(super) fn read(harness: Harness, name: &str, entry: &Value) -> Option<Self> {
        let expand =
            |text: &str| if harness == Harness::Codex { text.to_owned() } else { expanded(text) };
        let words = Vec::from_iter(texts(&entry["command"]).chain(texts(&entry["args"])));
        if entry["command"].is_null() || words.is_empty() || entry["enabled"] == false {
            return None;
        }
        let mut env = BTreeMap::new();
        for name in texts(&entry["env_vars"]) {
            env.extend(std::env::var(name).ok().map(|value| (name.to_owned(), value)));
        }
        for (name, value) in
            ["env", "environment"].iter().filter_map(|key| entry[key].as_object()).flatten()
        {
            env.insert(name.clone(), value.as_str().map_or(value.to_string(), expand));
        }
        let is_unusual = |key: &&String| !PLAIN_KEYS.split(' ').any(|plain| plain == *key);
        Some(Self {
            name: name.to_owned(),
            argv: words.iter().map(|word| expand(word)).collect(),
            env,
            inherits_only: (harness == Harness::Codex).then_some(&FROM_CODEX),
            unusual_key: entry.as_object()?.keys().find(is_unusual).cloned(),
        })
    }
}

/// All but wardsh, from the value of the key that lists them.
pub fn other_servers(harness: Harness, servers: &Value) -> Vec<Server> {
    let entries = servers.as_object().into_iter().flatten().filter(|(name, _)| *name != "wardsh");
    entries.filter_map(|(name, entry)| Server::read(harness, name, entry)).collect()
}

/// Fills in `${NAME}`, `${NAME:-default}` and `{env:NAME}`, and a value that is only `$NAME`.
fn expanded(text: &str) -> String {
    let reference = Regex::new(r"(?-u:\$\{(\w+))(?::-([^}]*))?\}|(?-u:\{env:(\w+)\}|^\$(\w+)$)")
        .expect("valid");
    let value = |found: &Captures| {
        let name =
            [1, 3, 4].iter().find_map(|&group| found.get(group)).map_or("", |name| name.as_str());
        std::env::var(name).unwrap_or(found.get(2).map_or("", |default| default.as_str()).into())
    };
    reference.replace_all(text, value).into_owned()
}
