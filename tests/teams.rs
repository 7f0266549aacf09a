//! What a team needs: one registry for all, and a log that says who did what.

use std::os::unix::net::UnixDatagram;

use serde_json::Value;

use crate::clients::Mcp;
use crate::rig::*;
use crate::servers::postgres::{Store, on_both_stores};

on_both_stores!(what_a_person_decides_is_logged_and_a_record_says_who_wrote);

const STATE: &str = "../home/.local/state/wardsh";

fn entries(rig: &Rig, filter: &[&str]) -> Vec<Value> {
    let log = rig.call(&[&["log", "--format", "json"], filter].concat()).ok();
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Runs `string` in bash, where `$0` is wardsh and the system's registry is `system`.
fn with_system_registry(rig: &Rig, system: &str, string: &str) -> Ran {
    rig.write("../etc/wardsh/tools.toml", format!("version = 1\n{system}"));
    let etc = rig.base.join("etc");
    let mount = format!("mount -t overlay -o lowerdir={}:/etc none /etc", etc.display());
    rig.with_mounts("private", &format!("{mount} && {string}"))
}

#[test]
fn an_enforced_registry_is_the_only_one() {
    let rig = Rig::new();
    let own = "~/.config/wardsh/tools.toml";
    for start in ["$0".into(), format!("$0 --registry {own}"), format!("WARDSH_REGISTRY={own} $0")]
    {
        let string = format!("{start} -c 'probe \"echo mine\" || echo theirs'");
        with_system_registry(&rig, "", &string).shows("mine\n");
        assert_eq!(with_system_registry(&rig, "enforce = true", &string).out, "theirs\n");
    }
    with_system_registry(&rig, "enforce = true", "$0 doctor").shows("enforce");
    with_system_registry(&rig, "enforce = tru", "$0 run true").says(125, "/etc/wardsh/tools.toml");
}

#[test]
fn each_line_says_who_where_and_in_which_session() {
    let rig = Rig::new();
    rig.sh("probe true").ok();
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    mcp.sh("true");
    mcp.sh("/usr/bin/env");
    mcp.close();
    let all = entries(&rig, &[]);
    let (user, machine) = (rig.outside("id -un").ok(), rig.outside("uname -n").ok());
    assert!(
        all.iter().all(|entry| entry["user"] == user.trim() && entry["machine"] == machine.trim())
    );
    let of_mcp = entries(&rig, &["--session", all.last().unwrap()["session"].as_str().unwrap()]);
    let [first, refusal, second] = &of_mcp[..] else { panic!("{of_mcp:?}") };
    assert!(refusal["call"] == second["call"] && refusal["call"] != first["call"], "{of_mcp:?}");
}

fn what_a_person_decides_is_logged_and_a_record_says_who_wrote(store: &Store) {
    let rig = store.with_post("approval = true\n");
    let request = |string| rig.sh(string).json()["id"].as_str().unwrap().to_owned();
    rig.call(&["approve", &request("post a --confirm"), "--yes"]).ok();
    rig.call(&["approve", &request("post b --confirm"), "--deny"]).ok();
    rig.sh("post a --confirm").ok();
    let record = rig.call(&["ledger", "list", "--format", "json"]).json()[0].take();
    let launch = entries(&rig, &["--event", "launch"]).remove(0);
    for key in ["user", "machine", "session"] {
        assert!(record[key].is_string() && record[key] == launch[key], "{record} {launch}");
    }
    rig.call(&["ledger", "forget", record["key"].as_str().unwrap()]).ok();
    let decisions =
        [entries(&rig, &["--event", "approval"]), entries(&rig, &["--event", "ledger"])].concat();
    assert_eq!(
        Vec::from_iter(decisions.iter().map(|entry| &entry["verdict"])),
        ["approved", "denied", "forgotten"]
    );
    assert!(decisions.iter().all(|entry| entry["user"] == launch["user"]));
}

#[test]
fn a_persons_line_is_redacted_by_the_rules_of_its_own_time() {
    let rig = Rig::with_post("");
    rig.sh("post acme-17 --confirm").ok();
    let registry = "../home/.config/wardsh/tools.toml";
    rig.write(registry, rig.read(registry) + "\n[redact]\npatterns.acme = 'acme-[0-9]+'\n");
    let record = rig.call(&["ledger", "list", "--format", "json"]).json()[0].take();
    rig.call(&["ledger", "forget", record["key"].as_str().unwrap()]).ok();
    rig.call(&["log", "--event", "ledger"]).shows("post [REDACTED:acme]").ok();
}

#[test]
fn a_scripts_start_and_end_are_logged() {
    let rig = Rig::new();
    rig.feed(&[], b"exit 3\n").fails();
    let [start, end] = &entries(&rig, &[])[..] else { panic!("wanted two lines") };
    assert!(start["event"] == "start" && end["exitStatus"] == 3 && start["call"] == end["call"]);
}

#[test]
fn lines_go_to_syslog_too_and_are_redacted_there() {
    let rig = Rig::with("[audit]\nsyslog = 'BASE/log'");
    let socket = UnixDatagram::bind(rig.base.join("log")).unwrap();
    socket.set_nonblocking(true).unwrap();
    rig.run(&["probe", &format!("true {}", rig.canary)]).ok();
    let mut buffer = [0; 4096];
    let length = socket.recv(&mut buffer).unwrap();
    let message = String::from_utf8_lossy(&buffer[..length]);
    let line: Value = serde_json::from_str(&message[message.find('{').unwrap()..]).unwrap();
    assert!(message.starts_with('<') && !message.contains(&rig.canary), "{message}");
    assert_eq!(line, entries(&rig, &[])[0]);
}

#[test]
fn lines_are_kept_as_long_as_the_registry_says() {
    let rig = Rig::with("[audit]\nkeep = '10d'");
    let later = |offset, word| rig.with_clock(offset, &["run", "echo", word]).ok();
    later("+0d", "first");
    later("+2d", "second");
    assert_eq!(entries(&rig, &[]).len(), 2);
    rig.outside(&format!("touch -d '20 days' {STATE}/audit.jsonl")).ok();
    later("+21d", "third");
    assert_eq!(
        Vec::from_iter(entries(&rig, &[]).iter().map(|entry| &entry["argv"][1])),
        ["second", "third"]
    );
}
