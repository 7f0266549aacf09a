//! Typed actions, and the list of what may be called.

use serde_json::json;

use crate::rig::*;

const ECHO: &str = r#"
[tools.t]
program = 'printf'
args = ['<%s>']
credential = 'main'
inject = { env = 'TOKEN' }

[tools.t.actions.find]
description = 'Finds things'
effect = 'read'
args = ['search', '{words}', '--in={place}', '{jq}', '--', '{literal}']
params.words = { required = true, pattern = '[^;]+', max_length = 8, description = 'What to look for' }
params.place = { type = 'choice', choices = ['title', 'body'], default = 'title' }
params.literal = {}
params.limit = { type = 'integer', min = 1, max = 50 }
params.all = { type = 'boolean' }
params.file = { type = 'path' }

[tools.t.actions.add]
description = 'Adds a thing'
effect = 'write'
params.a = { required = true }
params.n = { type = 'integer', default = 7 }
params.file = { type = 'path' }
"#;

#[test]
fn values_are_checked_and_stay_text() {
    let rig = Rig::with(ECHO);
    let file = rig.write("-rf", "");
    rig.write("id_rsa", "");
    for (call, argv) in [
        ("--words '$(id) x'", "<search><$(id) x><--in=title><{jq}><-->".into()),
        (
            "--limit 007 --all --words={place} --place body",
            "<search><{place}><--in=body><{jq}><--all><--limit=7><-->".into(),
        ),
        (
            "--words 世界世界世界 --all=false --literal --confirm",
            "<search><世界世界世界><--in=title><{jq}><--><--confirm>".into(),
        ),
        (
            "--words .env --file -rf",
            format!("<search><.env><--in=title><{{jq}}><--file={}><-->", file.display()),
        ),
    ] {
        assert_eq!(rig.sh(&format!("t find {call}")).ok(), argv);
    }
    for (call, fault) in [
        ("", "--words is required. Usage: t find --words TEXT [--all]"),
        ("--words", "needs a value"),
        ("--words --output", "must not start with a dash"),
        ("--words 'a;b'", "must match"),
        ("--words 123456789", "at most 8 characters"),
        ("--words a --words b", "twice"),
        ("--words a extra", "takes no `extra`"),
        ("--words a --limit 1.5", "whole number"),
        ("--words a --limit 51", "at most 50"),
        ("--words a --place x", "one of title, body"),
        ("--words a --all=maybe", "true or false"),
        ("--words $'\\xff'", "UTF-8"),
        ("--words a --file id_rsa", "secret path"),
        ("--words a --file ../post", "outside the workspace"),
        ("--words a --literal /proc/self/environ", "secret path"),
    ] {
        assert_eq!(rig.sh(&format!("t find {call}")).says(126, fault).out, "");
    }
    rig.sh("t other").says(126, "`t add`, `t find`");
}

#[test]
fn an_action_is_the_same_write_in_any_order_spelling_or_folder() {
    let rig = Rig::with(ECHO);
    rig.write("sub/f", "one");
    assert_eq!(rig.sh("t add --a --confirm").json()["status"], "dry-run");
    assert!(rig.sh("t add --a x --file sub/f --confirm").ok().starts_with("<add><--a=x><--file=/"));
    assert_eq!(
        rig.sh("cd sub; t --confirm add --file=./f --n 07 --a=x").json()["status"],
        "skipped-duplicate"
    );
    assert_eq!(rig.sh("echo two > sub/f; t add --a x --file sub/f").json()["status"], "dry-run");
}

const NOTES: &str = "network = 'any'\n[tools.post.actions.add]\ndescription = 'Adds'\neffect = 'write'\npreview = ['preview']\ncheck = ['check']\nparams.text = {}";

#[test]
fn a_preview_runs_with_no_credential_and_no_network_and_cannot_write() {
    let rig = Rig::with_post(NOTES);
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        "bash -c ': </dev/tcp/127.0.0.1/{}' 2>/dev/null",
        server.local_addr().unwrap().port()
    );
    rig.write(
        "then",
        format!(
            r#"{connect}; echo "{{\"offline\": $?, \"token\": ${{#TOKEN}}, \"status\": \"mine\"}}""#
        ),
    );
    let dry = rig.run(&["post", "add"]).json();
    assert_eq!(
        (&dry["status"], &dry["offline"], &dry["token"]),
        (&json!("dry-run"), &json!(1), &json!(0))
    );
    assert!(rig.effects().is_empty());
    assert_eq!(
        rig.run(&["post", "add", "--confirm"]).json(),
        json!({ "offline": 0, "token": 32, "status": "mine" })
    );

    rig.write("then", "echo no such list; exit 1");
    rig.run(&["post", "add", "--text=other"]).says(126, "the preview failed: no such list");
}

#[test]
fn an_actions_own_check_settles_an_unknown_outcome() {
    for (check, status, effects) in [
        ("echo found $WARDSH_WRITE_KEY", "skipped-duplicate", 1),
        ("exit 3", "ok", 2),
        ("exit 1", "unknown-outcome", 1),
    ] {
        let rig = Rig::with_post(NOTES);
        rig.write("then", "echo $WARDSH_WRITE_KEY; exit 75");
        let key = rig.run(&["post", "add", "--confirm"]).out;
        rig.write("then", format!("if [ $1 = check ]; then {check}; fi"));
        let retry = rig.run(&["--format", "json", "post", "add", "--confirm"]).json();
        assert_eq!((&retry["status"], rig.effects().len()), (&json!(status), effects), "{check}");
        assert_eq!(
            retry["stdout"].as_str().unwrap().contains(&format!("found {}", key.trim())),
            check.starts_with("echo")
        );
    }
}

#[test]
fn a_badly_declared_action_is_an_error_with_its_line() {
    let rig = Rig::new();
    for (keys, line, fix) in [
        ("params.p = { type = 'choice' }", 6, "go together"),
        ("params.p = { type = 'integer', default = 'x' }", 6, "of its type"),
        ("params.p = { default = 'x', pattern = '[0-9]' }", 6, "`default` must match"),
        ("params.p = { pattern = '(' }", 6, "no regular expression"),
        ("params.confirm = {}", 6, "taken"),
        ("args = ['--to', '{p}']\nparams.p = {}", 3, "\"--to={p}\""),
        ("check = ['x']", 3, "effect = \"write\""),
    ] {
        rig.registry(&format!(
            "[tools.t]\n[tools.t.actions.a]\ndescription = ''\neffect = 'read'\n{keys}"
        ));
        rig.sh(":").says(125, &format!("tools.toml:{line}: ")).says(125, fix);
    }
    rig.registry("[tools.t]\npreset = 'gitlab'");
    rig.sh(":").says(125, "tools.toml:3: there is no such preset: use one of \"calendar\"");
}

#[test]
fn the_list_gives_schemas_in_each_form_and_names_no_credential() {
    let rig =
        Rig::with(&format!("{ECHO}[tools.'a.b']\nwrites = ['x']\n[tools.t_add]\nreads = ['y']"));
    let list = |form: &str| {
        rig.call(&["tools", "--format", form]).lacks("TOKEN").lacks("main").lacks(&rig.canary)
    };
    let anthropic = list("anthropic").json();
    let names: Vec<_> =
        anthropic.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(
        [names[0], &names[1][..4], names[2], names[3], names[4], &names[5][..6]],
        ["shell", "a_b_", "probe", "t_add", "t_find", "t_add_"]
    );
    let (add, find) = (&anthropic[3]["input_schema"], &anthropic[4]["input_schema"]);
    assert_eq!(
        (&find["required"], &find["additionalProperties"], &find["properties"]["confirm"]),
        (&json!(["words"]), &json!(false), &json!(null))
    );
    assert_eq!(
        find["properties"]["words"],
        json!({ "type": "string", "description": "What to look for", "pattern": "^(?:[^;]+)$", "maxLength": 8 })
    );
    assert_eq!(add["properties"]["confirm"]["type"], "boolean");

    assert_eq!(
        list("openai").json()[4],
        json!({ "type": "function", "function": { "name": "t_find", "description": "Finds things", "parameters": find } })
    );
    assert_eq!(list("json").json()[3]["effect"], "write");
    let text = list("text").ok();
    assert!(
        text.contains("t add --a TEXT [--file PATH] [--n N] [--confirm]\n    Adds a thing\n"),
        "{text}"
    );
    assert_eq!(rig.sh("wardsh tools").ok(), text);
}

#[test]
fn the_patterns_that_presets_export_are_valid_javascript() {
    let mut registry = String::new();
    for preset in ["aws", "calendar", "curl", "gh", "git", "github", "kubectl", "npm", "psql"] {
        registry += &format!(
            "[tools.{preset}]\npreset = '{preset}'\ncredential = 'main'\nnetwork = ['localhost:9']\n"
        );
    }
    let rig = Rig::with(&registry);
    rig.write("tools.json", rig.call(&["tools", "--format", "anthropic"]).ok());
    // Validators of JSON Schema compile a pattern with the flag `u`.
    let check = r#"
        const patterns = {};
        for (const tool of require("./tools.json"))
            for (const [name, param] of Object.entries(tool.input_schema.properties))
                if (param.pattern) patterns[`${tool.name}.${name}`] = new RegExp(param.pattern, "u");
        const sql = patterns["psql_execute.sql"];
        console.log(sql.test("delete\nfrom t"), sql.test("\\getenv"));
    "#;
    assert_eq!(Ran::of(rig.program("node").args(["-e", check])).ok(), "true false\n");
}
