//! A write can need a person as well as `--confirm`.

use std::time::Duration;

use serde_json::json;

use crate::rig::*;
use crate::servers::postgres::{Store, on_both_stores};

on_both_stores!(
    it_waits_for_a_person_and_then_runs_once,
    an_approval_is_for_that_write_alone,
    an_approval_is_used_up_even_where_the_write_may_repeat,
    a_denial_holds_until_the_person_changes_their_mind,
    requests_and_approvals_expire,
    the_person_sees_all_that_the_agent_chose_and_it_stays_text,
);

const NEEDED: &str = "approval = true\n";

/// Makes a call that must wait, and gives its request's id.
#[track_caller]
fn request(rig: &Rig, string: &str) -> String {
    let report = rig.sh(string).says(126, "wardsh approve").json();
    assert_eq!(report["status"], "pending-approval");
    report["id"].as_str().unwrap().to_owned()
}

fn it_waits_for_a_person_and_then_runs_once(store: &Store) {
    let rig = store.with_post(NEEDED);
    assert!(rig.run(&["post", "a"]).json()["confirm"].as_str().unwrap().contains("approve"));
    assert_eq!(rig.call(&["approve", "--format", "json"]).json(), json!([]));

    let id = request(&rig, "post a --confirm && echo went on");
    assert!(rig.call(&["approve"]).ok().starts_with(&id));
    rig.sh(&format!("wardsh approve {id} --yes")).says(126, "operator");
    rig.call(&["approve", &id]).says(125, "nothing was decided");
    rig.feed(&["approve", &id], b"\n").says(125, "nothing was decided");
    assert_eq!(rig.call(&["approve", &id, "--format", "json"]).json()["state"], "pending");
    assert_eq!(request(&rig, "post a --confirm"), id);
    let whole = rig.run(&["--format", "json", "post", "a", "--confirm"]).json();
    assert_eq!(whole["status"], "pending-approval");

    rig.feed(&["approve", &id], b"yes\n").ok();
    assert_eq!(rig.run(&["post", "a"]).json()["status"], "dry-run");
    assert!(rig.effects().is_empty());
    rig.sh("post a --confirm").ok();
    assert_eq!(rig.sh("post a --confirm").json()["status"], "skipped-duplicate");
    assert_eq!(rig.effects(), ["a"]);
    rig.call(&["approve", &id, "--yes"]).says(127, "no request");
}

fn an_approval_is_for_that_write_alone(store: &Store) {
    let rig = store.with_post(&format!("{NEEDED}pass_env = ['STAGE']"));
    let approved = "echo 1 > f; echo x | post - f --confirm";
    rig.call(&["approve", &request(&rig, approved), "--yes"]).ok();
    for other in [
        "echo x | post - f more --confirm",
        "echo y | post - f --confirm",
        "echo x | STAGE=prod post - f --confirm",
        "echo 2 > f; echo x | post - f --confirm",
    ] {
        request(&rig, other);
    }
    rig.sh(approved).ok();
    assert_eq!(rig.effects(), ["- fx"]);
}

fn an_approval_is_used_up_even_where_the_write_may_repeat(store: &Store) {
    for (keys, then) in [("repeat = 'always'", ""), ("", "exit 1")] {
        let rig = store.with_post(&format!("{NEEDED}{keys}"));
        rig.write("then", then);
        let id = request(&rig, "post then --confirm");
        rig.call(&["approve", &id, "--yes"]).ok();
        rig.sh("for i in 1 2 3 4; do post then --confirm & done; wait");
        assert_ne!(request(&rig, "post then --confirm"), id);
        assert_eq!(rig.effects().len(), 1);
    }
}

fn a_denial_holds_until_the_person_changes_their_mind(store: &Store) {
    let rig = store.with_post(NEEDED);
    let id = request(&rig, "post --confirm");
    rig.call(&["approve", &id, "--yes"]).ok();
    rig.feed(&["approve", &id], b"no\n").ok();
    assert_eq!(rig.sh("post --confirm").says(126, "denied").json()["status"], "denied");
    assert!(rig.call(&["approve"]).ok().starts_with("No write") && rig.effects().is_empty());
    assert_eq!(
        rig.call(&["approve", &id, "--yes", "--format", "json"]).json()["state"],
        "approved"
    );
    rig.sh("post --confirm").ok();
    assert_eq!(rig.effects().len(), 1);
}

fn requests_and_approvals_expire(store: &Store) {
    let rig = store.with_post(&format!("{NEEDED}[approval]\nexpires = '30m'"));
    let (left, approved) = (request(&rig, "post a --confirm"), request(&rig, "post b --confirm"));
    let state = |id: &str| rig.call(&["approve", id, "--format", "json"]).json()["state"].take();
    store.pass_time(&rig, Duration::from_mins(20));
    assert_eq!(state(&left), "pending");
    rig.call(&["approve", &approved, "--yes"]).ok();

    // A decision holds from when it is made.
    store.pass_time(&rig, Duration::from_mins(11));
    rig.call(&["approve", &left, "--yes"]).says(127, "expired");
    assert_eq!(state(&approved), "approved");
    store.pass_time(&rig, Duration::from_mins(20));
    assert_ne!(request(&rig, "post b --confirm"), approved);
    assert!(rig.effects().is_empty());
}

fn the_person_sees_all_that_the_agent_chose_and_it_stays_text(store: &Store) {
    let rig = store.with_post(&format!("{NEEDED}pass_env = ['STAGE']"));
    let unseen = ['\x1b', '\r', '\u{9b}', '\u{202e}', '\u{200b}', '\u{e0041}'];
    let tricks = String::from_iter(unseen);
    rig.write("body", format!("to ada@example.com{tricks}\0\n{}end of file\n", "é\n".repeat(9000)));
    let id = request(
        &rig,
        &format!(
            "printf 'one\\nstate     denied' | STAGE=prod post body \"'); DROP TABLE writes; --{tricks}\" \
             --password=Tangerine42 <(echo piped) - --confirm"
        ),
    );
    let shown =
        rig.call(&["approve", &id, "--deny"]).shows("--password=").lacks("Tangerine42").ok();
    for part in [
        "DROP TABLE",
        "  | state     denied\n",
        "prod",
        "ada@example.com",
        "end of file",
        "piped",
        "is masked",
        "\\u{1b}",
    ] {
        assert!(shown.contains(part), "{part}: {shown:.2000}");
    }
    let whole =
        rig.call(&["approve", &id, "--format", "json"]).shows("--password=").lacks("Tangerine42");
    assert_eq!(whole.json()["preview"]["argv"][2], format!("'); DROP TABLE writes; --{tricks}"));
    request(&rig, &format!("post '{tricks}' --confirm"));
    for text in [shown, whole.out, rig.call(&["approve"]).ok()] {
        assert!(!text.contains(unseen));
    }
}

#[test]
fn an_action_has_its_own_say_and_the_person_sees_its_preview() {
    let rig = Rig::with(&format!(
        "[tools.t]\nprogram = 'echo'\n{NEEDED}\
         actions.small = {{ description = '', effect = 'write', approval = false }}\n\
         actions.large = {{ description = '', effect = 'write', preview = ['{{\"rows\": 12}}'] }}"
    ));
    assert_eq!(rig.sh("t small --confirm").ok(), "small\n");
    let id = request(&rig, "t large --confirm");
    assert_eq!(rig.call(&["approve", &id, "--format", "json"]).json()["preview"]["rows"], 12);
}

#[test]
fn what_is_too_long_to_show_cannot_be_asked_for() {
    let rig = Rig::with_post(NEEDED);
    rig.feed(&["run", "post", "-", "--confirm"], &vec![b'\n'; 3 << 20]).says(126, "over 4 MiB");
    assert_eq!(rig.call(&["approve", "--format", "json"]).json(), json!([]));
}

#[test]
fn a_long_preview_is_shown_whole_or_refused() {
    let rig = Rig::with(&format!(
        "[tools.t]\nprogram = 'seq'\n{NEEDED}\
         actions.count = {{ description = '', effect = 'write', preview = ['{{n}}'], params.n = {{}} }}"
    ));
    let id = request(&rig, "t count --n 300000 --confirm");
    let shown = rig.call(&["approve", &id, "--format", "json"]).json();
    assert!(shown["preview"]["preview"].as_str().unwrap().ends_with("\n300000\n"));
    rig.sh("t count --n 900000 --confirm").says(126, "over 4 MiB");
}

#[test]
fn a_command_tells_the_person_once_and_holds_no_credential() {
    let rig = Rig::with_post(&format!("{NEEDED}[approval]\nnotify = ['BASE/notify']"));
    rig.script("../notify", "#!/bin/sh\ncat >> ~/told; env > ~/variables");
    let write = "post '$(touch ~/ran)' --confirm";
    let id = request(&rig, write);
    request(&rig, write);
    let told: serde_json::Value = serde_json::from_str(&rig.read("../home/told")).unwrap();
    assert_eq!((&told["id"], &told["preview"]["argv"][1]), (&json!(id), &json!("$(touch ~/ran)")));
    let variables = rig.read("../home/variables");
    assert!(variables.contains(&format!("WARDSH_APPROVAL_ID={id}\n")));
    assert!(!variables.contains(&rig.canary) && !rig.home.join("ran").exists());

    rig.script("../notify", "#!/bin/sh\nexit 1");
    let ran = rig.sh("post other --confirm").says(126, "nobody was notified");
    assert_eq!(ran.json()["status"], "pending-approval");
}

#[test]
fn that_command_is_never_one_that_the_agent_can_write() {
    let rig = Rig::with_post(&format!("{NEEDED}[approval]\nnotify = ['sh', 'BASE/work/notify']"));
    rig.write("notify", "touch ~/ran");
    rig.sh("post --confirm").says(125, "could rewrite");
    assert!(!rig.home.join("ran").exists() && rig.effects().is_empty());
}
