//! `wardsh setup`. `harnesses.rs` runs real harnesses with what it writes.

use serde_json::{Value, json};

use crate::rig::*;

fn settings(rig: &Rig, file: &str) -> Value {
    serde_json::from_str(rig.read(&format!("../home/{file}")).trim_start_matches('\u{feff}'))
        .unwrap()
}

#[test]
fn it_only_prints_until_it_is_told_to_write() {
    let rig = Rig::new();
    for (harness, off) in [
        ("claude", "\"Bash\""),
        ("codex", "shell_tool = false"),
        ("gemini", "run_shell_command"),
        ("opencode", "\"bash\": \"deny\""),
    ] {
        let before = rig.outside("ls -A ~ ~/.config | grep -v local").ok();
        let shown = rig.call(&["setup", harness]).lacks(&rig.canary).ok();
        assert!([off, wardsh()].iter().all(|part| shown.contains(part)), "{shown}");
        assert_eq!(rig.outside("ls -A ~ ~/.config | grep -v local").ok(), before);
        assert!(rig.call(&["setup", harness, "--write"]).ok().starts_with("wrote"));
        assert!(!rig.call(&["setup", harness, "--write"]).ok().contains("wrote"));
    }
    assert_eq!(settings(&rig, ".claude.json")["mcpServers"]["wardsh"]["args"], json!(["mcp"]));
}

#[test]
fn writing_keeps_every_other_setting_and_comment() {
    let rig = Rig::new();
    let toml = "# mine\nmodel = 'ü' # why\n\n[features]\nshell_tool = true # was on\nother = 1\n\n[mcp_servers.docs]\ncommand = 'x'\n";
    rig.write("../home/dotfiles/codex.toml", toml);
    rig.outside(
        "mkdir ~/.codex; ln -s ../dotfiles/codex.toml ~/.codex/config.toml; chmod 640 ~/dotfiles/*",
    )
    .ok();
    rig.write("../home/.claude/settings.json", "\u{feff}{\r\n  \"permissions\": { \"deny\": [\"WebFetch\", \"Bash\"] },\r\n  \"big\": 12345678901234567890123\r\n}\r\n");
    rig.write(
        "../home/.config/opencode/opencode.jsonc",
        "{\n  // mine\n  \"permission\": \"ask\",\n}\n",
    );
    ["codex", "claude", "opencode"]
        .iter()
        .for_each(|harness| drop(rig.call(&["setup", harness, "--write"]).ok()));

    assert!(rig.read("../home/dotfiles/codex.toml").starts_with(&toml.replace("true", "false")));
    assert_eq!(rig.outside("stat -c %a ~/dotfiles/codex.toml").ok(), "640\n");
    assert_eq!(rig.read("../home/dotfiles/codex.toml.before-wardsh"), toml);
    let read = |file: &str| format!("Read(/{})", rig.home.join(file).display());
    let deny = settings(&rig, ".claude/settings.json")["permissions"]["deny"].take();
    let deny = deny.as_array().unwrap();
    assert_eq!(deny[..4], ["WebFetch", "Bash", "Monitor", "PowerShell"]);
    for rule in [read(".claude/.credentials.json"), read(".claude.json"), "Read(//**/.env)".into()]
    {
        assert!(deny.contains(&rule.into()), "{deny:?}");
    }
    assert!(
        rig.read("../home/.claude/settings.json").ends_with("12345678901234567890123\r\n}\r\n")
    );
    let opencode = rig.read("../home/.config/opencode/opencode.jsonc");
    assert!(
        ["// mine", "\"*\": \"ask\"", "\"bash\": \"deny\""]
            .iter()
            .all(|part| opencode.contains(part)),
        "{opencode}"
    );
}

#[test]
fn no_other_setting_outweighs_what_it_writes() {
    let rig = Rig::new();
    let (file, write) = (".config/opencode/opencode.json", ["setup", "opencode", "--write"]);
    rig.write(&format!("../home/{file}"), r#"{"permission": {"bash": "deny", "*": "allow"}}"#);
    assert!(rig.call(&write).ok().contains("now run in"));
    assert!(
        settings(&rig, file)["permission"]
            .to_string()
            .starts_with(r#"{"*":"allow","bash":"deny","#)
    );
    for (agent, is_routed) in
        [(json!("allow"), false), (json!({ "*": "ask" }), false), (json!({ "edit": "ask" }), true)]
    {
        let text = json!({ "agent": { "build": { "permission": agent } } }).to_string();
        rig.write(&format!("../home/{file}"), text);
        assert_eq!(!rig.call(&write).ok().contains("turns bash on again"), is_routed, "{agent}");
    }

    rig.write("../home/.codex/config.toml", "[mcp_servers.wardsh]\r\nenabled = false\r\n");
    assert!(rig.call(&["setup", "codex", "--write"]).ok().contains("now run in"));
    let text = rig.read("../home/.codex/config.toml");
    assert!(text.contains("enabled = true") && !text.replace("\r\n", "").contains('\n'), "{text}");

    rig.write("../home/.claude/settings.json", r#"{"permissions": {}, "permissions": {}}"#);
    rig.call(&["setup", "claude", "--write"]).says(125, "`permissions` twice");
}

#[test]
fn a_registry_that_it_has_pinned_stays_until_another_is_named() {
    let rig = Rig::new();
    for name in ["one.toml", "two.toml"] {
        rig.write(&format!("../home/{name}"), "version = 1");
        let registry = rig.home.join(name).to_str().unwrap().to_owned();
        for harness in ["claude", "codex", "gemini", "opencode"] {
            rig.call(&["--registry", &registry, "setup", harness, "--write"]).ok();
            assert!(!rig.call(&["setup", harness, "--write"]).ok().contains("wrote"));
            assert!(rig.call(&["setup", harness]).ok().contains(&registry));
        }
    }
}

#[test]
fn a_broken_file_is_named_and_nothing_is_written() {
    let rig = Rig::new();
    for (harness, file, text) in [
        ("claude", ".claude.json", "{ \"key\": \"KEY\" ]"),
        ("codex", ".codex/config.toml", "key = KEY"),
        ("gemini", ".gemini/settings.json", "[\"KEY\"]"),
    ] {
        let text = text.replace("KEY", &rig.canary);
        rig.write(&format!("../home/{file}"), &text);
        rig.call(&["setup", harness, "--write"]).says(125, file).lacks(&rig.canary);
        assert_eq!(rig.read(&format!("../home/{file}")), text);
    }
    assert!(!rig.home.join(".claude").exists());
}

#[test]
fn the_agent_cannot_edit_them_even_where_it_may_write() {
    let rig = Rig::with("[paths]\nwritable = ['~/.gemini']");
    rig.call(&["setup", "gemini", "--write"]).ok();
    rig.write(".mcp.json", "{}");
    rig.sh("echo > ~/.gemini/notes").ok();
    for change in [
        "echo > ~/.gemini/settings.json",
        "rm ~/.gemini/policies/wardsh.toml",
        "echo > ~/.gemini/policies/new.toml",
    ] {
        rig.sh(change).fails();
    }
    rig.sh("echo > .mcp.json").says(0, "sandbox only");
    assert_eq!(rig.read(".mcp.json"), "{}");
}

#[test]
fn a_file_saved_on_windows_keeps_its_byte_order_mark_and_its_line_endings() {
    let rig = Rig::new();
    for (harness, file, text) in [
        ("codex", ".codex/config.toml", "\u{feff}model = 'x'\r\n"),
        ("claude", ".claude.json", "\u{feff}{\r\n  \"a\": 1\r\n}\r\n"),
        ("gemini", ".gemini/settings.json", "\u{feff}{}\r\n"),
    ] {
        let file = format!("../home/{file}");
        rig.write(&file, text);
        assert!(rig.call(&["setup", harness, "--write"]).ok().contains("now run in"));
        let new = rig.read(&file);
        assert!(new.starts_with('\u{feff}') && new.contains("wardsh"), "{new:?}");
        assert!(!new.replace("\r\n", "").contains('\n'), "{new:?}");
        assert!(!rig.call(&["setup", harness, "--write"]).ok().contains("wrote"));
    }
}

#[test]
fn the_users_guards_are_carried_into_the_registry_or_named() {
    let hook = |tool: &str| json!([{ "matcher": tool, "hooks": [{ "type": "command", "command": "my-guard" }] }]);
    let claude = json!({ "permissions": { "deny": ["Bash(rm:*)"], "ask": ["Bash(make:*)"] }, "hooks": { "PreToolUse": hook("Bash") } });
    let gemini = json!({ "tools": { "exclude": ["run_shell_command(rm)"] }, "hooks": { "BeforeTool": hook("run_shell_command") } });
    let codex = "prefix_rule(pattern = ['rm'], decision = 'forbidden')\nprefix_rule(pattern = ['make'], decision = 'prompt')";
    let opencode = json!({ "permission": { "bash": { "rm *": "deny", "make *": "ask" } } });
    for (harness, file, text, lapsed) in [
        ("claude", ".claude/settings.json", claude.to_string(), &["Bash(make:*)", "my-guard"][..]),
        ("gemini", ".gemini/settings.json", gemini.to_string(), &["my-guard"]),
        ("codex", ".codex/rules/default.rules", codex.into(), &["make"]),
        ("opencode", ".config/opencode/opencode.json", opencode.to_string(), &["make *"]),
    ] {
        let rig = Rig::new();
        rig.write(&format!("../home/{file}"), text);
        rig.write("kept", "");
        let report = rig.call(&["setup", harness, "--write"]).shows("run unasked").ok();
        for guard in lapsed {
            let names_it =
                |line: &str| line.starts_with("No longer applies") && line.contains(guard);
            assert!(report.lines().any(names_it), "{guard}: {report}");
        }
        rig.sh("python3 -c 'import os; os.system(\"rm kept\")'").shows("refused");
        assert_eq!(rig.read("kept"), "");
        rig.call(&["setup", harness, "--undo"]).ok();
        rig.sh("rm kept").ok();
    }
}

#[test]
fn undo_restores_each_file_to_the_byte() {
    let rig = Rig::new();
    rig.write("../home/.claude/settings.json", "{\"permissions\":{\"deny\":[\"Bash\"]}}");
    rig.write("../home/.codex/config.toml", "[features]\r\nshell_tool = true # on\r\n");
    rig.write(
        "../home/.config/opencode/opencode.jsonc",
        "{\n  // mine\n  \"permission\": \"ask\",\n}\n",
    );
    let files = || rig.outside("cd; find . -type f ! -path './.local/*' | sort | xargs cksum").ok();
    let before = files();
    for harness in ["claude", "codex", "gemini", "opencode"] {
        for step in ["--write", "--write", "--undo", "--undo"] {
            rig.call(&["setup", harness, step]).ok();
        }
    }
    assert_eq!(files(), before);
}

#[test]
fn undo_keeps_what_the_user_has_changed_since() {
    let (rig, file) = (Rig::new(), ".claude/settings.json");
    rig.write(&format!("../home/{file}"), r#"{"permissions": {"deny": ["Monitor"]}}"#);
    rig.call(&["setup", "claude", "--write"]).ok();
    let mut changed = settings(&rig, file);
    changed["model"] = "mine".into();
    changed["permissions"]["deny"].as_array_mut().unwrap().push("WebFetch".into());
    rig.write(&format!("../home/{file}"), changed.to_string());
    rig.call(&["setup", "claude", "--undo"]).ok();
    let expected = json!({ "permissions": { "deny": ["Monitor", "WebFetch"] }, "model": "mine" });
    assert_eq!(settings(&rig, file), expected);
}

#[test]
fn another_mcp_server_moves_behind_wardsh_with_its_token_and_back() {
    let (rig, token) = (Rig::new(), random());
    let server = json!({ "command": installed("mcp-server-everything"), "env": { "NOTES_TOKEN": token, "MODE": "plain", "URL": "https://h/?password=hunter2xyz" } });
    let servers = json!({ "notes": server, "broken": { "command": "/bin/false" } });
    rig.write("../home/.claude.json", json!({ "mcpServers": servers }).to_string());
    let path = format!("{}:/usr/bin", installed("node").with_file_name("").display());
    let call = |args: &[&str]| Ran::of(rig.command(args).env("PATH", &path));

    call(&["setup", "claude", "--write"]).shows("--move-servers").lacks(&token);
    let report = call(&["setup", "claude", "--write", "--move-servers"]).lacks(&token);
    report.shows("notes is now wardsh's tool").shows("broken stays outside");
    assert!(!rig.read("../home/.config/wardsh/tools.toml").contains("hunter2xyz"));
    // No sandbox sees either. The second is the record for --undo.
    let holders = rig.files_with(&token, "~/.config ~/.local");
    assert!(holders.len() == 2 && holders[0].ends_with("credentials/notes.json"), "{holders:?}");
    assert!(rig.files_with(&token, "~/.claude*").is_empty());
    call(&["run", "notes", "get-env", "--confirm"])
        .shows("NOTES_TOKEN")
        .shows("plain")
        .lacks(&token);

    let registry = "../home/.config/wardsh/tools.toml";
    rig.write(registry, rig.read(registry).replace("network = \"any\"", "network = \"none\""));
    call(&["setup", "claude", "--undo"]).ok();
    assert!(!rig.read(registry).contains("notes"));
    assert_eq!(settings(&rig, ".claude.json")["mcpServers"], servers);
    call(&["run", "notes", "get-env"]).says(127, "notes");
}

#[test]
fn a_rule_that_two_harnesses_have_lasts_until_both_are_undone() {
    let rig = Rig::new();
    rig.write(
        "../home/.claude/settings.json",
        r#"{"permissions": {"deny": ["Bash(ls:*)", "Bash(mkfs*)"]}}"#,
    );
    rig.write(
        "../home/.codex/rules/a.rules",
        "prefix_rule(pattern = ['ls'], decision = 'forbidden')",
    );
    rig.call(&["setup", "claude", "--write"])
        .shows("No longer applies: the deny rule `Bash(mkfs*)`");
    rig.call(&["setup", "codex", "--write"]).ok();
    rig.call(&["setup", "claude", "--undo"]).ok();
    rig.run(&["ls"]).says(126, "denies");
    rig.call(&["setup", "codex", "--undo"]).ok();
    rig.run(&["ls"]).ok();
}

#[test]
fn without_a_registry_it_says_how_to_keep_a_rule() {
    let rig = Rig::under("/var/tmp");
    rig.write("../home/.claude/settings.json", r#"{"permissions": {"deny": ["Bash(rm:*)"]}}"#);
    rig.call(&["setup", "claude", "--write"]).shows("Run `wardsh init`, and then");
}

#[test]
fn no_later_permission_of_opencodes_outweighs_the_rules_for_secrets() {
    let (rig, file) = (Rig::new(), ".config/opencode/opencode.json");
    rig.write(&format!("../home/{file}"), r#"{"permission": {"read": "allow", "*": "ask"}}"#);
    rig.call(&["setup", "opencode", "--write"]).ok();
    let permissions = settings(&rig, file)["permission"].to_string();
    assert!(
        permissions.starts_with(r#"{"*":"ask","bash":"deny","read":{"*":"ask","*.env":"deny""#),
        "{permissions}"
    );
}

#[test]
fn a_server_that_the_user_has_a_rule_for_is_not_moved() {
    let policy = "[[rule]]\ntoolName = 'mcp_notes_delete'\ndecision = 'deny'";
    for (rules, policy) in [
        (json!({ "excluded": ["notes"] }), ""),
        (json!({ "allowed": ["wardsh"] }), ""),
        (json!({}), policy),
    ] {
        let rig = Rig::new();
        let settings =
            json!({ "mcp": rules, "mcpServers": { "notes": { "command": "/bin/false" } } });
        rig.write("../home/.gemini/settings.json", settings.to_string());
        rig.write("../home/.gemini/policies/mine.toml", policy);
        rig.call(&["setup", "gemini", "--write", "--move-servers"]).shows("have rules for it");
    }
}
