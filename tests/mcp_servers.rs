//! Tools that are MCP servers: two real ones, and one that misbehaves.

use serde_json::json;

use crate::clients::{Mcp, text};
use crate::rig::*;
use crate::servers::api::again;
use crate::servers::web::Web;

fn with_real_servers() -> Rig {
    let (python, _) = python_and_node_modules();
    Rig::with(&format!(
        "[tools.demo]\nmcp = true\nprogram = {:?}\nworkspace = 'none'\n\
         credential = 'main'\ninject.env = 'TOKEN'\nreads = ['echo', 'get-*']\ndeny = ['get-tiny-image']\n\
         [tools.repo]\nmcp = true\nprogram = {:?}\nruns = ['git']\nreadable = [{:?}]\nworkspace = 'write'\n\
         reads = ['git_status', 'git_log']\nwrites = ['git_add', 'git_commit']",
        installed("mcp-server-everything"),
        installed("mcp-server-git"),
        python.ancestors().nth(2).unwrap(),
    ))
}

fn with_notes(keys: &str) -> (Rig, Web) {
    let rig = Rig::new();
    let web = Web::plain(&rig);
    rig.write("../notes.py", include_str!("servers/notes.py"));
    rig.registry(&format!(
        "{SHELL}{PROBE}[tools.notes]\nmcp = true\nprogram = '/usr/bin/python3'\nargs = ['BASE/notes.py']\n\
         credential = 'main'\nnetwork = ['{}']\nreads = '*'\nwrites = ['post']\ndeny = ['hidden']\n{keys}",
        web.host()
    ));
    (rig, web)
}

const PLACEHOLDER: &str = "inject = { env = 'TOKEN', placeholder = true }\n";

#[test]
fn real_servers_are_listed_piped_and_gated() {
    let rig = with_real_servers();
    rig.outside("git init -q; git commit -qm one --allow-empty; echo 1 > a").ok();
    let listed = rig.call(&["tools"]).lacks("get-tiny-image").lacks("git_reset").ok();
    assert!(listed.contains("demo get-sum --a NUMBER --b NUMBER\n"), "{listed}");
    assert!(
        listed.contains("repo git_commit --repo_path STRING --message STRING [--confirm]"),
        "{listed}"
    );

    let ran = rig.sh(
        "demo get-sum --a 2 --b=-0.5; demo get-env | jq -r .TOKEN; wardsh tools | grep -c '^demo echo'
         repo git_add --repo_path . --files a --confirm >&2
         commit='repo git_commit --repo_path . --message 007'
         $commit | jq -r '.status, .arguments.message'; git log -1 --format=%s
         $commit --confirm >&2; git log -1 --format=%s; $commit --confirm | jq -r .status
         demo get-sum --a x --b 1; demo get-sum --a 1; demo get-tiny-image; demo get-nothing; repo git_log --repo_path /",
    );
    let expected = "The sum of 2 and -0.5 is 1.5.\n[REDACTED:main]\n1\ndry-run\n007\none\n007\nskipped-duplicate\n";
    assert_eq!(ran.out, expected, "{ran:?}");
    ran.says(1, "--a must be JSON of the type number")
        .says(1, "--b is required")
        .says(1, "does not allow `get-tiny-image`")
        .says(1, "has no tool `get-nothing`");
}

#[test]
fn over_mcp_they_keep_their_schemas() {
    let rig = with_real_servers();
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    assert_eq!(
        text(&mcp.call("demo_get-sum", json!({ "a": 1, "b": 2 }))),
        "The sum of 1 and 2 is 3.\n"
    );
    assert_eq!(
        text(&mcp.call("demo_echo", json!({ "message": "--confirm" }))),
        "Echo: --confirm\n"
    );
    mcp.sh("git init -q; git commit -qm one --allow-empty; touch 'a b'");
    let mut add = json!({ "repo_path": ".", "files": ["a b"] });
    assert!(text(&mcp.call("repo_git_add", add.clone())).contains("dry-run"));
    add["confirm"] = true.into();
    mcp.call("repo_git_add", add);
    assert_eq!(mcp.sh("git diff --cached --name-only"), "a b\n");
    mcp.close();
}

#[test]
fn a_server_lasts_and_one_that_fails_is_started_again() {
    let (rig, _web) = with_notes("inject.env = 'TOKEN'\ntimeout = '5s'");
    for (fault, line) in [
        (
            "crash",
            "has ended. The next call starts it again. Its stderr ended with: lost my [REDACTED:main]",
        ),
        ("hang", "gave no answer within 5s"),
        ("garble", "no JSON-RPC message"),
        ("flood", "over 16 MiB"),
    ] {
        let ran = rig
            .sh(&format!("notes count; notes count; notes {fault} || notes count"))
            .says(0, line);
        assert_eq!(ran.out, "1\n2\n1\n");
    }
    rig.run(&["notes", "long"]).shows("left out").ok();
}

#[test]
fn with_a_placeholder_only_a_confirmed_write_changes_anything() {
    let (rig, web) = with_notes(PLACEHOLDER);
    let url = format!("--url http://{}/items", web.host());
    rig.sh("notes token").shows("[REDACTED:main]").lacks(&rig.canary);
    let post = format!("notes post {url} --text a --confirm");
    let ran = rig.sh(&format!(
        "notes get {url}; notes post {url} --text a; {post}; notes sneak {url} --text b"
    ));
    assert!(
        ran.out.starts_with("200\n{\"status\":\"dry-run\"") && ran.out.ends_with("}\n200\n403\n"),
        "{ran:?}"
    );
    ran.says(126, "this call is a read");
    let duplicate = rig.sh(&post);
    assert_eq!(duplicate.json()["status"], "skipped-duplicate");
    assert_eq!(web.requests().len(), 2);
    assert_eq!(web.requests()[1]["login"], format!("Bearer {}", rig.canary));

    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    let repeat =
        json!({ "url": &url[6..], "text": "a", "confirm": true, "again": again(&duplicate) });
    assert_eq!(text(&mcp.call("notes_post", repeat.clone())), "200\n");
    assert!(text(&mcp.call("notes_post", repeat)).contains("skipped-duplicate"));
    mcp.close();
    assert_eq!(web.requests().len(), 3);
}

#[test]
fn a_write_that_got_no_answer_is_not_sent_again() {
    let (rig, _web) = with_notes("inject.env = 'TOKEN'");
    let file = "../home/.config/wardsh/tools.toml";
    rig.write(file, rig.read(file).replace("['post']", "['crash']"));
    rig.sh("notes crash --wrong --confirm").says(126, "takes no `--wrong`");
    rig.sh("notes crash --confirm").says(125, "unknown whether");
    assert_eq!(rig.sh("notes crash --confirm").json()["status"], "unknown-outcome");
}

#[test]
fn a_secret_file_that_appears_is_hidden_from_a_running_server() {
    let (rig, _web) = with_notes(PLACEHOLDER);
    rig.write("plain", "text");
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    assert_eq!(text(&mcp.call("notes_read", json!({ "text": "plain" }))), "text\n");
    rig.write("id_rsa", "key");
    assert!(
        text(&mcp.call("notes_read", json!({ "text": "id_rsa" }))).contains("Permission denied")
    );
    assert_eq!(text(&mcp.call("notes_count", json!({}))), "3\n");
    mcp.close();
}

#[test]
fn a_server_that_cannot_start_is_listed_with_the_cause() {
    let rig =
        Rig::with("[tools.broken]\nmcp = true\nprogram = 'ls'\nargs = ['missing']\nreads = '*'");
    rig.call(&["tools"]).shows("Its tools are not known").shows("cannot access 'missing'").ok();
}
