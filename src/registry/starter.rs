//! The text of a first registry: the built-in one, cut to what a machine has, with tools for it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use toml_edit::{Array, DocumentMut, Item, value};

use super::hosts::Host;
use super::preset::BUILT_IN_REGISTRY;

/// `starter.toml`, parsed.
#[derive(Deserialize)]
struct Parts {
    head: String,
    github: String,
    gh: String,
    services: String,
    toolchains: BTreeMap<String, Vec<String>>,
    examples: BTreeMap<String, String>,
}

pub struct Starter {
    pub text: String,
    pub commands: Vec<String>,
    pub tools: Vec<String>,
    /// Tools that only the operator can complete.
    pub examples: Vec<String>,
    /// wardsh's arguments for something to try.
    pub first_call: &'static str,
}

/// The project's `.env`.
pub struct Dotenv<'a> {
    pub file: &'a Path,
    /// Those whose values have a secret.
    pub keys: BTreeSet<String>,
}

impl Starter {
    /// `has_program` and `is_set` say which programs and variables the machine has.
    pub fn new(
        has_program: &dyn Fn(&str) -> bool,
        is_set: &dyn Fn(&str) -> bool,
        downloads: &[Host],
        dotenv: &Dotenv,
    ) -> Self {
        let parts: Parts =
            toml::from_str(include_str!("starter.toml")).expect("the built-in starter is valid");
        let (shell, commands) =
            built_in_with(downloads, &|entry| match parts.toolchains.get(entry) {
                Some(programs) => programs.iter().any(|program| has_program(program)),
                None => entry.contains(['@', '/']) || has_program(entry),
            });
        let mut text = parts.head + &shell.to_string();
        let mut tools = Vec::new();
        let mut examples = parts.examples;
        let mut first_call = "-c 'ls'";

        if let Some(source) = github_token_source(has_program, is_set) {
            text += &format!("\n{}", parts.github.replace("SOURCE", &source));
            tools.push("github".into());
            first_call = "run github status --repo OWNER/NAME";
            examples.remove("wardsh-github");
        }
        if has_program("gh") {
            text += &format!("\n{}", parts.gh);
            tools.push("gh".into());
            first_call = "run gh pr list";
        }
        examples.retain(|program, _| program.starts_with("wardsh-") || has_program(program));
        for example in examples.values() {
            text += "\n";
            text.extend(example.lines().map(|line| format!("# {line}\n")));
        }
        if !dotenv.keys.is_empty() {
            text += &format!("\n{}{}", parts.services, commented_services(dotenv));
        }
        let examples = examples.keys().map(|program| program.replace("wardsh-", "")).collect();
        Self { text, commands, tools, examples, first_call }
    }
}

/// No host is taken from the file, since the agent may have written it.
fn commented_services(Dotenv { file, keys }: &Dotenv) -> String {
    let quoted = |path: &Path| toml_edit::Value::from(&*path.to_string_lossy());
    let workspace = quoted(file.parent().unwrap_or(file));
    let file = quoted(file);
    let mut text = String::new();
    for key in keys {
        let name = key.to_lowercase().replace(['_', '.'], "-");
        let service = format!(
            "[credentials.{name}]\nfile = {file}\nkey = \"{key}\"\n\
             [services.{name}]\ncredential = \"{name}\"\nnetwork = [\"api.example.com\"]\n\
             workspaces = [{workspace}]"
        );
        text += "\n";
        text.extend(service.lines().map(|line| format!("# {line}\n")));
    }
    text
}

/// The registry of the scratch sandbox in which `init` tries a package manager.
pub fn for_trial(downloads: &[Host], timeout: Duration) -> String {
    let (mut registry, _) = built_in_with(downloads, &|_| true);
    registry["shell"]["timeout"] = value(format!("{}ms", timeout.as_millis().max(1)));
    registry.to_string()
}

/// The line of a credential that says where this machine has a token for GitHub.
fn github_token_source(
    has_program: &dyn Fn(&str) -> bool,
    is_set: &dyn Fn(&str) -> bool,
) -> Option<String> {
    if let Some(name) = ["GH_TOKEN", "GITHUB_TOKEN"].into_iter().find(|name| is_set(name)) {
        return Some(format!("env = \"{name}\""));
    }
    has_program("gh").then(|| r#"command = ["gh", "auth", "token"]"#.into())
}

/// The built-in registry with only the `commands` that are `wanted`, and without its opening and
/// closing comments. Returns it, and those commands.
fn built_in_with(downloads: &[Host], wanted: &dyn Fn(&str) -> bool) -> (DocumentMut, Vec<String>) {
    let start = BUILT_IN_REGISTRY.find("\nversion").map_or(0, |at| at + 1);
    let mut registry: DocumentMut =
        BUILT_IN_REGISTRY[start..].parse().expect("the built-in registry is valid");
    registry.set_trailing("");
    let mut kept = Vec::new();
    if let Some(commands) = Item::as_array_mut(&mut registry["shell"]["commands"]) {
        commands.retain(|entry| entry.as_str().is_some_and(wanted));
        kept.extend(commands.iter().filter_map(|entry| entry.as_str().map(str::to_owned)));
    }
    let hosts: Array = downloads.iter().map(Host::to_string).collect();
    registry["shell"]["downloads"] = value(hosts);
    (registry, kept)
}
