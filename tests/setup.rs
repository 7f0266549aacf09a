//! `wardsh setup`. `agents.rs` runs real harnesses with what it writes.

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
        assert!(
            [off, wardsh(), rig.workspace.to_str().unwrap()]
                .iter()
                .all(|part| shown.contains(part)),
            "{shown}"
        );
        assert_eq!(rig.outside("ls -A ~ ~/.config | grep -v local").ok(), before);
        assert!(rig.call(&["setup", harness, "--write"]).ok().starts_with("wrote"));
        assert!(!rig.call(&["setup", harness, "--write"]).ok().contains("wrote"));
    }
    assert_eq!(
        settings(&rig, ".claude.json")["mcpServers"]["wardsh"]["args"],
        json!(["--workspace", rig.workspace, "mcp"])
    );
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
    assert_eq!(
        settings(&rig, ".claude/settings.json")["permissions"]["deny"],
        json!([
            "WebFetch",
            "Bash",
            "Monitor",
            "PowerShell",
            read(".claude/.credentials.json"),
            read(".claude.json")
        ])
    );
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
    assert!(rig.call(&write).ok().contains("its commands now run in"));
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
    assert!(rig.call(&["setup", "codex", "--write"]).ok().contains("its commands now run in"));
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
