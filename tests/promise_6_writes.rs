//! A write needs `--confirm`, and happens at most once.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::rig::*;
use crate::servers::postgres::{Store, on_both_stores};

on_both_stores!(
    it_is_a_dry_run_then_runs_then_is_skipped,
    two_different_writes_never_share_a_key,
    a_write_that_changes_the_file_it_names_is_still_the_same_write,
    a_plain_failure_may_be_retried_but_an_unknown_outcome_may_not,
    a_tool_can_let_a_write_repeat,
    fifty_identical_calls_at_once_have_one_effect,
    a_kill_at_any_moment_and_a_retry_never_give_two,
);

fn it_is_a_dry_run_then_runs_then_is_skipped(store: &Store) {
    let rig = store.with_post("");
    rig.write("then", r#"echo "{\"id\": 7, \"debug\": \"$TOKEN\"}""#);
    // A dry run reads no credential.
    let dry = Ran::fed(rig.command(&["run", "post", "a b", "c"]).env_remove("MAIN_TOKEN"), b"text");
    let report = dry.json();
    assert_eq!(
        (dry.code, &report["status"], &report["stdin"]),
        (0, &json!("dry-run"), &json!("text"))
    );
    assert_eq!(report["argv"], json!([rig.base.join("post"), "a b", "c"]));
    assert!(report["confirm"].as_str().unwrap().contains("--confirm") && rig.effects().is_empty());

    let result = json!({ "id": 7, "debug": "[REDACTED:main]" });
    assert_eq!(rig.feed(&["run", "post", "a b", "--confirm", "c"], b"text").json(), result);
    for again in [
        "printf text | post 'a b' c --confirm",
        "printf text | post --confirm 'a b' c",
        "printf text | post 'a b' c",
    ] {
        let ran = rig.sh(again);
        assert_eq!(
            (ran.code, &ran.json()["status"], &ran.json()["previousResult"]),
            (0, &json!("skipped-duplicate"), &result)
        );
    }
    assert_eq!(rig.effects(), ["a b ctext"]);
    assert_eq!(rig.files_with(&rig.canary, "~"), [""; 0]);
}

#[test]
fn a_dry_run_stops_a_chain_in_the_shell() {
    let rig = Rig::with_post("");
    let ran = rig.sh("post x > /dev/null && echo went on");
    assert_eq!((ran.code, &*ran.out), (126, ""));
    assert_eq!(rig.run(&["--format", "json", "post", "x"]).json()["status"], "dry-run");
}

#[test]
fn confirm_counts_only_as_an_argument_of_its_own() {
    let rig = Rig::with_post("value_flags = ['--body']");
    for args in [
        &["please --confirm"][..],
        &["--body=--confirm"],
        &["--body", "--confirm"],
        &["--", "--confirm"],
        &["--confirm=no"],
        &["--confirmed"],
    ] {
        assert_eq!(rig.run(&[&["post"], args].concat()).json()["status"], "dry-run", "{args:?}");
    }
    rig.run(&["post", "--confirm", "--body", "--confirm"]).ok();
    assert_eq!(rig.effects(), ["--body --confirm"]);
}

fn two_different_writes_never_share_a_key(store: &Store) {
    let rig = store.with_post("pass_env = ['STAGE']");
    let writes = [
        "post ab c",
        "post a bc",
        "post 'a bc'",
        "post a bc ''",
        "post $'\\xfe'",
        "post $'\\xff'",
        "echo 1 | post",
        "echo 2 | post",
        "(sleep 0.2; echo slow) | post",
        "post",
        "mkdir -p sub; cd sub; post",
        "STAGE=prod post",
        "echo 1 > f; post --file=f",
        "echo 2 > f; post --file=f",
        "echo 1 > /tmp/f; post @/tmp/f",
        "echo 2 > /tmp/f; post @/tmp/f",
        "echo 1 > g; post 'f=@g;type=a/b'",
        "echo 2 > g; post 'f=@g;type=a/b'",
        "post <(echo 1)",
        "post <(echo 2)",
    ];
    for (index, write) in writes.iter().enumerate() {
        assert_eq!(rig.sh(&format!("{write} --confirm")).ok(), "", "{write}");
        assert_eq!(
            rig.sh(&format!("{write} --confirm")).json()["status"],
            "skipped-duplicate",
            "{write}"
        );
        assert_eq!(rig.outside("wc -l < effects").ok().trim(), (index + 1).to_string());
    }
}

fn a_write_that_changes_the_file_it_names_is_still_the_same_write(store: &Store) {
    let rig = store.with_post("");
    rig.sh("for i in 1 2 3; do post effects --confirm & done; wait; post effects --confirm").ok();
    rig.write("then", "exit 75");
    rig.sh("post ./effects --confirm; post ./effects --confirm").says(126, "unknown");
    let unknown = rig.call(&["ledger", "list", "--state", "unknown"]).ok();
    rig.call(&["ledger", "resolve", &unknown[..12], "done"]).ok();
    assert_eq!(rig.sh("post ./effects --confirm").json()["status"], "skipped-duplicate");
    assert_eq!(rig.effects(), ["effects", "./effects"]);
}

fn a_plain_failure_may_be_retried_but_an_unknown_outcome_may_not(store: &Store) {
    for (then, code, runs) in
        [("exit 1", 1, 2), ("exit 75", 75, 1), ("kill -9 $$", 137, 1), ("sleep 30", 124, 1)]
    {
        let rig = store.with_post(if code == 124 { "timeout = '1s'" } else { "" });
        rig.write("then", then);
        assert_eq!(rig.run(&["post", "--confirm"]).code, code);
        rig.write("then", "");
        let retry = rig.run(&["post", "--confirm"]);
        assert_eq!(rig.effects().len(), runs, "{then}");
        if runs == 1 {
            assert_eq!(
                retry.says(126, "wardsh ledger resolve").json()["status"],
                "unknown-outcome"
            );
        }
    }
    let rig = store.with_post("");
    Ran::of(rig.command(&["run", "post", "--confirm"]).env_remove("MAIN_TOKEN"))
        .says(125, "MAIN_TOKEN");
    rig.run(&["post", "--confirm"]).ok();
    assert_eq!(rig.effects().len(), 1);
}

fn a_tool_can_let_a_write_repeat(store: &Store) {
    for (repeat, runs) in [("never", [1, 1, 1]), ("1h", [1, 1, 2]), ("always", [2, 3, 4])] {
        let rig = store.with_post(&format!("repeat = '{repeat}'"));
        rig.sh("post --confirm").ok();
        let runs_after = |minutes| {
            store.pass_time(&rig, Duration::from_mins(minutes));
            rig.sh("post --confirm").ok();
            rig.run(&["post"]).ok();
            rig.effects().len()
        };
        assert_eq!([0, 50, 11].map(runs_after), runs, "{repeat}");
    }
}

#[test]
fn a_reader_that_leaves_does_not_upset_a_write() {
    let rig = Rig::with_post("");
    rig.write("then", "seq 200000 && echo finished >> effects");
    rig.sh("post c --confirm | head -1").ok();
    assert_eq!(rig.effects(), ["c", "finished"]);
}

#[test]
fn a_long_dry_run_is_still_valid_json_within_the_bound() {
    let (rig, body) = (Rig::with_post(""), "\"é\n".repeat(9000));
    let ran = rig.run(&["post", &body]);
    assert!(ran.out.chars().count() <= 4000);
    let id = ran.json()["truncated"].as_str().unwrap().rsplit(' ').next().unwrap().to_owned();
    assert_eq!(rig.call(&["output", &id]).json()["argv"][1], body);
}

fn fifty_identical_calls_at_once_have_one_effect(store: &Store) {
    let rig = store.with_post("");
    rig.write("then", "sleep 0.2");
    let calls: Vec<_> =
        (0..50).map(|_| rig.command(&["run", "post", "--confirm"]).spawn().unwrap()).collect();
    let skipped = calls
        .into_iter()
        .map(|call| Ran::wait(call).ok())
        .filter(|out| out.contains("skipped-duplicate"));
    assert_eq!((skipped.count(), rig.effects().len()), (49, 1));
}

fn a_kill_at_any_moment_and_a_retry_never_give_two(store: &Store) {
    let rig = store.with_post("");
    let (mut seed, mut retries) = (1u32, BTreeSet::new());
    let mut span = Duration::ZERO;
    for n in 0..if matches!(store, Store::Sqlite) { 200 } else { 100 } {
        let args =
            ["run", "--format", "json", "post", &n.to_string(), "--confirm"].map(String::from);
        let call = || rig.command(&args.each_ref().map(String::as_str)).spawn().unwrap();
        let mut first = call();
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        std::thread::sleep(span.mul_f64(1.5 * f64::from(seed) / f64::from(u32::MAX)));
        signal(&first, Signal::KILL);
        first.wait().unwrap();

        let start = Instant::now();
        let status = Ran::wait(call()).json()["status"].as_str().unwrap().to_owned();
        // The moments are spread over however long a whole write takes on this machine just now.
        span = if status == "ok" { start.elapsed() } else { span };
        let effects = rig.effects().iter().filter(|effect| **effect == n.to_string()).count();
        assert!(
            effects == 1 || effects == 0 && status == "unknown-outcome",
            "{n}: {effects} effects, {status}"
        );
        retries.insert(status);
    }
    assert_eq!(Vec::from_iter(retries), ["ok", "skipped-duplicate", "unknown-outcome"]);
}

#[test]
fn an_input_that_never_ends_is_refused_at_the_limit() {
    let rig = Rig::with_post("");
    rig.sh("yes | post --confirm").says(126, "over 64 MiB");
    assert!(rig.effects().is_empty());
}
