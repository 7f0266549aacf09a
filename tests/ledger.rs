//! The ledger: the operator's commands, and what happens when it is damaged.

use crate::rig::*;
use crate::servers::postgres::{Store, on_both_stores};

on_both_stores!(the_operator_lists_shows_resolves_and_forgets, a_running_write_cannot_be_settled,);

const FILE: &str = "~/.local/state/wardsh/ledger.sqlite";

fn the_operator_lists_shows_resolves_and_forgets(store: &Store) {
    let rig = store.with_post("");
    rig.write("then", "echo partial; exit 75");
    rig.run(&["post", "\x1b[2J", "--password=Tangerine42", "--confirm"]);
    rig.write("then", "");
    let retry = || rig.run(&["post", "\x1b[2J", "--password=Tangerine42", "--confirm"]);
    let list =
        rig.call(&["ledger", "list", "--state", "unknown"]).shows("[2J").shows("--password=");
    let list = list.lacks("Tangerine42").lacks("\x1b").ok();
    let key = list.split(' ').next().unwrap();
    assert!(
        retry().err.contains(&format!("resolve {key} "))
            && rig.call(&["ledger", "show", key]).ok().contains("partial")
    );
    rig.sh(&format!("wardsh ledger forget {key}")).says(126, "operator");

    rig.call(&["ledger", "resolve", key, "done"]).ok();
    assert_eq!(retry().json()["status"], "skipped-duplicate");
    rig.call(&["ledger", "resolve", key, "failed"]).ok();
    retry().ok();
    assert_eq!(rig.call(&["ledger", "show", key, "--format", "json"]).json()["state"], "done");
    rig.call(&["ledger", "forget", key]).ok();
    rig.call(&["ledger", "show", key]).says(127, "no write");
    retry().ok();
    assert_eq!(rig.effects().len(), 3);
    rig.call(&["ledger", "forget", ""]).says(125, "more of the key");
}

fn a_running_write_cannot_be_settled(store: &Store) {
    let rig = store.with_post("");
    rig.write("then", "echo up; sleep 60");
    let mut call = rig.start(&["run", "post", "--confirm"]);
    let write = || rig.call(&["ledger", "list", "--format", "json"]).json()[0].clone();
    assert_eq!(write()["state"], "running");
    rig.call(&["ledger", "forget", write()["key"].as_str().unwrap()]).says(126, "running");
    call.kill().unwrap();
    call.wait().unwrap();
    eventually("its turn ends", || write()["state"] == "unknown");
}

#[test]
fn a_damaged_ledger_refuses_writes_is_left_as_it_is_and_spares_reads() {
    let newer = "printf '\\77' | dd of=F bs=1 seek=63 conv=notrunc";
    let pages = "head -c 16384 /dev/urandom | dd of=F bs=4096 seek=1 conv=notrunc";
    for damage in [": > F", "echo not a database > F", "truncate -s 5000 F", pages, newer] {
        let rig = Rig::with_post("");
        rig.run(&["post", "a", "--confirm"]).ok();
        let before = rig.outside(&format!("{}; cksum {FILE}", damage.replace('F', FILE))).ok();
        for write in ["a", "b"] {
            rig.run(&["post", write, "--confirm"]).says(125, "ledger");
        }
        rig.sh("probe true").ok();
        assert_eq!(
            (rig.effects().len(), rig.outside(&format!("cksum {FILE}")).ok()),
            (1, before),
            "{damage}"
        );
    }
}

#[test]
fn a_full_disk_refuses_writes_loses_no_record_and_spares_reads() {
    let rig = Rig::with_post("");
    let script = "mount -t tmpfs -o size=256k none ../small; export WARDSH_STATE=../small/state
        $0 run post a --confirm; cat /dev/zero > ../small/filler
        $0 run post b --confirm; echo $?; $0 run probe 'echo read'; $0 run post a --confirm | cut -c1-30
        rm ../small/filler; $0 run post a --confirm > /dev/null; $0 run post b --confirm";
    rig.write("../small/mount-point", "");
    let ran = rig.with_mounts("private", script).says(0, "full");
    assert_eq!(ran.out, "125\nread\n{\"status\":\"skipped-duplicate\",\n");
    assert_eq!(rig.effects(), ["a", "b"]);
}

#[test]
fn a_tools_own_patterns_hold_in_the_ledger_in_requests_and_in_messages() {
    let rig = Rig::with_post("approval = true\nredact.patterns.ticket = 'TCK-[0-9]+'");
    let write = ["run", "post", "TCK-4711", "--confirm"];
    let id = rig.call(&write).lacks("TCK-4711").json()["id"].as_str().unwrap().to_owned();
    rig.call(&["approve", &id, "--yes"]).shows("[REDACTED:ticket]").lacks("TCK-4711").ok();
    rig.call(&write).ok();
    assert!(rig.call(&["ledger", "list"]).ok().contains("[REDACTED:ticket]"));
    assert_eq!(rig.files_with("TCK-4711", "~/.local"), [""; 0]);
    rig.write("TCK-4711/id_rsa", "");
    rig.run(&["--format", "transcript", "post", "TCK-4711/id_rsa"])
        .says(126, "secret")
        .lacks("TCK-4711");
}

#[test]
fn a_ledger_of_the_first_format_opens_whole() {
    let rig = Rig::with(
        r#"[tools.note]
        program = 'sh'
        args = ['-c', 'echo "{\"added\": \"$0\"}"; exit $1']
        actions.add = { description = '', effect = 'write', args = ['{text}', '{exit}'], params = { text = {}, exit = {} } }"#,
    );
    let database =
        rusqlite::Connection::open(rig.write(&FILE.replace('~', "../home"), "")).unwrap();
    database.execute_batch(include_str!("stored/152f3e9-sqlite.sql")).unwrap();
    let rows = || {
        let query = "SELECT group_concat(concat_ws('|', key, call, key_after, command, state, started, result)) FROM writes";
        database.query_row(query, [], |row| row.get::<_, String>(0)).unwrap()
    };
    let before = rows();

    // Several calls find the old format at once.
    let calls = [(); 8].map(|()| rig.command(&["ledger", "list"]).spawn().unwrap());
    assert_eq!(calls.map(|call| Ran::wait(call).ok().lines().count()), [3; 8]);
    assert_eq!(rows(), before);
    let add = |args: &str| rig.sh(&format!("note add {args} --confirm")).json();
    assert_eq!(add("--text première --exit 0")["previousResult"]["added"], "première");
    assert_eq!(add("--text second --exit 75")["status"], "unknown-outcome");
    assert_eq!(add("--text third --exit 1")["added"], "third");
    rig.call(&["approve"]).ok();
}
