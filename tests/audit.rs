//! The audit log, and `wardsh log`.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::rig::*;

const LOG: &str = "../home/.local/state/wardsh/audit.jsonl";

fn entries(rig: &Rig, filter: &[&str]) -> Vec<Value> {
    let log = rig.call(&[&["log", "--format", "json"], filter].concat()).ok();
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_call_launch_and_refusal_has_its_line() {
    let rig = Rig::with_post("");
    rig.sh("probe 'echo $TOKEN; exit 3'; post a; post a --confirm; /usr/bin/env; true").ok();
    let all = entries(&rig, &[]);
    let short = |entry: &Value| {
        format!(
            "{} {} {} {}",
            entry["event"], entry["verdict"], entry["credential"], entry["exitStatus"]
        )
        .replace('"', "")
    };
    assert_eq!(
        all.iter().map(short).collect::<Vec<_>>(),
        [
            "launch read main null",
            "call allowed main 3",
            "call dry-run main 126",
            "launch write main null",
            "call allowed main 0",
            "refusal refused null null",
            "call allowed null 0"
        ]
    );
    assert_eq!(
        (&all[1]["argv"], &all[1]["redactions"]),
        (&json!(["probe", "echo $TOKEN; exit 3"]), &json!({ "main": 1 }))
    );
    assert!(
        all[0]["call"] == all[1]["call"]
            && all[1]["call"] != all[2]["call"]
            && all[1]["durationMs"].is_u64()
    );
    assert!(all.iter().all(|entry| entry["version"] == 1
        && humantime::parse_rfc3339(entry["time"].as_str().unwrap()).is_ok()));
    for (filter, count) in [
        (&["--tool", "post"][..], 3),
        (&["--event", "launch"], 2),
        (&["-n", "2"], 2),
        (&["--since", "1h"], 7),
        (&["--since", "0s"], 0),
        (&["--workspace", "/usr"], 0),
    ] {
        assert_eq!(entries(&rig, filter).len(), count, "{filter:?}");
    }
}

#[test]
fn each_call_names_its_back_end() {
    let usual = if has_namespaces() { "namespaces" } else { "syscall-proxy" };
    for (wrapper, backend) in [("env", usual), (WITHOUT_NAMESPACES, "syscall-proxy")] {
        let rig = Rig::new();
        for args in [["-c", "probe true"], ["run", "true"]] {
            Ran::of(rig.program(wrapper).arg(wardsh()).args(args)).ok();
        }
        let mut mcp = crate::clients::Mcp::start(rig.program(wrapper).args([wardsh(), "mcp"]));
        assert_eq!(mcp.sh("echo ran"), "ran\n");
        mcp.close();
        let calls = entries(&rig, &["--event", "call"]);
        assert_eq!(Vec::from_iter(calls.iter().map(|call| &call["backend"])), [backend; 4]);
    }
}

#[test]
fn it_holds_no_secret_and_is_out_of_reach() {
    let (rig, word) = (Rig::with("[tools.probe.redact.patterns]\nown = 'own-[0-9]+'"), random());
    rig.run(&["probe", &format!(": own-12345 {}", rig.canary)]).ok();
    rig.run(&["true", "--password", &word]).ok();
    rig.sh(&format!("export API_TOKEN='{word}'")).ok();
    let log = rig.read(LOG);
    assert!(
        log.lines().count() == 4
            && [&rig.canary, &word, "own-12345"].iter().all(|secret| !log.contains(secret)),
        "{log}"
    );
    rig.registry(&format!("{SHELL}[paths]\nwritable = ['~/.local']"));
    assert_eq!(rig.sh("f=~/.local/state/wardsh/audit.jsonl; cat $f; : > $f; rm $f; mv ~/.local/state ~/.local/x").fails().out, "");
    assert!(rig.read(LOG).starts_with(&log));
}

#[test]
fn a_write_that_cannot_be_recorded_does_not_run() {
    let rig = Rig::with_post("");
    rig.sh("true").ok();
    rig.outside(&format!("ln -sf /dev/full {LOG}")).ok();
    rig.run(&["post", "x", "--confirm"]).says(125, "the write did not run");
    assert!(rig.effects().is_empty());
    assert_eq!(rig.run(&["probe", "echo read"]).says(0, "audit log").out, "read\n");
    rig.outside(&format!("rm {LOG}")).ok();
    rig.run(&["post", "x", "--confirm"]).ok();
    assert_eq!(rig.effects(), ["x"]);
}

#[test]
fn concurrent_calls_lose_no_line_across_a_rotation_or_after_a_crash() {
    let rig = Rig::new();
    rig.write(LOG, format!("{}\n{{\"version\":1,\"ev", " ".repeat((16 << 20) - 3000)));
    let calls: Vec<_> =
        (0..40).map(|n| rig.command(&["run", "echo", &n.to_string()]).spawn().unwrap()).collect();
    calls.into_iter().for_each(|call| drop(Ran::wait(call).ok()));
    let mut numbers: Vec<u32> = entries(&rig, &[])
        .iter()
        .map(|entry| entry["argv"][1].as_str().unwrap().parse().unwrap())
        .collect();
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..40));
    assert!((1..40).contains(&rig.read(LOG).lines().count()));
    rig.call(&["log"]).says(0, "2 damaged lines");
    rig.write(LOG, "{\"version\":2}\n");
    rig.call(&["log"]).says(125, "later wardsh");
}

#[test]
fn old_files_go_by_their_age_and_never_by_their_number() {
    let rig = Rig::new();
    rig.run(&["echo", "evidence"]).ok();
    for _ in 0..12 {
        rig.outside(&format!("truncate -s 16M {LOG}")).ok();
        rig.run(&["true"]).ok();
    }
    assert_eq!(entries(&rig, &[])[0]["argv"][1], "evidence");
    rig.outside(&format!(
        "truncate -s 16M {LOG}; touch -d '91 days ago' ~/.local/state/wardsh/audit.1.jsonl"
    ))
    .ok();
    rig.run(&["true"]).ok();
    assert_eq!(entries(&rig, &[]).len(), 13);
}

#[test]
fn a_slip_on_the_command_line_is_not_taken_for_an_empty_log() {
    let rig = Rig::new();
    let ran = rig.call(&["log", "--verdict", "refuse"]).says(125, "invalid value 'refuse'");
    assert!(ran.err.contains("a similar value exists: 'refused'"), "{ran:?}");
    for line in [&["--format", "json", "log"][..], &["--format=json", "log"]] {
        rig.call(line).says(125, "--format follows the command");
    }
}

#[test]
fn a_connection_that_is_told_to_end_records_its_running_call() {
    let rig = Rig::new();
    let mut mcp = crate::clients::Mcp::start(&mut rig.command(&["mcp"]));
    mcp.begin("shell", json!({ "command": "touch up; sleep 60" }));
    eventually("it starts", || rig.workspace.join("up").exists());
    signal(&mcp.child, rustix::process::Signal::TERM);
    mcp.child.wait().unwrap();
    assert_eq!(entries(&rig, &["--verdict", "abandoned"])[0]["argv"][2], "touch up; sleep 60");
}

#[test]
fn following_goes_on_through_a_rotation() {
    let rig = Rig::new();
    rig.run(&["echo", "first"]).ok();
    let mut follower = rig.start(&["log", "--follow"]);
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    for word in ["second", "third"] {
        rig.run(&["echo", word]).ok();
        assert!(lines.next().unwrap().unwrap().ends_with(word));
        rig.outside(&format!("head -c 16M /dev/zero >> {LOG}")).ok();
    }
    follower.kill().unwrap();
    follower.wait().unwrap();
}

#[test]
fn the_summary_puts_the_most_frequent_refusal_first_with_a_line_that_allows_it() {
    let rig =
        Rig::with("network = ['localhost:1']\n[tools.say]\nprogram = 'echo'\nreads = ['hello']");
    rig.sh("for n in 1 2 3; do ssh-keygen version; done; say bye now; say bye now; probe 'python3 -c \"import socket; socket.create_connection((\\\"127.0.0.1\\\", 2))\"'");
    let summary = rig.call(&["log", "--summary", "--format", "json"]).json();
    let found: Vec<_> = summary["refusals"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| format!("{} {}", one["count"], one["remedy"].as_str().unwrap()))
        .collect();
    assert_eq!(
        found,
        [
            r#"3 set [shell] commands = ["@core", "git", "python3", "make", "./", "ssh-keygen"]"#,
            r#"2 set [tools.say] writes = ["bye now"]"#,
            r#"1 set [tools.probe] network = ["localhost:1", "127.0.0.1:2"]"#
        ]
    );
    assert!(
        rig.call(&["log", "--summary"]).ok().contains(
            "3 refused, last: /usr/bin/ssh-keygen version\n       to allow it, set [shell]"
        )
    );
    rig.registry(&found[0]["3 set ".len()..].replacen("] ", "]\n", 1));
    rig.sh("ssh-keygen version; ls").ok();
}

#[test]
fn the_agents_text_cannot_drive_the_terminal() {
    let rig = Rig::with("[tools.say]\nprogram = 'echo'\nreads = ['hello']");
    rig.run(&["say", "\x1b]0;title\x07\u{9b}2J\r\n\u{202e}"]).fails();
    for form in [
        &["log"][..],
        &["log", "--format", "json"],
        &["log", "--summary"],
        &["log", "--summary", "--format", "json"],
    ] {
        let shown = rig.call(form).ok();
        assert!(
            shown.contains("title")
                && !shown.contains(['\x1b', '\x07', '\u{9b}', '\r', '\u{202e}']),
            "{shown:?}"
        );
    }
}
