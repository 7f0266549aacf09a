//! What a confirmed write may not do: send a mask, pass its budget, or push to another branch.

use std::time::Duration;

use crate::rig::*;
use crate::servers::api::Api;
use crate::servers::postgres::{Store, on_both_stores};
use crate::wire_previews::with_git;

on_both_stores!(a_budget_bounds_the_launches_in_a_period, racing_writes_cannot_pass_the_budget);

#[test]
fn no_mask_is_sent() {
    let api = Api::new(&Store::Sqlite, "");
    api.sh("api URL/account > saved").ok();
    for call in [
        "api URL/account | jq '.items=[2]' | api -X PUT --json @- URL/account --confirm",
        "(sleep 0.3; cat saved) | api -X PUT --json @- URL/account --confirm",
        r#"api -F 'f=@"saved"' URL/a --confirm"#,
        "api --data-urlencode @saved URL/a --confirm",
        "api -d @saved URL/a",
        "base64 -w0 saved > coded; api -d @coded URL/a --confirm",
        "post \"$(cat saved)\" --confirm",
        "post saved --confirm",
        "post <(cat saved) --confirm",
        "post < saved --confirm",
        "(sleep 0.3; cat saved) | post late --confirm",
    ] {
        api.sh(call).says(126, "only the fields that change");
    }
    assert!(api.changes().is_empty() && api.rig.effects().is_empty());
    api.sh("(sleep 0.3; echo '{}') | api -X PUT --json @- URL/account --confirm").ok();
    assert_eq!(api.changes().len(), 1);
}

#[test]
fn a_mask_in_input_that_the_write_does_not_read_is_no_matter() {
    let rig = Rig::with("[tools.say]\nprogram = 'echo'\nwrites = '*'");
    rig.write("lines", "a [REDACTED:x]\nb [REDACTED:x]\n");
    let ran = rig.sh("while read word rest; do say $word --confirm; done < lines");
    assert_eq!(ran.ok(), "a\nb\n");
}

fn a_budget_bounds_the_launches_in_a_period(store: &Store) {
    let api = Api::new(store, "budget = '2/1h'");
    // Neither a dry run nor a duplicate counts.
    api.sh("api -d 1 URL/a; api -d 1 URL/a --confirm; api -d 1 URL/a --confirm; api -m 9 -d 1 URL/a --confirm").ok();
    store.pass_time(&api.rig, Duration::from_mins(40));
    api.sh("api -d 2 URL/a --confirm").ok();
    api.sh("api -d 3 URL/a --confirm").says(126, "`budget` of 2 writes in 1h");
    api.sh("api URL/a && post --confirm").ok();
    store.pass_time(&api.rig, Duration::from_mins(21));
    api.sh("api -d 3 URL/a --confirm").ok();
    api.sh("api -d 4 URL/a --confirm").says(126, "Try again after 20");
    assert_eq!(api.changes().len(), 3);
}

fn racing_writes_cannot_pass_the_budget(store: &Store) {
    let rig = store.with_post("budget = '5/1d'");
    let start = |n| {
        let mut command = rig.command(&["run", "post", &format!("{n}"), "--confirm"]);
        if matches!(store, Store::Postgres { .. }) {
            command.env("WARDSH_STATE", rig.base.join(random()));
        }
        command.spawn().unwrap()
    };
    let calls: Vec<_> = (0..20).map(start).collect();
    let refused = calls.into_iter().map(Ran::wait).filter(|ran| ran.code == 126).count();
    assert_eq!((refused, rig.effects().len()), (15, 5));
}

#[test]
fn a_budget_that_cannot_be_read_is_an_error() {
    for budget in ["20", "0/1h", "-1/1h", "20/0s", "x/1h", "20/h"] {
        Rig::with_post(&format!("budget = '{budget}'")).call(&["check"]).shows("like \"20/1h\"");
    }
}

#[test]
fn a_push_may_update_only_the_listed_branches() {
    let (rig, web) = with_git("branches = ['agent/*']");
    rig.sh("cd r; git commit -q --allow-empty -m 3; git tag v1; git config push.default upstream")
        .ok();
    for refs in [
        "",
        "origin main:agent/a main",
        "origin :old",
        "--tags",
        "--mirror",
        "origin @:refs/notes/agent/a",
    ] {
        for confirm in ["", "--confirm"] {
            rig.sh(&format!("git -C r push {confirm} {refs}")).says(126, "`branches` (agent/*)");
        }
    }
    assert!(!web.requests().iter().any(|request| request["path"] == "/r.git/git-receive-pack"));
    rig.sh("git -C r push --confirm origin main:agent/a/b").ok();
    assert_eq!(rig.outside("git -C ../r.git log -1 --format=%s agent/a/b").ok(), "3\n");
}
