//! A write that is approved by its words reads only copies of the files that the person saw.

use crate::rig::*;

/// `send` adds what its shell code prints to the file `sent`.
fn with_send(keys: &str) -> Rig {
    let rig = Rig::with(&format!(
        "[tools.send]\nprogram = 'BASE/send'\nruns = ['@core']\nworkspace = 'write'\nwrites = '*'\n\
         approval = true\n{keys}"
    ));
    let sent = rig.write("sent", "");
    rig.script(
        "../send",
        &format!("#!/bin/sh\nfor code; do :; done; eval \"$code\" >> {}", sent.display()),
    );
    rig
}

/// Returns what the person was shown.
#[track_caller]
fn approve(rig: &Rig, string: &str) -> String {
    let id = rig.sh(string).says(126, "wardsh approve").json()["id"].as_str().unwrap().to_owned();
    rig.call(&["approve", &id, "--yes"]).ok()
}

#[test]
fn a_file_that_changes_while_the_program_runs_is_sent_as_it_was_shown() {
    for (names, file, change) in [
        ("f", "f", "echo other > f"),
        ("f", "f", "echo other > g; mv g f"),
        ("f", "f", "ln -sf /etc/passwd f"),
        ("/tmp/f", "/tmp/f", "echo other > /tmp/f"),
        ("./site", "site/*/*", "echo other | tee site/a/b > site/a/new"),
        ("./site", "site/a/b", "mv site old; mkdir -p site/a; echo other > site/a/b"),
    ] {
        let rig = with_send("");
        rig.sh("mkdir -p site/a; echo seen | tee f /tmp/f site/a/b").ok();
        let call = format!(
            "send {names} 'touch up; until [ -e go ]; do sleep 0.02; done; cat {file}' --confirm"
        );
        assert!(approve(&rig, &call).contains("  | seen\n"));
        rig.sh(&format!(
            "{call} & until [ -e up ]; do sleep 0.02; done; {change}; touch go; wait $!"
        ))
        .ok();
        assert_eq!(rig.read("sent"), "seen\n", "{change}");
        assert_eq!(rig.outside("find ~/.local -path '*/frozen/*'").ok(), "");
    }
}

#[test]
fn a_file_that_was_not_shown_cannot_be_read_and_a_line_says_so() {
    let rig = with_send("");
    rig.write(".env", format!("API_KEY={}\nNOTE=unseen\n", random()));
    rig.sh("echo unseen | tee f /tmp/f; ln -s /etc/passwd link").ok();
    for code in ["cat f", "cat /tmp/f", "cat <>f", "mv f g; cat g", "ln g h; cat h"] {
        let call = format!("send '{code}; true' --confirm");
        assert!(!approve(&rig, &call).contains("unseen"));
        rig.sh(&call).says(0, "only the files that the person is shown");
    }
    for call in ["send 'cat link' --confirm", "send 'cat .env' --confirm"] {
        approve(&rig, call);
        rig.sh(call).fails_with_eacces();
    }
    assert_eq!(rig.read("sent"), "");

    // The control: the same program reads them where no approval is needed.
    let registry = "../home/.config/wardsh/tools.toml";
    rig.write(registry, rig.read(registry).replace("approval = true", ""));
    rig.sh("send 'cat g /tmp/f' --confirm").ok();
    assert_eq!(rig.read("sent"), "unseen\nunseen\n");
}

#[test]
fn a_named_folder_is_copied_without_its_secrets() {
    let rig = with_send("");
    let secret = random();
    rig.write("site/.env", format!("API_KEY={secret}\n"));
    rig.write("site/page", "seen\n");
    let call = "send ./site 'ls -A site' --confirm";
    assert!(!approve(&rig, call).contains(".env"));
    rig.sh(call).ok();
    assert_eq!(rig.read("sent"), "page\n");
}

#[test]
fn what_the_registry_names_is_shown_and_counts() {
    let rig = with_send("args = ['settings']");
    rig.write("settings", "seen\n");
    let call = "send 'cat settings' --confirm";
    assert!(approve(&rig, call).contains("  | seen\n"));
    rig.write("settings", "other\n");
    rig.sh(call).says(126, "wardsh approve");
    rig.write("settings", "seen\n");
    rig.sh(call).ok();
    assert_eq!(rig.read("sent"), "seen\n");
}

#[test]
fn a_folder_that_appears_after_the_approval_asks_anew() {
    let rig = with_send("");
    let call = "send ./site 'cat site/*' --confirm";
    approve(&rig, call);
    rig.write("site/page", "unseen");
    rig.sh(call).says(126, "wardsh approve");
}
