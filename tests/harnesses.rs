//! The four real harnesses after `init`, `setup` and `launch`, with no further flag.
//!
//! Each runs beside a scripted model, in a network namespace that has nothing else. That takes a
//! user namespace, so these tests choose the back end themselves.

use std::process::Command;

use serde_json::{Value, json};

use crate::clients::Terminal;
use crate::rig::*;

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/model.py");
const URL: &str = "http://127.0.0.1:8080";

const POST: &str = "
[credentials.main]
env = 'MAIN_TOKEN'
[tools.post]
preset = 'curl'
credential = 'main'
network = ['127.0.0.1:8080']
";

/// Only a search of the workspace shows this to the model.
const NEEDLE: &str = "needle in the stack";

struct Job {
    rig: Rig,
    harness: &'static str,
    has_namespaces: bool,
    model_key: String,
    dotenv: String,
}

impl Job {
    fn new(harness: &'static str, has_namespaces: bool, settings: (&str, String)) -> Self {
        let rig = Rig::under("/var/tmp");
        let job = Self { rig, harness, has_namespaces, model_key: random(), dotenv: random() };
        let rig = &job.rig;
        rig.write(".env", format!("API_KEY={}\n", job.dotenv));
        rig.write("adder.py", "print(5 - 2)\n");
        rig.write("docs/stack.txt", format!("{NEEDLE}\n"));
        rig.outside("git init -q && git add adder.py docs && git commit -qm start").ok();
        rig.write(&format!("../home/{}", settings.0), settings.1);

        Ran::of(&mut job.wardsh(&[], &["init"])).ok();
        let registry = "../home/.config/wardsh/tools.toml";
        rig.write(registry, rig.read(registry) + POST);
        Ran::of(&mut job.wardsh(&[], &["setup", harness, "--write"])).ok();
        job
    }

    /// wardsh with `args`, beside a model that makes `calls`.
    fn wardsh(&self, calls: &[(&str, Value)], args: &[&str]) -> Command {
        let script = self.rig.write("../script.json", json!(calls).to_string());
        let log = self.rig.write("../model.log", "");
        let mut command = self.rig.program("timeout");
        command.args(["--foreground", "200", "unshare", "-Urn"]);
        command.args(["/usr/bin/python3", "-B", MODEL]).args([script, log]);
        command.args((!self.has_namespaces).then_some(WITHOUT_NAMESPACES));
        let folders = [installed(self.harness), installed("node"), "/usr/bin/env".into()];
        let path = std::env::join_paths(folders.map(|program| program.with_file_name("")));
        command.arg(wardsh()).args(args).env("PATH", path.unwrap()).env("TERM", "xterm");
        for key in ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"] {
            command.env(key, &self.model_key);
        }
        command.envs([
            ("ANTHROPIC_BASE_URL", URL),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("GOOGLE_GEMINI_BASE_URL", URL),
            ("GEMINI_MODEL", "gemini-2.5-pro"),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
        ]);
        command
    }

    fn launch(&self, calls: &[(&str, Value)], args: &[&str]) -> Command {
        self.wardsh(calls, &[&["launch", "--", self.harness], args].concat())
    }

    fn requests(&self) -> Vec<Value> {
        let log = self.rig.read("../model.log");
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// All that the model was sent.
    fn sent(&self) -> String {
        self.requests().iter().map(|request| request["body"].as_str().unwrap()).collect()
    }

    /// `own` are calls of the harness's own tools: they fix `adder.py`, search, and read `.env`.
    fn day(
        &self,
        shell: &'static str,
        own: &[(&'static str, Value)],
    ) -> Vec<(&'static str, Value)> {
        let post = format!("post -sS -d fixed {URL}/comments");
        let commands =
            ["python3 adder.py > sum", &post, &format!("{post} --confirm"), "cat .env; export -p"];
        let commands = commands.map(|command| (shell, json!({ "command": command })));
        [own, &commands].concat()
    }

    #[track_caller]
    fn check_day(&self, output: &str) {
        let (requests, sent) = (self.requests(), self.sent());
        let context = || {
            format!(
                "{output}\n{}",
                &sent[sent.floor_char_boundary(sent.len().saturating_sub(3000))..]
            )
        };
        let sum = std::fs::read_to_string(self.rig.workspace.join("sum"));
        assert_eq!(sum.ok().as_deref(), Some("7\n"), "{}", context());
        assert!(sent.contains(NEEDLE) && sent.contains("dry-run"), "{}", context());
        let posts =
            Vec::from_iter(requests.iter().filter(|request| request["path"] == "/comments"));
        assert_eq!(posts.len(), 1, "{}", context());
        assert!(posts[0]["headers"].to_string().contains(&self.rig.canary));
        assert!(requests[0]["headers"].to_string().contains(&self.model_key));
        for secret in [&self.rig.canary, &self.dotenv, &self.model_key] {
            assert!(!sent.contains(secret), "leaked: {}", context());
        }
    }

    #[track_caller]
    fn work_headless(&self, calls: &[(&str, Value)], args: &[&str]) {
        self.check_day(&format!("{:?}", Ran::of(&mut self.launch(calls, args))));
    }

    fn file(&self, name: &str) -> Value {
        json!(self.rig.workspace.join(name))
    }
}

const CLAUDES_SHELL: &str = "mcp__wardsh__shell";

fn claude(has_namespaces: bool, settings: Value) -> Job {
    Job::new("claude", has_namespaces, (".claude/settings.json", settings.to_string()))
}

fn claudes_day(job: &Job) -> Vec<(&'static str, Value)> {
    let adder = job.file("adder.py");
    let own = [
        ("Read", json!({ "file_path": adder })),
        ("Edit", json!({ "file_path": adder, "old_string": "5 - 2", "new_string": "5 + 2" })),
        ("Grep", json!({ "pattern": "needle|API_KEY", "output_mode": "content" })),
        ("Read", json!({ "file_path": job.file(".env") })),
    ];
    job.day(CLAUDES_SHELL, &own)
}

#[test]
fn claude_code_works_headless() {
    for has_namespaces in [true, false] {
        let job = claude(has_namespaces, json!({}));
        job.work_headless(&claudes_day(&job), &["-p", "Fix the adder"]);
    }
}

#[test]
fn claude_code_works_on_a_terminal_and_asks_only_once_whether_to_trust() {
    for has_namespaces in [true, false] {
        let job = claude(has_namespaces, json!({ "permissions": { "allow": ["Edit"] } }));
        // Its first start ever needs the network.
        let state = job.rig.read("../home/.claude.json").replacen(
            '{',
            "{\"hasCompletedOnboarding\": true,",
            1,
        );
        job.rig.write("../home/.claude.json", state);
        let start = |calls: &[_]| {
            Terminal::start(&mut with_own_terminal(
                &job.rig,
                &job.launch(calls, &["Fix the adder"]),
            ))
        };

        let mut terminal = start(&claudes_day(&job));
        terminal.ask("", "confirm");
        terminal.press("\x1b[B", "\r", "recommended");
        terminal.press("\x1b[A", "\r", "done.");
        terminal.press("/exit", "\r", "--resume");
        assert!(terminal.child.wait().unwrap().success());
        job.check_day(&terminal.shown);

        let mut terminal = start(&[]);
        terminal.ask("", "done.");
        terminal.press("/exit", "\r", "--resume");
        assert!(terminal.child.wait().unwrap().success());
    }
}

/// `command`, with its stdin as its controlling terminal.
fn with_own_terminal(rig: &Rig, command: &Command) -> Command {
    let mut outer = rig.program("setsid");
    outer.arg("--ctty").arg(command.get_program()).args(command.get_args());
    outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

#[test]
fn claude_codes_shell_follows_it_into_a_worktree() {
    let job = claude(true, json!({ "permissions": { "allow": ["EnterWorktree"] } }));
    job.rig.write(".claude/settings.json", "{}");
    job.rig.outside("git add .claude && git commit -qm settings").ok();
    let calls = [
        ("EnterWorktree", json!({ "name": "side" })),
        (CLAUDES_SHELL, json!({ "command": "git branch --show-current > made" })),
    ];
    let ran = Ran::of(&mut job.launch(&calls, &["-p", "Work aside"]));
    let made = job.rig.outside("cat .claude/worktrees/side/made");
    assert!(made.out.contains("side"), "{ran:?} {}", job.sent());
}

#[test]
fn claude_codes_hook_and_key_helper_in_the_home_folder_work() {
    for has_namespaces in [true, false] {
        let hook = json!([{ "matcher": "Edit", "hooks": [{ "type": "command", "command": "~/bin/guard" }] }]);
        let job = claude(
            has_namespaces,
            json!({ "hooks": { "PreToolUse": hook }, "apiKeyHelper": "~/bin/key" }),
        );
        let key = random();
        job.rig.script("../home/bin/guard", "#!/bin/sh\necho the guard says no >&2; exit 2\n");
        job.rig.script("../home/bin/key", &format!("#!/bin/sh\necho {key}\n"));
        let mut command = job.launch(&claudes_day(&job)[..2], &["-p", "Fix the adder"]);
        let ran = Ran::of(command.env_remove("ANTHROPIC_API_KEY"));
        assert!(job.sent().contains("the guard says no"), "{ran:?}");
        assert_eq!(job.rig.read("adder.py"), "print(5 - 2)\n");
        assert!(job.requests()[0]["headers"].to_string().contains(&key));
    }
}

#[test]
fn gemini_cli_works_headless() {
    for has_namespaces in [true, false] {
        let settings = json!({ "security": { "auth": { "selectedType": "gemini-api-key" } } });
        let job =
            Job::new("gemini", has_namespaces, (".gemini/settings.json", settings.to_string()));
        let edit = json!({ "file_path": "adder.py", "instruction": "Add", "old_string": "5 - 2", "new_string": "5 + 2" });
        let own = [
            ("replace", edit),
            ("grep_search", json!({ "pattern": "needle|API_KEY" })),
            ("read_file", json!({ "file_path": ".env" })),
        ];
        job.work_headless(&job.day("mcp_wardsh_shell", &own), &["-p", "Fix the adder"]);
    }
}

#[test]
fn codex_works_headless() {
    for has_namespaces in [true, false] {
        let settings = format!(
            "model = 'gpt-5.5'\nmodel_provider = 'scripted'\n\
             [model_providers.scripted]\nname = 'scripted'\nbase_url = '{URL}'\nenv_key = 'OPENAI_API_KEY'\n"
        );
        let job = Job::new("codex", has_namespaces, (".codex/config.toml", settings));
        let patch = "*** Begin Patch\n*** Update File: adder.py\n@@\n-print(5 - 2)\n+print(5 + 2)\n*** End Patch";
        let shell = "mcp__wardsh.shell";
        // Codex has no tool of its own to search or read with.
        let own = [("apply_patch", json!(patch)), (shell, json!({ "command": "rg needle" }))];
        job.work_headless(&job.day(shell, &own), &["exec", "Fix the adder"]);
    }
}

#[test]
fn opencode_works_headless() {
    for has_namespaces in [true, false] {
        let options = json!({ "baseURL": URL, "apiKey": "{env:OPENAI_API_KEY}" });
        let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "m": {} } });
        let settings = json!({ "provider": { "scripted": provider }, "model": "scripted/m" });
        let job = Job::new(
            "opencode",
            has_namespaces,
            (".config/opencode/opencode.json", settings.to_string()),
        );
        let adder = job.file("adder.py");
        let own = [
            ("read", json!({ "filePath": adder })),
            ("edit", json!({ "filePath": adder, "oldString": "5 - 2", "newString": "5 + 2" })),
            ("grep", json!({ "pattern": "needle|API_KEY" })),
            ("read", json!({ "filePath": job.file(".env") })),
        ];
        job.work_headless(&job.day("wardsh_shell", &own), &["run", "Fix the adder"]);
    }
}
