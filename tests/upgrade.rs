//! What a released wardsh stored opens whole, and still counts.

use serde_json::Value;

use crate::rig::*;
use crate::servers::postgres::{Store, on_both_stores};

on_both_stores!(the_ledger_and_the_approvals_of_770946b_still_count);

/// A key covers the workspace's path, so the workspace is put where it was then.
fn in_old_place(rig: &Rig, command: &str) -> Ran {
    rig.with_mounts("private", &format!("mount --bind . /mnt && cd /mnt && {command}"))
}

fn the_ledger_and_the_approvals_of_770946b_still_count(store: &Store) {
    let rig = store.with_post("[tools.guarded]\nprogram = 'echo'\nwrites = '*'\napproval = true");
    rig.script("../post", "#!/bin/sh\necho \"$*$(cat)\" >> effects");
    match store {
        Store::Sqlite => {
            let file = rig.write("../home/.local/state/wardsh/ledger.sqlite", "");
            let database = rusqlite::Connection::open(file).unwrap();
            database.execute_batch(include_str!("stored/770946b-sqlite.sql")).unwrap();
        }
        Store::Postgres { server, .. } => {
            drop(server.sql(include_str!("stored/770946b-postgres.sql")))
        }
    }
    // Several calls find the old format at once.
    let lists = [(); 4].map(|()| rig.command(&["ledger", "list"]).spawn().unwrap());
    assert_eq!(lists.map(|call| Ran::wait(call).ok().lines().count()), [6; 4]);

    rig.outside("git init -q -b another; echo text > body").ok();
    let sh = |string: &str| in_old_place(&rig, &format!("$0 -c '{string} --confirm'"));
    for (write, status, result) in [
        ("post plain", "skipped-duplicate", "posted plain\n"),
        ("echo one | post piped", "skipped-duplicate", "posted piped\n"),
        ("(sleep 0.3; echo one) | post piped", "skipped-duplicate", "posted piped\n"),
        ("post body <(echo named)", "skipped-duplicate", "posted body\n"),
        ("post lost", "unknown-outcome", "posted lost\n"),
        ("echo two | post lost-piped", "unknown-outcome", "posted lost-piped\n"),
    ] {
        let answer = sh(write).json();
        let shown = answer.get("previousResult").unwrap_or(&answer["lastOutput"]);
        assert_eq!((&answer["status"], shown), (&status.into(), &result.into()), "{write}");
    }
    // That release did not note whether a program read its empty input.
    sh("echo more | post plain").says(126, "may be a repeat");
    assert!(rig.effects().is_empty());
    sh("post failed").ok();
    sh("echo other | post piped").ok();
    assert_eq!(rig.effects(), ["failed", "pipedother"]);

    assert_eq!(sh("guarded denied").json()["status"], "denied");
    assert_eq!(sh("guarded approved").ok(), "approved\n");
    let waiting = rig.call(&["approve", "--format", "json"]).json();
    assert_eq!(sh("guarded pending").json()["id"], waiting[0]["id"]);
    let id = waiting[0]["id"].as_str().unwrap();
    assert!(rig.call(&["approve", id, "--yes"]).ok().contains("pending"));
    assert_eq!(sh("guarded pending").ok(), "pending\n");
}

#[test]
fn the_audit_log_of_770946b_opens_whole_and_goes_on() {
    let rig = Rig::new();
    let stored = include_str!("stored/770946b-audit.jsonl");
    rig.write("../home/.local/state/wardsh/audit.jsonl", stored);
    rig.run(&["true"]).ok();
    let shown = rig.call(&["log", "--format", "json"]).ok();
    let shown: Vec<Value> =
        serde_json::Deserializer::from_str(&shown).into_iter().flatten().collect();
    assert_eq!(shown.len(), stored.lines().count() + 1);
    for (line, shown) in stored.lines().zip(&shown) {
        let old: Value = serde_json::from_str(line).unwrap();
        for (field, value) in old.as_object().unwrap() {
            assert_eq!(&shown[field], value, "{line}");
        }
    }
}
