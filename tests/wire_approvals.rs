//! An approval is for the request that the person saw, and one review goes through many.

use crate::clients::Terminal;
use crate::rig::*;
use crate::servers::api::{Api, again};
use crate::servers::postgres::{Store, on_both_stores};

on_both_stores!(
    a_request_that_differs_asks_anew_and_leaves_the_approval_unused,
    each_request_of_a_write_is_approved_and_sent_once,
    an_id_may_be_cut_short,
);

const NEEDED: &str = "approval = true\n";

#[track_caller]
fn request(api: &Api, string: &str) -> String {
    api.sh(string).says(126, "wardsh approve").json()["id"].as_str().unwrap().to_owned()
}

#[track_caller]
fn approve(api: &Api, string: &str) -> String {
    api.rig.call(&["approve", &request(api, string), "--yes"]).ok()
}

fn a_request_that_differs_asks_anew_and_leaves_the_approval_unused(store: &Store) {
    let api = Api::new(store, NEEDED);
    for call in [
        r#"api -F 'f=@"body.txt"' URL/a --confirm"#,
        "api -H @sub/../body.txt -d x URL/b --confirm",
    ] {
        api.rig.write("sub/file", "");
        api.rig.write("body.txt", "note: seen");
        assert!(approve(&api, call).contains("seen"));
        api.rig.write("body.txt", "note: other");
        let before = api.changes().len();
        request(&api, call);
        assert_eq!(api.changes().len(), before);
        api.rig.write("body.txt", "note: seen");
        api.sh(call).ok();
        assert_eq!(api.changes().len(), before + 1);
    }
}

#[test]
fn a_request_that_changes_after_the_dry_run_is_not_sent() {
    let server = crate::servers::Server::start(|_| crate::servers::Answer::text(201, ""));
    let tool = PROBE.replace("'TOKEN' }", "'TOKEN', placeholder = true }");
    let host = &server.url["http://".len()..];
    let rig = Rig::new();
    rig.registry(&format!(
        "{SHELL}{tool}writes = '*'\nnetwork = ['{host}']\npreview = 'wire'\nworkspace = 'write'\n{NEEDED}"
    ));
    // Only the real run can write, so only that one sends the other text.
    let call = format!("probe 'touch x 2>&- && t=other; curl -sd ${{t-seen}} {host}' --confirm");
    let first = rig.sh(&call).json();
    rig.call(&["approve", first["id"].as_str().unwrap(), "--yes"]).ok();
    let second = rig.sh(&call).says(126, "wardsh approve").json();
    assert_eq!([&first["request"]["body"], &second["request"]["body"]], ["seen", "other"]);
    assert!(server.requests().is_empty());
    rig.call(&["approve", first["id"].as_str().unwrap(), "--format", "json"]).shows("approved");
}

fn each_request_of_a_write_is_approved_and_sent_once(store: &Store) {
    for keys in ["", "repeat = 'always'\nbudget = '1/1h'"] {
        let api = Api::new(store, &format!("{NEEDED}{keys}"));
        let call = "api -X PUT -d x URL/a URL/b URL/c --confirm";
        for (sent, path) in ["/a", "/b", "/c"].into_iter().enumerate() {
            assert!(approve(&api, call).contains(&format!("\nPUT {}{path}\n", api.server.url)));
            assert_eq!(api.changes().len(), sent);
        }
        assert_eq!(api.sh(call).ok(), "made /amade /bmade /c");
        assert_eq!(api.changes(), ["PUT /a x", "PUT /b x", "PUT /c x"]);
        assert!(api.rig.call(&["ledger", "list"]).ok().contains(" done "));
    }
}

#[test]
fn a_repeat_needs_a_new_approval() {
    let api = Api::new(&Store::Sqlite, NEEDED);
    let call = "api -d x URL/a --confirm";
    approve(&api, call);
    api.sh(call).ok();
    let repeat = format!("{call} {}", again(&api.sh(call)));
    assert!(approve(&api, &repeat).contains("repeats"));
    assert_eq!(api.changes().len(), 1);
    api.sh(&repeat).ok();
    assert_eq!(api.changes().len(), 2);
}

#[test]
fn a_decision_is_for_the_request_in_any_words() {
    let api = Api::new(&Store::Sqlite, NEEDED);
    api.sh("api -d x --version --confirm").ok();
    api.rig.call(&["approve", &request(&api, "api -d x URL/a --confirm"), "--deny"]).ok();
    api.sh("api -m 9 -d x URL/a --confirm").says(126, "denied");
}

#[test]
fn a_program_that_must_write_a_file_first_is_approved_to_start_and_then_to_send() {
    let api = Api::new(&Store::Sqlite, NEEDED);
    let call = "api --etag-save tag -d x URL/a --confirm";
    assert!(approve(&api, call).contains("noRequest"));
    assert!(approve(&api, call).contains("\nPOST http") && api.changes().is_empty());
    api.sh(call).ok();
    assert_eq!(api.changes().len(), 1);
}

fn an_id_may_be_cut_short(store: &Store) {
    let api = Api::new(store, NEEDED);
    let mut ids: Vec<_> =
        (0..17).map(|n| request(&api, &format!("api -d {n} URL/a --confirm"))).collect();
    ids.sort();
    let [shared, _] = ids.array_windows().find(|[one, other]| one[..1] == other[..1]).unwrap();
    api.rig.call(&["approve", &shared[..1], "--yes"]).says(125, "Give more of it");
    api.rig.call(&["approve", "", "--yes"]).says(127, "no request");
    let shown =
        api.rig.call(&["approve", &shared[..9].to_uppercase(), "--yes", "--format", "json"]).json();
    assert_eq!([&shown["id"], &shown["state"]], [shared, "approved"]);
}

#[test]
fn on_a_terminal_it_walks_through_all_that_wait() {
    let api = Api::new(&Store::Sqlite, NEEDED);
    let call = |n| {
        format!(r#"api --json '{{"n": {n}, "gone": null, "text": "a\u001b\nb"}}' URL/a --confirm"#)
    };
    api.sh(&(1..=4).map(|n| call(n) + "; ").collect::<String>());
    let mut terminal =
        Terminal::start(api.rig.program("setsid").args(["--ctty", wardsh(), "approve"]));
    terminal.ask("", "[q]uit?");
    for (keys, next) in [("a", "Write 2 of 4"), ("deny\n", "Write 3 of 4"), ("s", "Write 4 of 4")] {
        terminal.ask(keys, next);
    }
    terminal.ask("q", "1 approved, 1 denied, 2 still waiting");
    assert!(terminal.child.wait().unwrap().success());
    for part in ["POST http", r#""gone": null"#, "  | a\\u{1b}\r\n  | b"] {
        assert!(terminal.shown.contains(part), "{part}: {}", terminal.shown);
    }
    assert!(!terminal.shown.contains('\x1b'));
    assert_eq!(Vec::from_iter((1..=3).map(|n| api.sh(&call(n)).code)), [0, 126, 126]);
    api.sh(&call(2)).says(126, "denied");
}
