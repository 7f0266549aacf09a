//! `wardsh doctor`.

use crate::rig::*;

#[test]
fn it_proves_the_promises_and_leaves_nothing() {
    let rig = Rig::new();
    let scratch = rig.write("../scratch/kept", "").with_file_name("");
    let report = Ran::of(rig.command(&["doctor", "--format", "json"]).env("TMPDIR", &scratch))
        .lacks(&rig.canary);
    let findings = report.json();
    assert!(report.code == 0 && findings.as_array().unwrap().len() >= 11, "{report:?}");
    assert_eq!(scratch.read_dir().unwrap().count(), 1);
}

#[test]
fn it_gives_the_fix_for_a_credential_a_tool_and_a_harness() {
    let rig = Rig::with("[credentials.gone]\nfile = '~/no-token'\n[tools.absent]\nreads = '*'");
    let path = format!("{}:/usr/bin", rig.script("../bin/codex", "").with_file_name("").display());
    let doctor = || Ran::of(rig.command(&["doctor"]).env("PATH", &path)).fails().out;
    let report = doctor();
    for words in [
        "warning  the credential gone",
        "no-token",
        "ok       the credential main",
        "FAILED   the tool absent",
        "warning  codex",
        "wardsh setup codex --write",
    ] {
        assert!(report.contains(words), "{words}: {report}");
    }
    rig.call(&["setup", "codex", "--write"]).ok();
    assert!(doctor().contains("ok       codex is routed"));
    rig.outside("sed -i 's/shell_tool = false/shell_tool = true/' ~/.codex/config.toml").ok();
    assert!(doctor().contains("leaves its own shell on"));
    rig.script("../bin/opencode", "");
    rig.write(
        "../home/.config/opencode/opencode.json",
        r#"{"agent":{"build":{"permission":{"bash":"allow"}}}}"#,
    );
    rig.call(&["setup", "opencode", "--write"]).ok();
    assert!(doctor().contains("again for its agent `build`"));
}

#[test]
fn it_starts_the_server_as_the_settings_say_and_names_what_launch_would_drop() {
    let rig = Rig::new();
    let path = format!("{}:/usr/bin", rig.script("../bin/claude", "").with_file_name("").display());
    let doctor = || Ran::of(rig.command(&["doctor"]).env("PATH", &path).env("AWS_PROFILE", "work"));
    rig.call(&["setup", "claude", "--write"]).ok();
    let report = doctor().shows("ok       the server that claude starts ran a command");
    report.shows("claude would not get AWS_PROFILE").ok();

    let settings =
        rig.read("../home/.claude.json").replace("\"mcp\"", "\"--registry=gone\", \"mcp\"");
    rig.write("../home/.claude.json", settings);
    doctor().fails().shows("FAILED   the server that claude starts ran no command");
}

#[test]
fn what_a_failed_server_has_printed_is_redacted() {
    let (rig, token, other) = (Rig::new(), random(), random());
    let server = serde_json::json!({ "command": "sh", "args": ["-c", format!("echo API_TOKEN={other}, and then $THE_TOKEN >&2")], "env": { "THE_TOKEN": token } });
    rig.write(
        "../home/.claude.json",
        serde_json::json!({ "mcpServers": { "wardsh": server } }).to_string(),
    );
    rig.call(&["doctor"]).fails().shows("then [REDACTED:THE_TOKEN]").lacks(&token).lacks(&other);
}

mod postgres {
    use crate::servers::postgres::Postgres;

    #[test]
    fn it_connects_to_the_ledger() {
        let server = Postgres::shared();
        let rig = server.with_post("");
        rig.call(&["doctor"]).shows("ok       the ledger").ok();
        rig.outside(&format!("grep -rl {0} ~ .. | xargs sed -i s/{0}/wrong/", server.password()))
            .ok();
        rig.call(&["doctor"]).fails().shows("FAILED   the ledger");
    }
}
