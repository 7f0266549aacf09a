//! The text of a first registry: the built-in one, cut to what a machine has, with tools for it.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml_edit::{DocumentMut, Item};

use super::BUILT_IN;

/// `starter.toml`, parsed.
#[derive(Deserialize)]
struct Parts {
    head: String,
    github: String,
    gh: String,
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

impl Starter {
    pub fn new(has_program: &dyn Fn(&str) -> bool, is_set: &dyn Fn(&str) -> bool) -> Self {
        let parts: Parts = toml::from_str(include_str!("starter.toml")).expect("it is valid");
        let (shell, commands) = shell(&|entry| match parts.toolchains.get(entry) {
            Some(programs) => programs.iter().any(|program| has_program(program)),
            None => entry.contains(['@', '/']) || has_program(entry),
        });
        let mut text = parts.head + &shell;

        let variable = ["GH_TOKEN", "GITHUB_TOKEN"].into_iter().find(|name| is_set(name));
        let source = match variable {
            Some(name) => Some(format!("env = \"{name}\"")),
            None => has_program("gh").then(|| r#"command = ["gh", "auth", "token"]"#.into()),
        };
        let (mut tools, mut first_call) = (Vec::new(), "-c 'ls'");
        let mut examples = parts.examples;
        if let Some(source) = source {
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
        let examples = examples.keys().map(|program| program.replace("wardsh-", "")).collect();
        Self { text, commands, tools, examples, first_call }
    }
}

/// The built-in registry without its opening and closing comments, and its `commands`.
fn shell(is_here: &dyn Fn(&str) -> bool) -> (String, Vec<String>) {
    let start = BUILT_IN.find("\nversion").map_or(0, |at| at + 1);
    let mut registry: DocumentMut = BUILT_IN[start..].parse().expect("it is valid");
    registry.set_trailing("");
    let mut kept = Vec::new();
    if let Some(commands) = Item::as_array_mut(&mut registry["shell"]["commands"]) {
        commands.retain(|entry| entry.as_str().is_some_and(is_here));
        kept.extend(commands.iter().filter_map(|entry| entry.as_str().map(str::to_owned)));
    }
    (registry.to_string(), kept)
}
