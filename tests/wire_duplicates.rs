//! A write is also a duplicate if its request is one, and `--again` repeats it on purpose.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::rig::*;
use crate::servers::api::{Api, again};
use crate::servers::postgres::{Store, on_both_stores};

on_both_stores!(
    the_same_request_in_other_words_is_skipped,
    a_request_with_an_unknown_outcome_is_not_sent_again,
    a_value_can_be_set_back,
    repeat_holds_for_requests_too,
    again_runs_a_write_exactly_once_more,
    the_operator_settles_a_request_with_its_write,
    fifty_writers_in_different_words_have_one_effect,
    a_kill_at_any_moment_and_a_retry_in_other_words_never_give_two,
);

fn the_same_request_in_other_words_is_skipped(store: &Store) {
    let api = Api::new(store, "");
    api.sh("mkdir sub; printf a > f; api -d a URL/p --confirm; api -F a=1 URL/form --confirm").ok();
    for call in [
        "api -m 10 -d a URL/p --confirm",
        "cd sub; api -d @../f -H 'X-Request-Id: 7' -A other URL/p --confirm",
        "api --data-raw a URL/p",
    ] {
        let answer = api.sh(call).says(0, "skipped").json();
        assert_eq!(
            [&answer["status"], &answer["previousResult"]],
            ["skipped-duplicate", "made /p"]
        );
    }
    assert_eq!(api.sh("api --form a=1 URL/form --confirm").json()["status"], "skipped-duplicate");
    assert_eq!(
        (api.changes().len(), api.rig.call(&["ledger", "list"]).ok().lines().count()),
        (2, 2)
    );

    api.sh("api -d b URL/p --confirm; api -d a -H 'X-Amz-Target: b' URL/p --confirm").ok();
    api.sh("api -d a URL/400 --confirm; api -m 9 -d a URL/400 --confirm").says(0, "did not happen");
    assert_eq!(api.changes().len(), 6);
}

fn a_request_with_an_unknown_outcome_is_not_sent_again(store: &Store) {
    let api = Api::new(store, "");
    api.sh("api -m 2 -d a URL/hang --confirm").says(28, "unknown");
    for call in ["api -m 10 -d a URL/hang --confirm", "api -d a URL/hang"] {
        let answer = api.sh(call).says(126, "First look whether it happened");
        assert_eq!(answer.json()["status"], "unknown-outcome");
    }
    assert_eq!(api.changes().len(), 1);
    for keys in ["", "repeat = 'always'"] {
        let api = Api::new(store, keys);
        let retried = api.sh("api --retry 2 -d a URL/502 --confirm").says(126, "unknown outcome");
        assert!(retried.out.lines().last().unwrap().starts_with("{\"status\""), "{retried:?}");
        assert_eq!(api.changes().len(), 1);
    }
}

fn a_value_can_be_set_back(store: &Store) {
    // Each call is a method, a body and a path. `+` marks those that are sent.
    for calls in [
        "+PUT on a, PUT on a, +PUT off a, +PUT on a, PUT on a",
        "+DELETE - a, +POST x b, +DELETE - a, POST x b, DELETE - a",
        "+PUT on a, +PUT off 400, PUT on a",
        "+PATCH on a, +PATCH on b, PATCH on a, +PATCH off a, +PATCH on a",
        "+POST on a, +POST off a, POST on a",
    ] {
        for has_other_words in [false, true] {
            let api = Api::new(store, "");
            for (index, call) in calls.split(", ").enumerate() {
                let words: Vec<_> = call.trim_start_matches('+').split(' ').collect();
                let seconds = 60 + index * usize::from(has_other_words);
                let before = api.changes().len();
                api.sh(&format!(
                    "api -m {seconds} -X {} -d {} URL/{} --confirm",
                    words[0], words[1], words[2]
                ))
                .ok();
                assert_eq!(
                    api.changes().len() > before,
                    call.starts_with('+'),
                    "{index} of {calls}"
                );
            }
        }
    }
}

fn repeat_holds_for_requests_too(store: &Store) {
    for (repeat, sent) in [("never", [1, 1]), ("1h", [1, 2]), ("always", [2, 3])] {
        let api = Api::new(store, &format!("repeat = '{repeat}'"));
        api.sh("api -d a URL/p --confirm; api -m 9 -d a URL/p --confirm").ok();
        let first = api.changes().len();
        store.pass_time(&api.rig, Duration::from_mins(61));
        api.sh("api -m 8 -d a URL/p --confirm").ok();
        assert_eq!([first, api.changes().len()], sent, "{repeat}");
    }
}

fn again_runs_a_write_exactly_once_more(store: &Store) {
    let api = Api::new(store, "");
    let effects = || api.changes().len() + api.rig.effects().len();
    api.sh("post other --confirm").ok();
    let foreign = again(&api.sh("post other"));
    for (first, retry) in [
        ("post a", "post a"),
        ("echo x | post b", "echo x | post b"),
        ("api -d a URL/p", "api -d a URL/p"),
        ("api -d b URL/p", "api -m 9 -d b URL/p"),
        ("api -d a URL/502", "api -m 9 -d a URL/502"),
    ] {
        api.sh(&format!("{first} --confirm"));
        let before = effects();
        let argument = again(&api.sh(&format!("{retry} --confirm {foreign}")));
        assert_eq!(api.sh(&format!("{retry} {argument}")).json()["status"], "dry-run");
        api.sh(&format!("{retry} --confirm {argument}")).ok();
        let next = again(&api.sh(&format!("{retry} --confirm {argument}")));
        assert_eq!(effects(), before + 1, "{retry}");
        api.sh(&format!("{retry} {next} --confirm")).ok();
        api.sh(&format!("{first} --confirm; {retry} --confirm; {retry} --confirm {argument}"));
        assert_eq!(effects(), before + 2, "{retry}");
        api.rig
            .call(&["log", "--event", "launch", "--format", "json"])
            .shows(&format!("\"again\":\"{next}\""));
    }
    assert!(api.rig.effects().iter().all(|effect| !effect.contains("again")));
    api.sh("post a --confirm --again=yes").says(126, "names no earlier write");

    // A repeat that fails leaves the first run on record.
    api.rig.write("then", "exit 1");
    api.sh(&format!("post other --confirm {foreign}")).fails();
    assert_eq!(again(&api.sh("post other --confirm")), foreign);
}

fn the_operator_settles_a_request_with_its_write(store: &Store) {
    for (verb, sent) in [("resolve KEY done", 1), ("resolve KEY failed", 2), ("forget KEY", 2)] {
        let api = Api::new(store, "");
        api.sh("api -d a URL/502 --confirm");
        let retry = "api -m 9 -d a URL/502 --confirm";
        let key = api.sh(retry).json()["key"].as_str().unwrap().to_owned();
        api.rig.call(&["ledger", "show", &key]).shows("request  unknown  POST http");
        let verb = verb.replace("KEY", &key);
        api.rig.call(&Vec::from_iter(["ledger"].into_iter().chain(verb.split(' ')))).ok();
        api.sh(retry).ok();
        assert_eq!(api.changes().len(), sent, "{verb}");
    }
}

fn fifty_writers_in_different_words_have_one_effect(store: &Store) {
    let api = Api::new(store, "");
    let url = format!("{}/p", api.server.url);
    let start = |n| {
        api.rig.command(&["run", "api", "-sm", &format!("{n}"), "-da", &url, "--confirm"]).spawn()
    };
    let calls: Vec<_> = (200..250).map(|n| start(n).unwrap()).collect();
    let answers = calls.into_iter().map(|call| Ran::wait(call).ok());
    let skipped = answers.filter(|out| out.starts_with(r#"{"status":"skipped-duplicate""#)).count();
    assert_eq!((skipped, api.changes().len()), (49, 1));
}

fn a_kill_at_any_moment_and_a_retry_in_other_words_never_give_two(store: &Store) {
    let api = Api::new(store, "");
    let mut seed = 1u32;
    let mut span = Duration::ZERO;
    let mut retries = BTreeSet::new();
    for n in 0..200 {
        let url = format!("{}/p/{n}", api.server.url);
        let call = |seconds| {
            let args = ["run", "--format", "json", "api", "-sm", seconds, "-da", &url, "--confirm"];
            api.rig.command(&args).spawn().unwrap()
        };
        let mut first = call("100");
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        std::thread::sleep(span.mul_f64(1.5 * f64::from(seed) / f64::from(u32::MAX)));
        signal(&first, Signal::KILL);
        first.wait().unwrap();

        let start = Instant::now();
        let status = Ran::wait(call("200")).json()["status"].as_str().unwrap().to_owned();
        // The moments are spread over however long a whole write takes on this machine just now.
        span = if status == "ok" { start.elapsed() } else { span };
        let effects = api.changes().iter().filter(|it| **it == format!("POST /p/{n} a")).count();
        assert!(
            effects == 1 || effects == 0 && status == "unknown-outcome",
            "{n}: {effects}, {status}"
        );
        retries.insert(status);
    }
    assert!(retries.contains("ok") && retries.contains("skipped-duplicate"), "{retries:?}");
    assert_eq!(BTreeSet::from_iter(api.changes()).len(), api.changes().len());
}

#[test]
fn a_duplicate_request_does_not_take_a_new_one_with_it() {
    let api = Api::new(&Store::Sqlite, "");
    api.sh("api -d x URL/a --confirm").ok();
    assert!(
        api.sh("api -d x URL/a URL/b").json()["request"]["url"].as_str().unwrap().ends_with("/b")
    );
    let both = api.sh("api -d x URL/a URL/b --confirm").says(0, "sent before, and so were skipped");
    assert_eq!(both.out, "made /amade /b");
    assert_eq!(api.changes(), ["POST /a x", "POST /b x"]);

    let argument = again(&api.sh("api -d x URL/b URL/a --confirm"));
    api.sh(&format!("api -d x URL/b URL/a --confirm {argument}")).ok();
    assert_eq!(api.changes().len(), 4);
}

#[test]
fn a_write_that_stopped_part_way_says_which_requests_landed() {
    let api = Api::new(&Store::Sqlite, "");
    let call = "api -f -d x URL/a URL/400 --confirm";
    let url = &api.server.url;
    api.sh(call)
        .says(22, &format!("1 landed: POST {url}/a"))
        .says(22, &format!("turned down: POST {url}/400"));
    assert_eq!(
        api.sh(call).says(126, "unknown outcome").json()["requests"],
        json!([
            { "request": format!("POST {url}/a"), "state": "done" },
            { "request": format!("POST {url}/400"), "state": "failed" },
        ])
    );
    // Without -f, curl exits 0.
    let call = "api -d y URL/a URL/429 --confirm";
    api.sh(call).says(0, "1 landed");
    let argument = again(&api.sh(call).says(126, "leaves out the `requests` that are done"));
    api.sh(&format!("{call} {}", argument.replace('=', " "))).says(0, "were skipped");
    assert_eq!(api.changes()[2..], ["POST /a y", "POST /429 y", "POST /429 y"]);
}

#[test]
fn a_write_that_sent_no_change_is_no_duplicate_and_a_refused_change_is_no_success() {
    let api = Api::new(&Store::Sqlite, "");
    for _ in 0..2 {
        assert!(api.sh("api -d x --version --confirm").ok().starts_with("curl"));
    }
    api.sh("api -X BREW URL/a --confirm && echo went on")
        .says(126, "this call is a read")
        .lacks("went on");
}

#[test]
fn a_reply_that_plainly_refuses_is_a_failure() {
    for (reply, sent) in
        [(r#"{"errors":[{"message":"no"}],"data":null}"#, 2), (r#"{"data":{"a":1}}"#, 1)]
    {
        let api = Api::new(&Store::Sqlite, "");
        let call = format!(
            r#"api -H 'X-Reply: {reply}' --json '{{"query":"mutation {{ a }}"}}' URL/echo --confirm"#
        );
        api.sh(&format!("{call}; {call}")).shows(reply).ok();
        assert_eq!(api.changes().len(), sent, "{reply}");
    }
}

#[test]
fn a_stored_reply_has_no_secret() {
    let api = Api::new(&Store::Sqlite, "");
    api.sh("api -d x -o /dev/null URL/account --confirm").ok();
    assert_eq!(api.rig.files_with("Tangerine42", "~/.local"), [""; 0]);
    assert_eq!(api.rig.files_with("items", "~/.local").len(), 1);
}
