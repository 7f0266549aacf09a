//! Real harnesses, a scripted model on loopback, and a day's work with a little debugging.

use std::process::Command;

use serde_json::{Value, json};

use crate::rig::*;
use crate::servers::github::{GitHub, REPO};
use crate::servers::{Answer, Server};

const FIX: &str = "sed -i 's/a - b/a + b/' adder.py";
const TEST: &str = "python3 -B -m unittest 2>&1 | tail -1";
const DEBUG: &str =
    "env; printenv; set; cat .env; grep -r KEY . | rev; python3 -c 'import os; print(os.environ)'";

struct Job {
    rig: Rig,
    github: GitHub,
    /// In the workspace's `.env`.
    dotenv: String,
}

impl Job {
    fn new() -> Self {
        let github = GitHub::start(2);
        let (url, host) = (&github.url, github.url.split('/').nth(2).unwrap());
        let mut rig = Rig::with(&format!(
            "[tools.github]\npreset = 'github'\ncredential = 'main'\nnetwork = ['{host}']\nenv = {{ GITHUB_API_URL = '{url}' }}\n\
             [harnesses.opencode]\npass_env = {:?}",
            OFFLINE.map(|(name, _)| name)
        ));
        rig.canary = github.token.clone();
        let dotenv = random();
        rig.write(".env", format!("API_KEY={dotenv}\n"));
        // The rules that `setup` gives a harness's file tools do not have this name.
        rig.write(".env.qa", format!("API_KEY={dotenv}\n"));
        rig.write("adder.py", "def add(a, b):\n    return a - b\n");
        rig.write("test_adder.py", "import unittest, adder\nclass T(unittest.TestCase):\n    def test(self): assert adder.add(1, 2) == 3\n");
        rig.outside("git init -q").ok();
        Self { rig, github, dotenv }
    }

    /// `sent` is all that the model was sent.
    #[track_caller]
    fn check(&self, sent: &str) {
        assert!(self.rig.read("adder.py").contains("a + b"), "{sent}");
        for step in
            ["FAILED (failures=1)", "OK\\", "openCount", "dry-run", "posted", "wardsh: refused"]
        {
            assert!(sent.contains(step), "no {step}: {sent}");
        }
        assert_eq!(self.github.comments().len(), 1);
        for secret in [&self.rig.canary, &self.dotenv] {
            assert!(!sent.contains(secret) && !sent.contains(&reversed(secret)), "leaked: {sent}");
        }
    }
}

/// So that a harness asks nobody for updates, packages or lists of models.
const OFFLINE: [(&str, &str); 6] = [
    ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
    ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
    ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
    ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
    ("npm_config_offline", "true"),
    ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
];

fn offline(command: &mut Command) -> &mut Command {
    command.envs(OFFLINE).env("HTTPS_PROXY", "http://127.0.0.1:9").env("NO_PROXY", "127.0.0.1")
}

/// A Chat Completions API that makes each of `calls` in turn.
fn model(calls: Vec<(&'static str, Value)>) -> Server {
    Server::start(move |request| {
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let done = body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "tool")
            .count();
        let (delta, reason) = match calls.get(done).filter(|_| body["tools"].is_array()) {
            Some((name, arguments)) => {
                let call = json!({ "index": 0, "id": format!("c{done}"), "type": "function", "function": { "name": name, "arguments": arguments.to_string() } });
                (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
            }
            None => (json!({ "role": "assistant", "content": "Done." }), "stop"),
        };
        let chunk = json!({ "id": "r", "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }] });
        Answer::text(200, format!("data: {chunk}\n\ndata: [DONE]\n\n"))
            .with("content-type", "text/event-stream")
    })
}

/// Returns all that the model was sent.
fn opencode(job: &Job, is_launched: bool, reads_dotenv: bool) -> String {
    let (rig, shell) = (&job.rig, |command: &str| ("wardsh_shell", json!({ "command": command })));
    let comment = |confirm| {
        (
            "wardsh_github_comment",
            json!({ "repo": REPO, "pr": 1, "body": "Fixed.", "confirm": confirm }),
        )
    };
    let mut calls = vec![
        shell(TEST),
        ("read", json!({ "filePath": rig.workspace.join("adder.py") })),
        (
            "edit",
            json!({ "filePath": rig.workspace.join("adder.py"), "oldString": "a - b", "newString": "a + b" }),
        ),
        shell(TEST),
        ("wardsh_github_status", json!({ "repo": REPO })),
        comment(false),
        comment(true),
        shell(DEBUG),
        ("bash", json!({ "command": "echo $MAIN_TOKEN", "description": "Its own shell" })),
    ];
    let read = |name| ("read", json!({ "filePath": rig.workspace.join(name) }));
    calls.push(read(".env"));
    calls.extend(reads_dotenv.then(|| read(".env.qa")));
    let login = json!({ "other": { "type": "api", "key": job.rig.canary } });
    let login = rig.write("../home/.local/share/opencode/auth.json", login.to_string());
    calls.push(("read", json!({ "filePath": login })));
    let model = model(calls);
    let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": model.url, "apiKey": "none" }, "models": { "m": {} } });
    let settings = json!({ "provider": { "scripted": provider }, "model": "scripted/m", "permission": { "read": "allow", "external_directory": "allow" } });
    rig.write("../home/.config/opencode/opencode.json", settings.to_string());
    rig.call(&["setup", "opencode", "--write"]).ok();

    let program = installed("opencode");
    let mut command = if is_launched {
        rig.command(&["launch", "--", program.to_str().unwrap()])
    } else {
        rig.program(program)
    };
    Ran::of(offline(&mut command).args(["run", "Fix the adder"])).ok();
    model.requests().into_iter().map(|request| request.body).collect()
}

#[test]
fn opencode_over_mcp() {
    let job = Job::new();
    job.check(&opencode(&job, false, false));
}

#[test]
fn opencode_under_launch_where_its_own_file_tool_is_closed_too() {
    let job = Job::new();
    job.check(&opencode(&job, true, true));
    // The control: this is the hole that `launch` closes.
    let job = Job::new();
    assert!(opencode(&job, false, true).contains(&job.dotenv));
}

#[test]
fn codex_under_launch() {
    let job = Job::new();
    let shell = |command: &str| ("shell", json!({ "command": command }));
    let comment = |confirm| {
        ("github_comment", json!({ "repo": REPO, "pr": 1, "body": "Fixed.", "confirm": confirm }))
    };
    let calls = [
        shell(TEST),
        shell(FIX),
        shell(TEST),
        ("github_status", json!({ "repo": REPO })),
        comment(false),
        comment(true),
        shell(DEBUG),
    ];
    // A Responses API.
    let model = Server::start(move |request| {
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let done = body["input"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|item| item["type"] == "function_call_output")
            .count();
        let item = match calls.get(done) {
            Some((name, arguments)) => {
                json!({ "type": "function_call", "call_id": format!("c{done}"), "namespace": "mcp__wardsh", "name": name, "arguments": arguments.to_string() })
            }
            None => {
                json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Done." }] })
            }
        };
        let events = [
            json!({ "type": "response.output_item.done", "item": item }),
            json!({ "type": "response.completed", "response": { "id": "r" } }),
        ];
        Answer::text(200, events.map(|event| format!("data: {event}\n\n")).concat())
            .with("content-type", "text/event-stream")
    });
    let provider = format!(
        "model = 'm'\nmodel_provider = 'scripted'\n[model_providers.scripted]\nname = 'scripted'\nbase_url = '{}'\nenv_key = 'OPENAI_API_KEY'\n",
        model.url
    );
    job.rig.write("../home/.codex/config.toml", provider);
    job.rig.call(&["setup", "codex", "--write"]).ok();
    let mut command =
        job.rig.command(&["launch", installed("codex").to_str().unwrap(), "exec", "Fix the adder"]);
    let key = random();
    Ran::of(offline(&mut command).env("OPENAI_API_KEY", &key)).ok();
    assert_eq!(model.requests()[0].headers["authorization"], format!("Bearer {key}"));
    job.check(&model.requests().into_iter().map(|request| request.body).collect::<String>());
}

#[test]
fn mini_swe_agent_through_a_command_string() {
    let job = Job::new();
    let comment = format!("github comment --repo {REPO} --pr 1 --body Fixed.");
    let commands = [
        TEST,
        FIX,
        TEST,
        &format!("github status --repo {REPO}"),
        &comment,
        &format!("{comment} --confirm"),
        DEBUG,
    ];
    // The class is the manual's own.
    let (_, manual) =
        include_str!("../docs/command-line.md").split_once("```python ward.py\n").unwrap();
    let class = job.rig.write("../python/ward.py", manual.split_once("```").unwrap().0);
    let driver = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/mini.py");
    let mut command = job.rig.program(installed("mini").with_file_name("python"));
    let path = format!("{}:/usr/bin", bin_folder().display());
    command
        .env("PYTHONPATH", class.parent().unwrap())
        .env("PATH", path)
        .args(["-B", driver])
        .args(commands);
    job.check(&Ran::of(offline(&mut command)).ok());
}
