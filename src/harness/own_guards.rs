//! Finds the user's rules and hooks for a harness's own shell, which stop applying when that is off.

use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;

use super::inspect;
use super::merge::last_rule;
use super::routing::Harness;

/// bash runs these itself, so no rule of wardsh's sees them.
const BUILTINS: &str =
    "cd echo printf eval exec source . export set unset alias kill test [ read trap pwd";

pub struct Guard {
    pub file: PathBuf,
    /// Such as "the deny rule `Bash(rm:*)`".
    pub description: String,
    /// The entry of the shell's `deny` that takes its place, if there is one.
    pub as_deny: Option<String>,
}

/// `users` are the user's settings as they were without wardsh. `project` is the current folder.
pub fn own_guards(
    harness: Harness,
    users: &[(PathBuf, Value)],
    home: &Path,
    project: &Path,
) -> Vec<Guard> {
    let (more, in_project) = other_files(harness, home, project);
    let mut guards = Vec::new();
    let mut add = |file: &Path, settings: &Value, is_users: bool| {
        let mut found = Found { file, is_users, guards: &mut guards };
        match harness {
            Harness::Claude => found.claude(settings),
            Harness::Codex => found.codex(settings),
            Harness::Gemini => found.gemini(settings),
            Harness::Opencode => found.opencode(settings),
        }
    };
    for (file, settings) in users {
        add(file, settings, true);
    }
    let read = |file: &Path| inspect::read(file).unwrap_or_default();
    for file in more.iter().filter(|file| users.iter().all(|(known, _)| known != *file)) {
        add(file, &read(file), true);
    }
    for file in in_project {
        add(&file, &read(&file), false);
    }
    guards
}

/// The rules and hooks beside those in the files that `setup` changes.
pub fn other_settings(harness: Harness, home: &Path, project: &Path) -> Vec<Value> {
    let (users, projects) = other_files(harness, home, project);
    users.iter().chain(&projects).filter_map(|file| inspect::read(file).ok()).collect()
}

/// The user's, and then the project's.
fn other_files(harness: Harness, home: &Path, project: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let folder = harness.folder(home);
    let (more, in_project): (Vec<PathBuf>, &[&str]) = match harness {
        Harness::Claude => (Vec::new(), &[".claude/settings.json", ".claude/settings.local.json"]),
        Harness::Codex => (
            [files_in(&folder.join("rules")), vec![folder.join("hooks.json")]].concat(),
            &[".codex/hooks.json"],
        ),
        Harness::Gemini => (files_in(&folder.join("policies")), &[".gemini/settings.json"]),
        Harness::Opencode => (Vec::new(), &["opencode.json", "opencode.jsonc"]),
    };
    (more, in_project.iter().map(|name| project.join(name)).filter(|_| project != home).collect())
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files =
        Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
    files.retain(|file| {
        file.extension().is_some_and(|ending| ending == "toml" || ending == "rules")
    });
    files.sort();
    files
}

/// One string, or those in a list.
pub(super) fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str)
}

struct Found<'a> {
    file: &'a Path,
    /// A project's rule cannot go into the registry, which holds for every project.
    is_users: bool,
    guards: &'a mut Vec<Guard>,
}

impl Found<'_> {
    fn claude(&mut self, settings: &Value) {
        for answer in ["deny", "ask"] {
            for rule in texts(&settings["permissions"][answer]) {
                match rule.strip_prefix("Bash") {
                    Some("") => self.rule(answer, rule, "*"),
                    Some(command) if let Some(command) = command.strip_prefix('(') => {
                        self.rule(
                            answer,
                            rule,
                            command.trim_end_matches(')').trim_end_matches(":*"),
                        );
                    }
                    _ => {}
                }
            }
        }
        self.hooks(settings, "Bash", "mcp__wardsh__shell");
    }

    fn codex(&mut self, settings: &Value) {
        self.hooks(settings, "Bash", "mcp__wardsh__shell");
        let text = std::fs::read_to_string(self.file).unwrap_or_default();
        let field = Regex::new(r#"pattern\s*=\s*(\[[^=]*\])"#).expect("valid");
        let decision = Regex::new(r#"decision\s*=\s*["'](forbidden|prompt)"#).expect("valid");
        for rule in text.split("prefix_rule(").skip(1) {
            let Some((pattern, decision)) = field.captures(rule).zip(decision.captures(rule))
            else {
                continue;
            };
            let words = serde_json::from_str::<Vec<String>>(&pattern[1].replace('\'', "\""));
            let answer = if &decision[1] == "forbidden" { "deny" } else { "ask" };
            self.rule(answer, &pattern[1], &words.map_or("*".into(), |words| words.join(" ")));
        }
    }

    fn gemini(&mut self, settings: &Value) {
        for rule in texts(&settings["tools"]["exclude"]).chain(texts(&settings["excludeTools"])) {
            if let Some(command) =
                ["run_shell_command", "ShellTool"].iter().find_map(|tool| rule.strip_prefix(tool))
            {
                self.rule("deny", rule, command.trim_matches(['(', ')']));
            }
        }
        for rule in settings["rule"].as_array().into_iter().flatten() {
            let answer = match rule["decision"].as_str() {
                Some("deny") => "deny",
                Some("ask_user") => "ask",
                _ => continue,
            };
            for prefix in texts(&rule["commandPrefix"]) {
                self.rule(answer, prefix, prefix);
            }
            let is_for_shell = texts(&rule["toolName"]).any(|tool| tool == "run_shell_command");
            let by_arguments = texts(&rule["argsPattern"]).filter(|_| is_for_shell);
            for pattern in texts(&rule["commandRegex"]).chain(by_arguments) {
                self.rule(answer, pattern, "*");
            }
        }
        self.hooks(settings, "run_shell_command", "mcp_wardsh_shell");
    }

    fn opencode(&mut self, settings: &Value) {
        let Some((_, rules)) = last_rule(&settings["permission"], "bash") else { return };
        let for_each_command =
            rules.as_object().into_iter().flatten().map(|(command, answer)| (&**command, answer));
        for (command, answer) in for_each_command.chain([("*", rules)]) {
            if let Some(answer @ ("deny" | "ask")) = answer.as_str() {
                self.rule(answer, &format!("bash: {command}"), command);
            }
        }
    }

    /// `command` is the start of the commands that the rule is for.
    fn rule(&mut self, answer: &str, written: &str, command: &str) {
        let words = Vec::from_iter(command.trim_end_matches('*').split_whitespace());
        let is_plain = |word: &&str| {
            word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./=+".contains(&byte))
        };
        let is_program = |name: &&str| {
            !name.contains(['/', '=']) && !BUILTINS.split(' ').any(|builtin| builtin == *name)
        };
        let can_carry = answer == "deny"
            && self.is_users
            && words.first().is_some_and(is_program)
            && words.iter().all(is_plain);
        if can_carry && command.ends_with('*') && !command.ends_with(" *") {
            self.add(format!("the {answer} rule `{written}`, where its * continues a word,"), None);
        }
        self.add(format!("the {answer} rule `{written}`"), can_carry.then(|| words.join(" ")));
    }

    /// Those that fit the harness's `own` shell, and not wardsh's `tool`.
    fn hooks(&mut self, settings: &Value, own: &str, tool: &str) {
        for (event, entries) in settings["hooks"].as_object().into_iter().flatten() {
            for entry in entries.as_array().into_iter().flatten() {
                let matcher = Regex::new(entry["matcher"].as_str().unwrap_or_default());
                if !matcher.is_ok_and(|matcher| matcher.is_match(own) && !matcher.is_match(tool)) {
                    continue;
                }
                for hook in entry["hooks"].as_array().into_iter().flatten() {
                    let what = ["command", "url", "prompt"]
                        .iter()
                        .find_map(|key| hook[key].as_str())
                        .unwrap_or_default();
                    self.add(
                        format!("the {event} hook `{what}`, unless its matcher fits {tool} too,"),
                        None,
                    );
                }
            }
        }
    }

    fn add(&mut self, description: String, as_deny: Option<String>) {
        self.guards.push(Guard { file: self.file.to_owned(), description, as_deny });
    }
}
