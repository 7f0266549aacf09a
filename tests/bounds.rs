//! Long output keeps its head and tail, and the rest can be read afterwards.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use serde_json::json;

use crate::rig::*;

fn bounded() -> Rig {
    let rig = Rig::new();
    rig.registry(&format!("[shell]\nmax_output = 1000\n{PROBE}"));
    rig
}

/// The head, the call that the marker gives, and the tail.
fn split(out: &str) -> (&str, Vec<&str>, &str) {
    let (head, rest) = out.split_once("[wardsh: ").unwrap();
    let (marker, tail) = rest.split_once(" ]\n").unwrap();
    (head, marker.split_once(": wardsh ").unwrap().1.split(' ').collect(), tail)
}

fn numbers(last: usize) -> String {
    (1..=last).map(|n| format!("{n}\n")).collect()
}

#[test]
fn a_reader_that_leaves_is_noticed_while_the_output_is_held_back() {
    let rig = Rig::new();
    rig.registry(&format!("[shell]\nmax_output = 1000\ntimeout = '20s'\n{PROBE}"));
    for reader in ["head -1", "{ sleep 0.2; head -1; }"] {
        let string = format!("{} run yes | {reader}; echo $PIPESTATUS", wardsh());
        assert_eq!(rig.outside(&string).ok(), "y\n141\n");
    }
    // Some harnesses give a socket in place of a pipe.
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let mut call = rig.command(&["run", "yes"]).stdout(OwnedFd::from(theirs)).spawn().unwrap();
    ours.read_exact(&mut [0]).unwrap();
    drop(ours);
    assert_eq!(call.wait().unwrap().code(), Some(141));
}

#[test]
fn head_tail_and_the_markers_call_add_up_to_the_whole() {
    let rig = bounded();
    let out = rig.sh("seq 50000").ok();
    let (head, call, tail) = split(&out);
    assert!(
        (900..=1000).contains(&out.len())
            && head.starts_with("1\n2\n")
            && tail.ends_with("\n50000\n"),
        "{out}"
    );
    let middle = rig.call(&call).ok();
    assert!([head, &middle, tail].concat() == numbers(50000));
    assert!(out.contains(&format!(
        "{} characters in {} lines left out",
        middle.len(),
        middle.lines().count()
    )));

    let id = call[1];
    assert_eq!(rig.sh(&format!("wardsh output {id} --lines 7-8; wardsh output {id} | grep -c .; wardsh output {id} | head -1")).ok(), "7\n8\n50000\n1\n");
    rig.call(&["output", id, "--lines", "9-3"]).says(125, "10-20");
    rig.call(&["output", "../../../../.config/wardsh/tools.toml"]).says(127, "no saved output");
}

#[test]
fn the_limit_counts_characters_and_never_splits_one() {
    let rig = bounded();
    assert_eq!(rig.sh("printf '世%.0s' {1..1000}").ok(), "世".repeat(1000));
    for count in [1001, 100_000] {
        let out = rig.sh(&format!("printf '世%.0s' $(seq {count})")).ok();
        let (head, _, tail) = split(&out);
        assert!(
            out.chars().count() <= 1000
                && head.len() > 900
                && tail.len() > 900
                && !out.contains('\u{fffd}'),
            "{out}"
        );
    }
    assert!(rig.sh("head -c 99999 /dev/zero | tr '\\0' '\\200'").ok().chars().count() <= 4000);
}

#[test]
fn only_the_last_exit_is_bounded_and_each_stream_by_itself() {
    let rig = bounded();
    assert_eq!(rig.sh("probe 'seq 50000' | wc -l").ok(), "50000\n");
    let ran = rig.run(&["probe", "seq 9999 >&2; seq 500"]);
    assert_eq!(ran.out, numbers(500));
    assert!((3800..=4000).contains(&ran.err.len()));
}

#[test]
fn saved_output_is_redacted_private_capped_and_expires() {
    let rig = bounded();
    let out = rig.run(&["probe", "seq 3000; echo $TOKEN; seq 3000"]).ok();
    let id = split(&out).1[1];
    assert!(
        rig.call(&["output", id]).lacks(&rig.canary).ok().contains("3000\n[REDACTED:main]\n1\n")
    );
    let file = rig.outside(&format!("find ~ -name {id}")).ok();
    assert_eq!(std::fs::metadata(file.trim()).unwrap().permissions().mode() & 0o77, 0);
    rig.sh(&format!("echo x >> /.wardsh/output/{id}")).fails();
    rig.write("../second/file", "");
    rig.call(&["--workspace", "../second", "-c", &format!("wardsh output {id}")])
        .says(127, "no saved output");

    rig.outside(&format!("touch -d '2 days ago' {file}")).ok();
    rig.call(&["output", id]).says(127, "no saved output");
    rig.outside(&format!("truncate -s 300M $(dirname {file})/large")).ok();
    rig.sh("seq 3000").ok();
    assert_eq!(rig.outside(&format!("ls $(dirname {file}) | wc -l")).ok(), "1\n");
}

#[test]
fn a_complete_line_appears_at_once() {
    let mut call = bounded().start(&["-c", "probe 'echo first; sleep 100'"]);
    assert!(call.try_wait().unwrap().is_none());
    call.kill().unwrap();
    call.wait().unwrap();
}

#[test]
fn a_call_can_be_reported_as_json() {
    let rig = bounded();
    let ran = rig.run(&["--format", "json", "probe", "echo $TOKEN $TOKEN; echo oops >&2; exit 3"]);
    let report = json!({
        "status": "failed", "exitCode": 3, "stdout": "[REDACTED:main] [REDACTED:main]\n", "stderr": "oops\n",
        "truncated": null, "redactions": { "main": 2 },
    });
    assert_eq!((ran.code, ran.json()), (3, report));

    let cut = rig.run(&["--format", "json", "seq", "5000"]).json();
    assert_eq!((&cut["status"], &cut["truncated"]["stderr"]), (&json!("ok"), &json!(null)));
    assert_eq!(
        rig.call(&["output", cut["truncated"]["stdout"]["id"].as_str().unwrap()]).ok(),
        numbers(5000)
    );
    for (call, status, code) in [
        (&["env"][..], "refused", 126),
        (&["absent"], "not-found", 127),
        (&["--registry", "absent", "true"], "error", 125),
    ] {
        let report = rig.run(&[&["--format", "json"], call].concat()).json();
        assert_eq!((&report["status"], &report["exitCode"]), (&json!(status), &json!(code)));
        assert!(report["stderr"].as_str().unwrap().starts_with("wardsh: "));
    }
}

#[test]
fn or_as_a_transcript() {
    let out = bounded()
        .run(&[
            "--format",
            "transcript",
            "probe",
            "printf out; echo err >&2",
            "--password=Tangerine42",
        ])
        .ok();
    assert_eq!(
        out,
        "command: probe 'printf out; echo err >&2' '--password=[REDACTED:password]'\nexit code: 0\nstdout:\nout\nstderr:\nerr\n"
    );
}
