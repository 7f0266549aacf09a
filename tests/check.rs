//! `wardsh check`, and the schema for editors.

use serde_json::{Value, json};

use crate::rig::*;

/// The findings of one kind, each as "LINE:COLUMN SUGGESTION".
fn places(rig: &Rig, text: &str, kind: &str) -> Vec<String> {
    rig.registry(text);
    let place = |found: &Value| {
        let suggestion = found["suggestion"].as_str().unwrap_or_default();
        format!("{}:{} {suggestion}", found["line"], found["column"]).trim().to_owned()
    };
    rig.call(&["check", "--format", "json"]).json()[kind]
        .as_array()
        .unwrap()
        .iter()
        .map(place)
        .collect()
}

#[test]
fn it_reports_every_error_at_once_and_none_that_follows_from_another() {
    let text = "[shel]
commands = ['@pyton', 'git', '@rust', '@nod']
timeout = 10
network = ['a.example', 'https://b', 'c d']
[credentials.github]
env = 'A-B'
[tools.one]
credential = 'githb'
inject = { evn = 'T' }
workspace = 'wirte'
[tools.two]
preset = 'kubctl'
[tools.three]
credential = 'github'
nothing_like_a_key = 1
[tools.three.actions.a]
description = ''
effect = 'raed'
[tools.three.actions.b]
description = ''
effect = 'read'
params.n = { type = 'intger', min = 1 }";
    let expected = [
        "2:2 shell",
        "3:13 @python",
        "3:39 @node",
        "4:11",
        "5:25",
        "5:38",
        "7:7",
        "9:14 github",
        "10:12 env",
        "11:13 write",
        "13:10 kubectl",
        "14:1",
        "16:1",
        "19:10 read",
        "23:21 integer",
    ];
    let rig = Rig::new();
    assert_eq!(places(&rig, text, "errors"), expected);
    rig.call(&["check"]).says(125, "15 errors");
    assert_eq!(
        places(&rig, "[shell]\ntimeout = 1m\nmax_output = 'x'\nnetwork = none", "errors").len(),
        3
    );
}

#[test]
fn it_underlines_the_source_in_any_script() {
    let rig = Rig::new();
    rig.write("r.toml", "\u{feff}version = 1\r\n[tools]\r\n'世界' = { raeds = [] }\r\n");
    let said = rig.call(&["check", "r.toml"]).says(125, "1 error,").err;
    let shown = " --> r.toml:3:10\n  |\n3 | '世界' = { raeds = [] }\n  |            ^^^^^ did you mean `reads`?\n";
    assert!(said.contains(shown), "{said}");
    rig.write("r.toml", "version = 1\nshell.timeout = “1m”");
    assert!(rig.call(&["check", "r.toml"]).err.contains("U+201C, so retype it"));
}

#[test]
fn it_shows_neither_a_pasted_token_nor_an_escape_and_survives_anything() {
    let (rig, token) = (Rig::new(), format!("ghp_{}abcd", random()));
    for text in [
        format!("[tools.t]\nvalue = '{token}'"),
        format!("[credentials.c]\nenv = {token}"),
        format!("credentials.c = '{}'", &token[4..]),
        format!("[credentials.c]\nvalue = '{}'", &token[4..]),
        "\"\\u001b[2J\\u009b\" = 1 # \u{9b}\u{202e}".into(),
        "a = \x1b[2J".into(),
        format!("a = {}", "[".repeat(100_000)),
        (0..20_000).map(|n| format!("k{n} = 1\n")).collect(),
        "= '\n".repeat(20_000),
    ] {
        rig.registry(&text);
        for format in ["text", "json"] {
            let ran = rig.call(&["check", "--format", format]).says(125, "not valid");
            ran.lacks(&token[4..]).lacks("\x1b").lacks("\u{9b}").lacks("\u{202e}");
        }
    }
}

#[test]
fn it_warns_of_each_risk_and_not_of_its_safe_twin() {
    let rig = Rig::new();
    rig.outside("cd; touch closed open; chmod 600 closed; chmod 640 open").ok();
    let tool = |keys: &str| {
        format!(
            "credentials.c.file = '~/closed'\n[tools.t]\ncredential = 'c'\ninject.env = 'T'\nreads = '*'\n{keys}"
        )
    };
    for (risky, safe, words) in [
        (
            tool("program = 'python3'"),
            tool("program = 'python3'\nargs = ['/opt/t.py']"),
            "interpreter",
        ),
        (tool("program = '/bin/sh'\nargs = ['-c']"), "tools.sh.reads = '*'".into(), "interpreter"),
        (tool("program = 'git'\nruns = '*'"), tool("program = 'git'\nruns = 'cat'"), "interpreter"),
        (tool("program = 'git'\nnetwork = 'any'"), "tools.git.network = 'any'".into(), "any host"),
        ("credentials.c.file = '~/open'".into(), tool("program = 'git'"), "chmod 600 ~/open"),
        ("credentials.c.file = '~/absent'".into(), String::new(), "no file"),
        (
            "credentials.c.env = 'MAIN_TOKEN'".into(),
            "credentials.c.command = ['false']".into(),
            "harness shares",
        ),
        (
            "[tools.absent]".into(),
            "tools.t.preset = 'github'\ntools.t.credential = 'c'\ncredentials.c.command = ['true']"
                .into(),
            "not installed",
        ),
        (
            "tools.git.approval = true".into(),
            "tools.git = { approval = true, writes = 'push' }".into(),
            "declares none",
        ),
    ] {
        rig.registry(&risky);
        let ran = rig.call(&["check"]).lacks(&rig.canary);
        assert!(ran.err.contains(words) && ran.ok().ends_with("0 errors, 1 warning\n"), "{risky}");
        assert_eq!(places(&rig, &safe, "warnings"), [""; 0], "{safe}");
    }
    rig.write("tools.toml", "version = 1");
    assert!(rig.call(&["check"]).err.contains("./tools.toml is not the registry in use"));
    assert_eq!(rig.call(&["check", "--registry", "tools.toml"]).err, "");
}

#[test]
fn a_credential_cannot_be_passed_on_by_another_key() {
    let rig = Rig::new();
    for (keys, words) in [
        ("harnesses.codex.pass_env = ['GH_REPO']", "take it out"),
        ("tools.t.pass_env = ['GH_REPO']", "take it out"),
        ("tools.t.inherit_env = ['GH_REPO']", "take it out"),
        ("tools.t = { preset = 'gh', credential = 'c' }", "take it out"),
        (
            "tools.t = { credential = 'c', inject.env = 'T' }\nledger.credential = 'c'",
            "its own writes",
        ),
        ("ledger.credential = 'd'", "no such credential"),
        ("ledger.ca_file = '/ca.pem'", "the ledger is local"),
    ] {
        rig.registry(&format!("credentials.c.env = 'GH_REPO'\n{keys}"));
        rig.run(&["true"]).says(125, "tools.toml:3: ").says(125, words);
    }
}

#[test]
fn colour_is_for_a_terminal_and_obeys_no_color() {
    let rig = Rig::new();
    for args in ["check", "--help"] {
        let on_a_terminal = |variables: &str| {
            let spawn = "import pty, sys; pty.spawn(sys.argv[1:])";
            rig.outside(&format!("TERM=xterm {variables} python3 -c '{spawn}' {} {args}", wardsh()))
                .ok()
        };
        assert!(
            on_a_terminal("").contains('\x1b') && !on_a_terminal("NO_COLOR=1").contains('\x1b')
        );
        rig.call(&[args]).lacks("\x1b").ok();
    }
}

#[test]
fn the_schema_in_the_manual_is_current() {
    let is_current = Rig::new().call(&["schema"]).ok() == include_str!("../docs/tools.schema.json");
    assert!(is_current, "run: cargo run -- schema > docs/tools.schema.json");
}

#[test]
fn a_validator_that_has_the_schema_agrees_with_wardsh() {
    let rig = Rig::new();
    rig.write("schema.json", rig.call(&["schema"]).ok());
    let validate = "import json, jsonschema, tomllib
jsonschema.validate(tomllib.load(open('r.toml', 'rb')), json.load(open('schema.json')))";
    let tool = |keys: &str| {
        format!("version = 1\ncredentials.c.env = ['A']\n[tools.t]\ncredential = 'c'\n{keys}")
    };
    for (text, is_valid) in [
        (include_str!("../tools.toml").into(), true),
        (tool(include_str!("../src/registry/presets/gh.toml")), true),
        (
            tool(
                "preset = 'github'\nrepeat = '1h'\nnetwork = 'any'\nactions.comment.approval = true",
            ),
            true,
        ),
        (tool("preset = 'gitlab'"), false),
        (tool("preset = 'gh'\nread = []"), false),
        (tool("preset = 'gh'\nnetwork = 'all'"), false),
        ("version = 2".into(), false),
        (String::new(), false),
    ] {
        rig.write("r.toml", &text);
        let theirs = Ran::of(rig.program("/usr/bin/python3").args(["-c", validate]));
        let ours = &rig.call(&["check", "r.toml", "--format", "json"]).json()["valid"];
        assert_eq!((theirs.code == 0, ours), (is_valid, &json!(is_valid)), "{text}: {theirs:?}");
    }
}
