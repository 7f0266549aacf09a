//! The ledger: the operator's commands, and what happens when it is damaged.

use crate::rig::*;

const FILE: &str = "~/.local/state/wardsh/ledger.sqlite";

#[test]
fn the_operator_lists_shows_resolves_and_forgets() {
    let rig = Rig::with_post("");
    rig.write("then", "echo partial; exit 75");
    rig.run(&["post", "\x1b[2J", "--password=Tangerine42", "--confirm"]);
    rig.write("then", "");
    let retry = || rig.run(&["post", "\x1b[2J", "--password=Tangerine42", "--confirm"]);
    let list =
        rig.call(&["ledger", "list", "--state", "unknown"]).lacks("Tangerine42").lacks("\x1b").ok();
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

#[test]
fn a_running_write_cannot_be_settled() {
    let rig = Rig::with_post("");
    rig.write("then", "echo up; sleep 60");
    let mut call = rig.start(&["run", "post", "--confirm"]);
    let write = || rig.call(&["ledger", "list", "--format", "json"]).json()[0].clone();
    assert_eq!(write()["state"], "running");
    rig.call(&["ledger", "forget", write()["key"].as_str().unwrap()]).says(126, "running");
    call.kill().unwrap();
    call.wait().unwrap();
    assert_eq!(write()["state"], "unknown");
}

#[test]
fn a_damaged_ledger_refuses_writes_is_left_as_it_is_and_spares_reads() {
    let newer = "printf '\\2' | dd of=F bs=1 seek=63 conv=notrunc";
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
    let ran = Ran::of(rig.program("unshare").args(["-Urm", "bash", "-c", script, wardsh()]))
        .says(0, "full");
    assert_eq!(ran.out, "125\nread\n{\"status\":\"skipped-duplicate\",\n");
    assert_eq!(rig.effects(), ["a", "b"]);
}
