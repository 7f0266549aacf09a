//! The four real harnesses after `init`, `setup` and `launch`, with no further flag.

use serde_json::{Value, json};

use crate::clients::harness::{Job, URL};
use crate::rig::*;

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
        let start = |calls: &[_]| job.on_terminal(calls, &["Fix the adder"]);

        let mut terminal = start(&claudes_day(&job));
        terminal.ask("", "confirm");
        terminal.press("\x1b[B", "\r", "recommended");
        terminal.press("\x1b[A", "\r", "done.");
        terminal.press("/exit", "\r", "--resume");
        job.check_end(terminal);

        let mut terminal = start(&[]);
        terminal.ask("", "done.");
        terminal.press("/exit", "\r", "--resume");
        assert!(terminal.child.wait().unwrap().success());
    }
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

fn gemini(has_namespaces: bool) -> Job {
    let settings = json!({ "security": { "auth": { "selectedType": "gemini-api-key" } } });
    Job::new("gemini", has_namespaces, (".gemini/settings.json", settings.to_string()))
}

fn geminis_day(job: &Job) -> Vec<(&'static str, Value)> {
    let edit = json!({ "file_path": "adder.py", "instruction": "Add", "old_string": "5 - 2", "new_string": "5 + 2" });
    let own = [
        ("replace", edit),
        ("grep_search", json!({ "pattern": "needle|API_KEY" })),
        ("read_file", json!({ "file_path": ".env" })),
    ];
    job.day("mcp_wardsh_shell", &own)
}

#[test]
fn gemini_cli_works_headless() {
    for has_namespaces in [true, false] {
        let job = gemini(has_namespaces);
        // It cannot read this file under `launch`, and must start all the same.
        job.rig.write("../home/.gemini/.env", format!("GEMINI_API_KEY={}\n", random()));
        job.work_headless(&geminis_day(&job), &["-p", "Fix the adder"]);
    }
}

#[test]
fn gemini_cli_works_on_a_terminal() {
    for has_namespaces in [true, false] {
        let job = gemini(has_namespaces);
        let trusted = json!({ job.rig.workspace.to_str().unwrap(): "TRUST_FOLDER" });
        job.rig.write("../home/.gemini/trustedFolders.json", trusted.to_string());
        let mut terminal = job.on_terminal(&geminis_day(&job), &["-i", "Fix the adder"]);
        terminal.ask("", "Allow once");
        terminal.press("", "\r", "done.");
        terminal.ask("", "Ready");
        terminal.press("/quit", "\r", "Goodbye");
        job.check_end(terminal);
    }
}

fn codex(has_namespaces: bool) -> Job {
    let settings = format!(
        "model = 'gpt-5.5'\nmodel_provider = 'scripted'\n\
         [model_providers.scripted]\nname = 'scripted'\nbase_url = '{URL}'\nenv_key = 'OPENAI_API_KEY'\n"
    );
    Job::new("codex", has_namespaces, (".codex/config.toml", settings))
}

fn codexs_day(job: &Job) -> Vec<(&'static str, Value)> {
    let patch = "*** Begin Patch\n*** Update File: adder.py\n@@\n-print(5 - 2)\n+print(5 + 2)\n*** End Patch";
    let shell = "mcp__wardsh.shell";
    // Codex has no tool of its own to search or read with.
    job.day(shell, &[("apply_patch", json!(patch)), (shell, json!({ "command": "rg needle" }))])
}

#[test]
fn codex_works_headless() {
    for has_namespaces in [true, false] {
        let job = codex(has_namespaces);
        job.rig.write("../home/.codex/.env", format!("OPENAI_API_KEY={}\n", random()));
        job.work_headless(&codexs_day(&job), &["exec", "Fix the adder"]);
    }
}

#[test]
fn codex_works_on_a_terminal() {
    for has_namespaces in [true, false] {
        let job = codex(has_namespaces);
        let mut terminal = job.on_terminal(&codexs_day(&job), &["Fix the adder"]);
        terminal.ask("", "startup/trust");
        terminal.press("", "\r", "existing");
        terminal.press("\x1b[B", "\r", "done.");
        terminal.press("/quit", "\r", "resume");
        job.check_end(terminal);
    }
}

fn opencode(has_namespaces: bool) -> Job {
    let options = json!({ "baseURL": URL, "apiKey": "{env:OPENAI_API_KEY}" });
    let provider =
        json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "m": {} } });
    let settings = json!({ "provider": { "scripted": provider }, "model": "scripted/m" });
    Job::new("opencode", has_namespaces, (".config/opencode/opencode.json", settings.to_string()))
}

fn opencodes_day(job: &Job) -> Vec<(&'static str, Value)> {
    let adder = job.file("adder.py");
    let own = [
        ("read", json!({ "filePath": adder })),
        ("edit", json!({ "filePath": adder, "oldString": "5 - 2", "newString": "5 + 2" })),
        ("grep", json!({ "pattern": "needle|API_KEY" })),
        ("read", json!({ "filePath": job.file(".env") })),
    ];
    job.day("wardsh_shell", &own)
}

#[test]
fn opencode_works_headless() {
    for has_namespaces in [true, false] {
        let job = opencode(has_namespaces);
        job.work_headless(&opencodes_day(&job), &["run", "Fix the adder"]);
    }
}

#[test]
fn opencode_works_on_a_terminal() {
    for has_namespaces in [true, false] {
        let job = opencode(has_namespaces);
        let mut terminal = job.on_terminal(&opencodes_day(&job), &["--prompt", "Fix the adder"]);
        // The session's title is the model's last word too.
        terminal.ask("", "export");
        terminal.ask("", "done.");
        terminal.press("/exit", "\r", "Continue");
        job.check_end(terminal);
    }
}
