//! With `preview = "wire"`, a dry run shows the request that the program would send.

use serde_json::json;

use crate::rig::*;
use crate::servers::api::Api;
use crate::servers::postgres::Store;
use crate::servers::web::Web;

#[test]
fn it_shows_the_request_and_sends_no_change() {
    let api = Api::new(&Store::Sqlite, "");
    api.rig.write("note", "two\nlines");
    for (options, body) in [
        (r#"--json '{"a": [1, null]}'"#, json!({ "a": [1, null] })),
        (r#"--json '{"password": "Tangerine42"}'"#, json!({ "password": "[REDACTED:password]" })),
        ("-d a=1 --data-urlencode 'b=x & y'", json!({ "a": "1", "b": "x & y" })),
        ("-F a=1 -F 'b=<note'", json!({ "a": "1", "b": "two\nlines" })),
        ("-H Content-Type:text/plain --data-binary @note", json!("two\nlines")),
        ("-X POST", json!(null)),
    ] {
        let answer = api.sh(&format!("api {options} 'URL/a?b'"));
        assert_eq!(answer.code, 126);
        let request = &answer.json()["request"];
        let url = format!("{}/a?b", api.server.url);
        assert_eq!(
            [&request["method"], &request["url"], &request["body"]],
            [&json!("POST"), &json!(url), &body]
        );
    }
    assert!(api.server.requests().is_empty());
    assert_eq!(api.rig.call(&["ledger", "list"]).ok(), "");
}

#[test]
fn its_reads_go_through_and_it_cannot_change_the_workspace() {
    let api = Api::new(&Store::Sqlite, "");
    let call = "api URL/read -o saved --next -X PUT URL/a";
    assert_eq!(api.sh(call).json()["request"]["method"], "PUT");
    assert_eq!((api.server.requests().len(), api.changes().len()), (1, 0));
    assert!(!api.rig.workspace.join("saved").exists());
    api.sh(&format!("{call} --confirm")).ok();
    assert_eq!(api.rig.read("saved"), "made /read");
}

#[test]
fn it_says_when_the_program_fails_or_sends_no_change() {
    let api = Api::new(&Store::Sqlite, "");
    let failed = api.sh("api -S -T missing URL/a").shows("failed with exit status 26").json();
    assert!(failed["request"].is_null() && failed["stderr"].as_str().unwrap().contains("missing"));
    api.sh("api -d a --version").shows("without sending any change");
}

#[test]
fn a_long_body_is_shown_by_size_and_hash_and_arrives_whole() {
    let api = Api::new(&Store::Sqlite, "");
    let hash = api.rig.outside("seq 500000 > big; sha256sum < big | cut -c -64").ok();
    let text = api.rig.read("big");
    let measures = json!({ "bytes": text.len(), "sha256": hash.trim() });
    for call in ["api -T big URL/a", "cat big | api -T - URL/a"] {
        assert_eq!(api.sh(call).json()["request"]["body"], measures, "{call}");
    }
    assert_eq!(
        api.sh("api -F a=1 -F f=@big URL/a").json()["request"]["body"]["f"]["sha256"],
        hash.trim()
    );
    api.sh("cat big | api -T - URL/a --confirm").ok();
    assert!(api.changes() == [format!("PUT /a {text}")]);
}

#[test]
fn it_waits_for_all_of_a_slow_input_and_takes_none() {
    let api = Api::new(&Store::Sqlite, "");
    let shown = api
        .sh("(printf a=1; sleep 0.6; printf 2) | { api -d @- URL/a | jq -c .request.body; cat; }");
    assert_eq!(shown.ok(), "{\"a\":\"12\"}\na=12");
}

#[test]
fn a_tool_whose_get_may_be_its_write_is_not_started() {
    for keys in ["writes = '*'", "preview = 'arguments'\nwrites = '*'"] {
        let api = Api::new(&Store::Sqlite, keys);
        assert_eq!(api.sh("api URL/deploy").json()["status"], "dry-run");
        assert!(api.server.requests().is_empty());
    }
}

#[test]
fn the_keys_of_the_wire_need_a_placeholder() {
    for keys in [
        "preview = 'wire'",
        "branches = 'a'",
        "redirects = ['a.localhost']",
        "sandbox = 'shell'",
        "url_paths = ['*']",
    ] {
        let tool = "[tools.t]\ncredential = 'main'\ninject.env = 'T'\nnetwork = ['localhost']";
        Rig::with(&format!("{tool}\n{keys}")).call(&["check"]).shows("with a placeholder");
    }
    // A preset's own keys give way to an `inject` that has none.
    Rig::with("[tools.gh]\npreset = 'gh'\ncredential = 'main'\ninject.env = 'GH_TOKEN'")
        .sh("true")
        .ok();
}

/// The workspace has the clone `r` of a repository with the branches `main` and `old`.
pub fn with_git(keys: &str) -> (Rig, Web) {
    let rig = Rig::new();
    let web = Web::plain(&rig);
    let host = web.host();
    rig.registry(&format!(
        "{SHELL}{PROBE}[tools.git]\npreset = 'git'\ncredential = 'main'\nnetwork = ['{host}']\n{keys}"
    ));
    rig.outside(
        "git init -q ../seed; cd ../seed; for n in 1 2; do git commit -q --allow-empty -m $n; done
         git branch old; git clone -q --bare . ../r.git",
    )
    .ok();
    rig.sh(&format!("git clone -q http://{host}/r.git")).ok();
    (rig, web)
}

#[test]
fn a_push_shows_its_updates_and_which_are_forced_or_deleted() {
    let (rig, web) = with_git("");
    // Before a push of over 1 MB, git sends a request with no update in it.
    rig.sh("cd r; head -c 2000000 /dev/urandom > big; git add big; git commit -qm 3").ok();
    let kinds = |refs: &str| {
        let answer = rig.sh(&format!("git -C r push origin {refs}")).json();
        let updates = answer["request"]["body"]["updates"].as_array().unwrap().clone();
        let kind = |update: &serde_json::Value| {
            let flag =
                ["created", "forced", "deleted"].into_iter().find(|flag| update[flag] == true);
            format!("{} {}", update["ref"].as_str().unwrap(), flag.unwrap_or("ahead"))
        };
        updates.iter().map(kind).collect::<Vec<_>>()
    };
    assert_eq!(
        kinds("--force main :old main:new"),
        ["refs/heads/main ahead", "refs/heads/old deleted", "refs/heads/new created"]
    );
    assert_eq!(kinds("+main~2:main"), ["refs/heads/main forced"]);
    rig.sh("cd r; git replace --graft main~2 main~1").ok();
    assert_eq!(kinds("+main~2:main"), ["refs/heads/main forced"]);
    assert!(!web.requests().iter().any(|request| request["path"] == "/r.git/git-receive-pack"));

    rig.sh("git -C r push -q --confirm").ok();
    assert_eq!(rig.outside("git -C ../r.git log -1 --format=%s").ok(), "3\n");
    rig.sh("git -C r push").shows("without sending any change");
}
