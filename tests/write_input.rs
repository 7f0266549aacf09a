//! A write reads its input as it would in bash, and what it reads is part of its key.

use std::process::Stdio;

use rustix::process::Signal;

use crate::rig::*;
use crate::servers::postgres::{Store, on_both_stores};

on_both_stores!(
    a_loop_makes_each_write_once,
    a_program_that_found_its_input_empty_runs_again_with_some,
    a_write_that_was_killed_is_not_repeated_with_any_input,
);

/// `post` reads no input.
fn deaf(store: &Store) -> Rig {
    let rig = store.with_post("");
    rig.script("../post", "#!/bin/sh\necho \"$*\" >> effects; . ./then");
    rig
}

fn a_loop_makes_each_write_once(store: &Store) {
    let rig = deaf(store);
    let each = "while read n; do post $n --confirm >/dev/null; done";
    rig.sh("post 2 --confirm").ok();
    rig.sh(&format!("printf '1\\n2\\n3\\n' | {each}")).ok();
    assert_eq!(rig.effects(), ["2", "1", "3"]);
    rig.sh(&format!("seq 4 > list; {each} < list; echo 5 >> list; {each} < list")).ok();
    rig.feed(&["-c", each], b"1\n5\n6\n").ok();
    let outside = each.replace("post", &format!("{} run post", wardsh()));
    rig.outside(&format!("seq 7 | {outside}")).ok();
    assert_eq!(rig.effects(), ["2", "1", "3", "4", "5", "6", "7"]);
}

#[test]
fn a_script_on_stdin_goes_on_after_a_write_a_duplicate_and_a_dry_run() {
    let rig = deaf(&Store::Sqlite);
    let script = "post a --confirm\npost a --confirm\npost b\npost c --confirm\necho end";
    assert!(rig.feed(&[], script.as_bytes()).ok().ends_with("end\n"));
    assert_eq!(rig.effects(), ["a", "c"]);
}

#[test]
fn input_counts_however_late_it_comes() {
    let rig = Rig::with_post("");
    rig.script("../post", "#!/bin/sh\ntouch started; cat >> effects");
    let after = |wait: &str, text: &str| {
        rig.outside(&format!("({wait}; echo {text}) | {} run post --confirm", wardsh()))
    };
    after("timeout 60 sh -c 'until [ -e started ]; do sleep 0.01; done' || exit", "A").ok();
    // From now on wardsh reads ahead, and no event shows that it is waiting.
    after("sleep 2.2", "B").ok();
    assert_eq!(after("sleep 0.2", "A").json()["status"], "skipped-duplicate");
    assert_eq!(rig.effects(), ["A", "B"]);
}

#[test]
fn an_input_longer_than_a_pipe_counts_to_its_last_byte() {
    let rig = Rig::with_post("");
    rig.script("../post", "#!/bin/sh\ncksum >> effects");
    rig.sh("for n in 300000 300001 300000; do seq $n | post --confirm; done").ok();
    rig.sh("seq 300001 > f; post --confirm < f").ok();
    assert_eq!(rig.read("effects"), rig.outside("seq 300000 | cksum; cksum < f").ok());
}

#[test]
fn a_write_that_reads_one_line_takes_and_counts_only_that() {
    let rig = Rig::with_post("");
    rig.script("../post", "#!/bin/sh\nread line; echo $line >> effects");
    let twice = "{ post --confirm; post --confirm; } >/dev/null; cat";
    assert_eq!(rig.sh(&format!("printf 'long\\nb\\nc\\n' | {{ {twice}; }}")).ok(), "c\n");
    assert_eq!(rig.sh(&format!("printf 'b\\nd\\ne\\n' > f; {{ {twice}; }} < f")).ok(), "e\n");
    assert_eq!(rig.effects(), ["long", "b", "d"]);
}

fn a_program_that_found_its_input_empty_runs_again_with_some(store: &Store) {
    let rig = store.with_post("");
    for (name, reader) in [("a", "cat"), ("b", "cat /dev/stdin"), ("c", "head -1")] {
        rig.script("../post", &format!("#!/bin/sh\necho \"$*$({reader})\" >> effects"));
        rig.sh(&format!("post {name} --confirm; echo 1 | post {name} --confirm")).ok();
        assert_eq!(
            rig.sh(&format!(": | post {name} --confirm")).json()["status"],
            "skipped-duplicate"
        );
    }
    assert_eq!(rig.effects(), ["a", "a1", "b", "b1", "c", "c1"]);
}

#[test]
fn a_named_input_counts_even_if_the_program_saw_that_it_was_empty() {
    let rig = Rig::with_post("");
    rig.script(
        "../post",
        "#!/bin/sh\n[ -p /dev/stdin ] && body=$(cat); echo \"sent$body\" >> effects",
    );
    rig.sh("post /dev/stdin --confirm; echo A | post /dev/stdin --confirm").ok();
    assert_eq!(rig.effects(), ["sent", "sentA"]);
}

#[test]
fn a_named_pipe_reaches_the_write_whole() {
    let rig = Rig::with_post("");
    rig.script("../post", "#!/bin/sh\ncat \"$1\" >> effects");
    rig.sh("mkfifo f; echo A > f & post f --confirm").ok();
    assert_eq!(rig.effects(), ["A"]);
}

#[test]
fn a_dry_run_shows_its_input_and_takes_none() {
    let rig = Rig::with_post("");
    rig.sh("echo old | post - --confirm").ok();
    let dry = rig.sh("(sleep 0.3; echo new) | { post -; post - --confirm; }").json();
    assert_eq!((&dry["status"], &dry["stdin"]), (&"dry-run".into(), &"new\n".into()));
    let ran = rig.sh("seq 100000 | { post - | grep -o 'stdinGoesOn.:true'; wc -l; }");
    assert_eq!(ran.ok(), "stdinGoesOn\":true\n100000\n");
    assert_eq!(rig.effects(), ["-old", "-new"]);
}

#[test]
fn a_stdin_that_stays_open_holds_up_no_write_that_does_not_read_it() {
    let rig = deaf(&Store::Sqlite);
    let calls = [
        &["run", "post", "a"][..],
        &["run", "post", "a", "--confirm"],
        &["-c", "post b -o - --confirm"],
    ];
    for call in calls.iter().chain(&calls) {
        let mut child = rig.command(call).stdin(Stdio::piped()).spawn().unwrap();
        let _open = child.stdin.take();
        Ran::wait(child).ok();
    }
    assert_eq!(rig.effects(), ["a", "b -o -"]);
}

#[test]
fn the_time_limit_ends_the_wait_for_an_input_that_is_needed() {
    let rig = Rig::with_post("timeout = '1s'");
    rig.sh("echo a | post --confirm").ok();
    let mut child =
        rig.command(&["run", "post", "--confirm"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open = child.stdin.take();
    Ran::wait(child).says(124, "did not run");
    assert_eq!(rig.effects(), ["a"]);
}

fn a_write_that_was_killed_is_not_repeated_with_any_input(store: &Store) {
    let rig = deaf(store);
    rig.write("then", "echo up; sleep 60");
    let mut call = rig.start(&["-c", "post --confirm <<< rest"]);
    signal(&call, Signal::KILL);
    call.wait().unwrap();
    rig.write("then", "");
    for input in ["<<< rest", "<<< longer", ""] {
        rig.sh(&format!("post --confirm {input}")).says(126, "unknown outcome");
    }
    let unknown = rig.call(&["ledger", "list"]).ok();
    rig.call(&["ledger", "resolve", &unknown[..12], "done"]).ok();
    assert_eq!(rig.sh("post --confirm <<< rest").json()["status"], "skipped-duplicate");
    rig.sh("post --confirm <<< longer").says(126, "may be a repeat");
    assert_eq!(rig.effects().len(), 1);
}

#[test]
fn a_write_for_approval_gets_only_input_that_an_argument_names() {
    let rig = Rig::with_post("approval = true");
    for (write, said) in [("post", true), ("post -", false)] {
        let string = format!("echo text | {{ {write} --confirm; cat >&2; }}");
        let asked = rig.sh(&string);
        assert_eq!(asked.err.contains("gets no input") && asked.err.contains("text\n"), said);
        rig.call(&["approve", asked.json()["id"].as_str().unwrap(), "--yes"]).ok();
        assert_eq!(rig.sh(&string).err.contains("gets no input"), said);
    }
    assert_eq!(rig.effects(), ["", "-text"]);
}

#[test]
fn a_tool_that_takes_no_input_refuses_a_call_that_depends_on_some() {
    let rig = Rig::with_post("stdin = false");
    rig.write("list", "1\n2\n");
    for call in
        ["post a --confirm < list", "post a --confirm <<< text", "sleep 0.3 | post - --confirm"]
    {
        rig.sh(&format!("{call} && echo went on")).says(126, "takes no input");
        rig.sh(call).says(126, "takes no input");
    }
    rig.sh("while read n; do post $n --confirm; done < list; post - --confirm").ok();
    assert_eq!(rig.effects(), ["1", "2", "-"]);
}
