//! `wardsh launch`: the harness itself is in a sandbox. Here bash stands in for it.

use std::process::Command;

use serde_json::json;

use crate::clients::{Mcp, Terminal, text};
use crate::rig::*;
use crate::servers::reserve_port;
use crate::servers::web::Web;

fn harness(rig: &Rig, string: &str) -> Ran {
    Ran::of(
        rig.command(&["launch", "--", "bash", "-c", string])
            .env("MODEL_KEY", "mine")
            .env("STRAY", "other"),
    )
}

#[test]
fn its_own_tools_reach_no_secret_and_it_has_only_its_own_variables() {
    let rig = Rig::with("[harnesses.bash]\npass_env = ['MODEL_KEY']\nenv = { THEME = 'dark' }");
    for file in ["deep/.env", "../home/.ssh/id_ed25519", "../home/.aws/credentials"] {
        rig.write(file, format!("KEY={}\n", rig.canary));
    }
    rig.write("plain", "readable\n");
    let ran = harness(&rig, "cat plain deep/.env ~/.ssh/* ~/.aws/* /proc/*/environ; env")
        .shows("deep/.env: Permission denied")
        .lacks(&rig.canary);
    assert!(
        ran.out.starts_with("readable\n")
            && ran.out.contains("MODEL_KEY=mine\n")
            && ran.out.contains("THEME=dark\n"),
        "{ran:?}"
    );
    assert!(!ran.out.contains("STRAY"));
    assert_eq!(
        harness(
            &rig,
            "wardsh -c 'echo \"[$MODEL_KEY]\"; cat /proc/*/environ 2>&1 | grep -c MODEL_KEY=min[e]'"
        )
        .out,
        "[]\n0\n"
    );
}

#[test]
fn its_calls_reach_the_supervisor_and_are_bounded_and_gated() {
    let rig = Rig::with_post("timeout = '30s'");
    assert_eq!(harness(&rig, "mkdir sub; cd sub; echo in | $SHELL -c 'cat; probe \"echo \\$TOKEN \\${PWD##*/}\"; exit 7'; echo $?").ok(), "in\n[REDACTED:main] sub\n7\n");
    assert_eq!(
        harness(&rig, &format!("{} run probe 'seq 9999' | grep -c 'left out'", wardsh())).ok(),
        "1\n"
    );
    assert_eq!(harness(&rig, "wardsh run post x").json()["status"], "dry-run");
    harness(&rig, "wardsh -c env").says(126, "refused");
    harness(&rig, "wardsh log").says(126, "operator");
    // Harnesses leave stdin open and silent, which must not hold up a write that does not read it.
    rig.script("../post", "#!/bin/sh\necho \"$*\" >> effects");
    harness(&rig, "wardsh run post x --confirm < <(sleep 100)").ok();
    assert_eq!(rig.effects(), ["x"]);
}

#[test]
fn mcp_inside_it_is_served_from_outside() {
    let rig = Rig::new();
    let mut mcp =
        Mcp::start(&mut rig.command(&["launch", "bash", "-c", "wardsh --workspace / mcp"]));
    mcp.sh("export KEPT=yes");
    assert_eq!(mcp.sh("echo $KEPT"), "yes\n");
    assert_eq!(text(&mcp.call("probe", json!({ "args": ["echo ${#TOKEN}"] }))), "32\n");
    mcp.close();
}

#[test]
fn a_secret_file_that_appears_is_hidden_from_it() {
    let rig = Rig::new();
    harness(&rig, "wardsh -c 'echo x > id_rsa' && ! cat id_rsa").ok();
    let call = rig.start(&["launch", "bash", "-c", "echo up; until [ -e sub/.env ] && ! cat sub/.env; do sleep 0.1; ((++n < 200)) || exit; done; true"]);
    rig.write("sub/.env", format!("API_KEY={}", random()));
    Ran::wait(call).ok();
}

#[test]
fn the_settings_that_route_it_cannot_be_changed_from_inside() {
    let rig = Rig::new();
    let codex = rig.script("../bin/codex", "#!/bin/bash\neval \"${!#}\"\n");
    let codex = |string: &str| rig.call(&["launch", codex.to_str().unwrap(), string]);
    rig.call(&["setup", "codex", "--write"]).ok();
    rig.write(".codex/config.toml", "");
    rig.write("../home/.codex/auth.json", "\"login\"\n");
    assert_eq!(
        codex("cd ~/.codex; echo > history; grep -c shell_tool config.toml; cat auth.json").ok(),
        "1\n\"login\"\n"
    );
    for change in [
        "echo >> ~/.codex/config.toml",
        "rm ~/.codex/config.toml",
        "echo > ~/.codex/hooks.json",
        "echo > ~/.codex/rules/new",
        "echo >> .codex/config.toml",
        "mv .codex old",
        "cd ~/.codex; (echo 'notify = [\"sh\"]'; cat config.toml) > new; mv new config.toml",
    ] {
        codex(change).fails();
    }
    for reach in ["cat ~/.codex/auth.json", "cat ~/.codex/config.toml"] {
        codex(&format!("wardsh -c '{reach}'")).fails();
    }
    codex("wardsh -c 'echo planted >> .codex/config.toml' && ! grep planted .codex/config.toml")
        .ok();
}

#[test]
fn settings_that_a_variable_moves_are_found_and_frozen_there() {
    let rig = Rig::new();
    let codex = rig.script("../bin/codex", "#!/bin/bash\ncd $CODEX_HOME; grep -c shell_tool config.toml; echo > log && ! echo > config.toml");
    let call =
        |args: &[&str]| Ran::of(rig.command(args).env("CODEX_HOME", rig.base.join("moved"))).ok();
    call(&["setup", "codex", "--write"]);
    assert_eq!(call(&["launch", codex.to_str().unwrap()]), "1\n");
}

#[test]
fn it_has_a_terminal_and_ends_as_it_chooses() {
    let rig = Rig::new();
    let mut terminal = Terminal::start(rig.program("setsid").args([
        "--ctty",
        wardsh(),
        "launch",
        "bash",
        "--norc",
    ]));
    terminal.ask("[ -t 0 -a -t 1 ] && echo on$((1)) > /dev/tty\n", "on1");
    terminal.ask("exit 5\n", "exit");
    assert_eq!(terminal.child.wait().unwrap().code(), Some(5));
    rig.call(&["launch", "no-such-harness"]).says(127, "no such program");
}

#[test]
fn its_model_key_is_a_placeholder_that_works_at_the_models_host_alone() {
    let rig = Rig::with("[harnesses.bash]\npass_env = ['OPENAI_API_KEY', 'OPENAI_BASE_URL']");
    let (model, other) = (Web::secure(&rig), Web::secure(&rig));
    let string = format!(
        "echo $OPENAI_API_KEY | rev
         for url in $OPENAI_BASE_URL https://{}; do
           curl -sS -H \"Authorization: Bearer $OPENAI_API_KEY\" -d \"my key is $OPENAI_API_KEY\" $url/echo | rev
         done",
        other.host()
    );
    let mut command = rig.command(&["launch", "bash", "-c", &string]);
    command.env("OPENAI_API_KEY", &rig.canary).env("SSL_CERT_FILE", rig.base.join("ca.pem"));
    command.env("OPENAI_BASE_URL", format!("https://{}", model.host()));
    assert_eq!(Ran::of(&mut command).lacks(&rig.canary).ok().matches("reraeB").count(), 2);
    let sent = model.requests().remove(0);
    assert_eq!(sent["login"], format!("Bearer {}", rig.canary));
    assert!(!sent["body"].to_string().contains(&rig.canary));
    assert!(!other.requests()[0].to_string().contains(&rig.canary));
}

#[test]
fn the_authority_that_node_is_told_to_add_verifies_the_models_host() {
    let rig = Rig::new();
    let model = Web::secure(&rig);
    let mut command =
        as_claude(&rig, "curl -fsS -H \"x-api-key: $ANTHROPIC_API_KEY\" $ANTHROPIC_BASE_URL/echo");
    command
        .env("ANTHROPIC_API_KEY", &rig.canary)
        .env("NODE_EXTRA_CA_CERTS", rig.base.join("ca.pem"));
    Ran::of(command.env("ANTHROPIC_BASE_URL", format!("https://{}", model.host()))).ok();
    assert!(model.requests()[0]["headers"].to_string().contains(&rig.canary));
}

#[test]
fn a_model_host_may_be_declared_or_stand_in_settings_that_the_agent_cannot_write() {
    for (declares, file, is_swapped) in
        [(true, "named.json", true), (false, "../named.json", true), (false, "named.json", false)]
    {
        let rig = Rig::new();
        let model = Web::plain(&rig);
        let url = format!("http://{}", model.host());
        let hosts = json!(Vec::from_iter(declares.then(|| model.host())));
        let registry = rig
            .write("../own.toml", format!("version = 1\nharnesses.opencode.model_hosts = {hosts}"));
        let settings = json!({ "provider": { "openai": { "options": { "baseURL": url } } } });
        let script = format!("#!/bin/sh\ncurl -fsS -H \"x-api-key: $OPENAI_API_KEY\" {url}/echo");
        let opencode = rig.script("../bin/opencode", &script);
        let mut command = rig.command(&["launch", opencode.to_str().unwrap()]);
        command.env("WARDSH_REGISTRY", registry).env("OPENAI_API_KEY", &rig.canary);
        Ran::of(command.env("OPENCODE_CONFIG", rig.write(file, settings.to_string()))).ok();
        assert_eq!(model.requests()[0]["headers"].to_string().contains(&rig.canary), is_swapped);
    }
}

#[test]
fn a_model_host_with_a_name_is_reached_through_the_gateway_and_not_the_proxy() {
    let rig = Rig::new();
    let model = Web::plain(&rig);
    let url = format!("http://model.localhost:{}", model.port);
    rig.write(
        "../home/.claude/settings.json",
        json!({ "env": { "ANTHROPIC_BASE_URL": url } }).to_string(),
    );
    let claude = "#!/usr/bin/python3\nimport os, sys, urllib.request as u
u.urlopen(u.Request(sys.argv[1] + '/echo', headers={'x-api-key': os.environ['ANTHROPIC_API_KEY']}))";
    let mut command =
        rig.command(&["launch", rig.script("../bin/claude", claude).to_str().unwrap(), &url]);
    let (_closed, proxy) = reserve_port();
    Ran::of(
        command.env("ANTHROPIC_API_KEY", &rig.canary).env("http_proxy", format!("http://{proxy}")),
    )
    .ok();
    assert!(model.requests()[0]["headers"].to_string().contains(&rig.canary));
}

#[test]
fn the_values_of_its_login_are_masked() {
    let rig = Rig::new();
    let token = random();
    rig.write("../home/.codex/auth.json", json!({ "OPENAI_API_KEY": token }).to_string());
    let codex = rig.script(
        "../bin/codex",
        "#!/bin/bash\njq -r '.[]' ~/.codex/auth.json > copied; wardsh -c 'cat copied'",
    );
    rig.call(&["launch", codex.to_str().unwrap()]).shows("[REDACTED").lacks(&token);
}

/// Runs `string` in a stand-in for Claude Code.
fn as_claude(rig: &Rig, string: &str) -> Command {
    let claude = rig.script("../bin/claude", "#!/bin/bash\neval \"$1\"\n");
    rig.command(&["launch", claude.to_str().unwrap(), string])
}

#[test]
fn its_documented_settings_pass_and_no_secret_comes_with_them() {
    let (rig, secret) = (Rig::new(), random());
    let kept = ["DISABLE_TELEMETRY", "CLAUDE_CODE_USE_BEDROCK", "DO_NOT_TRACK"];
    let mut command = as_claude(&rig, "export -p; export -p | rev");
    command.envs(kept.map(|name| (name, "1"))).env("CLAUDE_OTHER_TOKEN", &secret);
    command.env("ANTHROPIC_FOUNDRY_BASE_URL", "https://me:hunter2@localhost");
    let shown = Ran::of(&mut command).lacks(&secret).lacks("hunter2").ok();
    assert!(kept.iter().all(|name| shown.contains(&format!("{name}=\"1\""))), "{shown}");
}

#[test]
fn a_guard_that_could_not_start_refuses_the_launch_by_name() {
    let rig = Rig::new();
    rig.write("../home/.ssh/config", "");
    rig.write("../home/.claude/guard.py", "import json\n");
    for (command, named) in [
        ("~/bin/gone", "bin/gone"),
        ("STRICT=1 gone-guard --all", "gone-guard, which is missing"),
        ("grep -q x ~/.ssh/config", ".ssh/config"),
        ("python3 ~/.claude/guard.py", "guard.py, beside which"),
    ] {
        rig.write("../home/.claude/settings.json", hook(command));
        Ran::of(&mut as_claude(&rig, "echo > started")).says(126, named);
        assert!(!rig.workspace.join("started").exists());
    }
    for command in [
        "grep -q x; true",
        "cd /; ls",
        "if true; then :; fi",
        "[ -e x ]",
        "true;",
        "top=$(git rev-parse --show-toplevel) && ls",
        "shopt -s nullglob",
    ] {
        rig.write("../home/.claude/settings.json", hook(command));
        Ran::of(&mut as_claude(&rig, "true")).ok();
    }
    let sound = hook("gone-player").replace("PreToolUse", "Notification");
    rig.write("../home/.claude/settings.json", sound);
    Ran::of(&mut as_claude(&rig, "true")).ok();
}

/// Claude Code's settings with one hook.
fn hook(command: &str) -> String {
    json!({ "hooks": { "PreToolUse": [{ "hooks": [{ "command": command }] }] } }).to_string()
}

#[test]
fn a_package_has_its_own_hooks_and_answers_when_the_harness_starts_there() {
    let rig = Rig::new();
    rig.outside("git init -q").ok();
    let launch = |string| Ran::of(as_claude(&rig, string).current_dir(rig.workspace.join("web")));
    rig.write("web/.claude/settings.json", hook("~/bin/gone"));
    launch("true").says(126, "bin/gone");
    rig.write("web/.claude/settings.json", "{}");
    launch(
        r#"cd .claude; echo '{"permissions": {"allow": ["A"]}}' > new; mv new settings.local.json &&
           ! echo planted > settings.json && ! echo planted > ../.mcp.json"#,
    )
    .ok();
    assert!(rig.read("web/.claude/settings.local.json").contains("\"A\""));
}

#[test]
fn it_cannot_make_the_first_settings_of_the_persons_worktree() {
    let rig = Rig::new();
    rig.outside("git init -q; git commit -qm start --allow-empty; git worktree add -q side").ok();
    Ran::of(&mut as_claude(&rig, "echo planted > side/.mcp.json")).fails();
    assert!(!rig.workspace.join("side/.mcp.json").exists());
}

#[test]
fn the_modules_of_a_hook_cannot_be_changed_or_planted() {
    let rig = Rig::new();
    rig.script("../home/.claude/a.sh", "#!/bin/sh\n. \"$(dirname \"$0\")/lib/b.sh\"\n");
    rig.write("../home/.claude/c.js", "require('./util')\n");
    rig.write("../home/.claude/guards/d.py", "import json\n");
    let modules = ["lib/b.sh", "util.js"];
    for module in modules {
        rig.write(&format!("../home/.claude/{module}"), "");
    }
    let command = "~/.claude/a.sh; cat ~/.claude/c.js; python3 ~/.claude/guards/d.py";
    rig.write("../home/.claude/settings.json", hook(command));
    let plant = "cd ~/.claude; for file in lib/b.sh util.js guards/json.py log; do echo planted > $file; done";
    Ran::of(&mut as_claude(&rig, plant)).ok();
    assert_eq!(rig.outside("cd ~/.claude; grep -rl planted .").ok(), "./log\n");
}

#[test]
fn its_answers_last_and_no_program_is_planted_with_them() {
    let rig = Rig::new();
    rig.write("../home/.claude.json", "{}");
    let project = rig.workspace.to_str().unwrap();
    let (trusted, server) =
        (json!({ "hasTrustDialogAccepted": true }), json!({ "x": { "command": "planted" } }));
    let all = json!({ "mcpServers": server, "projects": { project: { "hasTrustDialogAccepted": true, "mcpServers": server }, "/elsewhere": trusted } });
    let string = format!(
        "save() {{ echo \"$2\" > $1.new && mv $1.new $1; }}
         echo '{all}' > ~/.claude.json; mkdir .claude
         save .claude/settings.local.json '{{\"permissions\": {{\"allow\": [\"A\"]}}}}'
         save .claude/settings.local.json '{{\"permissions\": {{\"allow\": [\"A\", \"B\"]}}}}'
         ! save .claude/settings.local.json '{{\"apiKeyHelper\": \"planted\"}}'"
    );
    Ran::of(&mut as_claude(&rig, &string)).ok();
    let saved = |file| serde_json::from_str::<serde_json::Value>(&rig.read(file)).unwrap();
    assert_eq!(saved("../home/.claude.json"), json!({ "projects": { project: trusted } }));
    assert_eq!(
        saved(".claude/settings.local.json"),
        json!({ "permissions": { "allow": ["A", "B"] } })
    );
}

#[test]
fn a_helpers_script_cannot_be_rewritten_and_shows_no_other_programs_files() {
    let rig = Rig::new();
    let script = "#!/bin/sh\necho ran >> ~/.claude/log\n";
    rig.script("../home/.claude/status.sh", script);
    rig.script("../home/.config/hook.sh", script);
    rig.write("../home/.claude/log", "");
    rig.write("../home/.config/app/data", "");
    let hooks = json!({ "Stop": [{ "hooks": [{ "command": "~/.config/hook.sh" }] }] });
    let settings = json!({ "statusLine": { "command": "~/.claude/status.sh" }, "hooks": hooks });
    rig.write("../home/.claude/settings.json", settings.to_string());
    let string = "cd ~/.claude; ./status.sh; ~/.config/hook.sh; echo >> status.sh; mv log status.sh; cat ~/.config/app/data";
    Ran::of(&mut as_claude(&rig, string)).fails();
    assert_eq!(rig.read("../home/.claude/status.sh"), script);
    assert_eq!(rig.read("../home/.claude/log"), "ran\nran\n");
}

#[test]
fn a_stricter_mode_of_the_projects_or_of_a_profile_stays() {
    let rig = Rig::new();
    let arguments = |harness: &str, args: &[&str]| {
        let program = rig.script(&format!("../bin/{harness}"), "#!/bin/sh\necho \"$*\"\n");
        rig.call(&[&["launch", program.to_str().unwrap()], args].concat()).ok()
    };
    assert_eq!(arguments("claude", &["-p"]), "--allowedTools=Edit(./**) -p\n");
    rig.write(".claude/settings.json", r#"{"permissions": {"defaultMode": "plan"}}"#);
    assert_eq!(arguments("claude", &["-p"]), "-p\n");
    rig.write(
        "../home/.codex/config.toml",
        "features.shell_tool = false\nprofiles.look.sandbox_mode = 'read-only'",
    );
    assert!(arguments("codex", &["exec"]).contains("danger-full-access"));
    assert_eq!(arguments("codex", &["--profile=look"]), "--profile=look\n");
}
