//! A real harness after `init` and `setup`, beside a scripted model.
//!
//! Both are in a network namespace that has nothing else. That takes a user namespace, so the tests
//! choose the back end themselves.

use std::process::Command;

use serde_json::{Value, json};

use super::Terminal;
use crate::rig::*;

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/model.py");
pub const URL: &str = "http://127.0.0.1:8080";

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

pub struct Job {
    pub rig: Rig,
    harness: &'static str,
    has_namespaces: bool,
    model_key: String,
    dotenv: String,
}

impl Job {
    pub fn new(harness: &'static str, has_namespaces: bool, settings: (&str, String)) -> Self {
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
    pub fn wardsh(&self, calls: &[(&str, Value)], args: &[&str]) -> Command {
        let script = self.rig.write("../script.json", json!(calls).to_string());
        let log = self.rig.write("../model.log", "");
        let mut command = self.rig.program("timeout");
        command.args(["--foreground", "200", "unshare", "-Urnm"]);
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

    pub fn launch(&self, calls: &[(&str, Value)], args: &[&str]) -> Command {
        self.wardsh(calls, &[&["launch", "--", self.harness], args].concat())
    }

    pub fn on_terminal(&self, calls: &[(&str, Value)], args: &[&str]) -> Terminal {
        let launch = self.launch(calls, args);
        let mut command = self.rig.program("setsid");
        command.arg("--ctty").arg(launch.get_program()).args(launch.get_args());
        command.envs(launch.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Terminal::start(&mut command)
    }

    pub fn requests(&self) -> Vec<Value> {
        let log = self.rig.read("../model.log");
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// All that the model was sent.
    pub fn sent(&self) -> String {
        self.requests().iter().map(|request| request["body"].as_str().unwrap()).collect()
    }

    /// `own` are calls of the harness's own tools: they fix `adder.py`, search, and read `.env`.
    pub fn day(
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
    pub fn work_headless(&self, calls: &[(&str, Value)], args: &[&str]) {
        self.check_day(&format!("{:?}", Ran::of(&mut self.launch(calls, args))));
    }

    /// The harness on `terminal` has been told to end, after its day.
    #[track_caller]
    pub fn check_end(&self, mut terminal: Terminal) {
        assert!(terminal.child.wait().unwrap().success());
        self.check_day(&terminal.text());
    }

    pub fn file(&self, name: &str) -> Value {
        json!(self.rig.workspace.join(name))
    }
}
