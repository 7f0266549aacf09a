//! `wardsh explain` gives the verdict that a call would get, and does nothing.

use serde_json::json;

use crate::rig::*;

const SAY: &str = "[credentials.asked]
command = ['touch', 'BASE/asked']
[tools.say]
program = 'echo'
credential = 'asked'
inject = { env = 'SAY_TOKEN' }
env = { MODE = 'hidden-value' }
network = ['localhost:9']
reads = [
  'hello',
  'list',
]
writes = ['send']
deny = ['--loud']
[tools.git]
preset = 'git'
credential = 'asked'
network = ['localhost:9']";

#[test]
fn it_names_the_rule_and_its_line() {
    let rig = Rig::new();
    rig.registry(SAY);
    for (argv, code, verdict, at) in [
        ("say list", 0, "read", ":12"),
        ("say send --confirm", 0, "write", ":14"),
        ("say hello --loud", 126, "refused", ":15"),
        ("git push", 0, "write", ":17, in the preset"),
        ("ls", 0, "shell", "says nothing"),
    ] {
        let ran = rig.call(
            &[&["explain", "--format", "json", "--"][..], &argv.split(' ').collect::<Vec<_>>()]
                .concat(),
        );
        let report = ran.json();
        assert!(
            ran.code == code
                && report["verdict"] == verdict
                && report["at"].as_str().unwrap().ends_with(at),
            "{argv}: {ran:?}"
        );
    }
    assert!(
        rig.call(&["explain", "say", "bye"])
            .out
            .contains("remedy      set [tools.say] writes = [\"send\", \"bye\"]")
    );
    assert!(!rig.base.join("asked").exists());
    assert_eq!(rig.call(&["log"]).ok(), "");
}

#[test]
fn the_plan_has_names_paths_and_hosts_but_no_value() {
    let rig = Rig::new();
    rig.registry(SAY);
    let secret = rig.write("id_rsa", "");
    let ran = rig.call(&["explain", "--format", "json", "--", "say", "hello"]);
    let plan = ran.json();
    assert_eq!(
        [&plan["credential"], &plan["injected"], &plan["hosts"]],
        [&json!("asked"), &json!(["SAY_TOKEN"]), &json!(["localhost:9"])]
    );
    let has = |list: &str, item| plan[list].as_array().unwrap().contains(&item);
    assert!(
        has("variables", json!("MODE"))
            && has("hidden", json!(secret))
            && has("readable", json!(rig.workspace))
    );
    assert!(!has("writable", json!(rig.workspace)) && !ran.out.contains("hidden-value"));
    assert!(rig.call(&["explain", "--", "-c", "touch made"]).ok().contains("judged as it starts"));
    assert!(!rig.workspace.join("made").exists());
}

#[test]
fn it_makes_no_file_or_folder_anywhere() {
    let rig = Rig::new();
    rig.registry(&format!(
        "{SHELL}{SAY}\n[paths]\nwritable = ['unmade', '~/.cache/tool', 'BASE/elsewhere/out']"
    ));
    rig.outside("git init -q; rm -r .git/hooks; git config include.path ../conf/missing").ok();
    let temporary = rig.write("../tmp/kept", "").with_file_name("");
    let call = |args: &[&str]| Ran::of(rig.command(args).env("TMPDIR", &temporary));
    // A folder's time also gives away a file that was made and removed again.
    let listing = || rig.outside("find .. -printf '%p %y %s %T@\\n' | sort").ok();
    let before = listing();
    for (argv, verdict) in [
        (&["ls"][..], "shell"),
        (&["-c", "touch made"], "shell"),
        (&["say", "hello"], "read"),
        (&["say", "send", "--confirm"], "write"),
        (&["git", "push", "--confirm"], "write"),
        (&["say", "bye"], "refused"),
    ] {
        let report = call(&[&["explain", "--format", "json", "--"], argv].concat()).json();
        assert_eq!(report["verdict"], verdict, "{argv:?}");
        assert_eq!(listing(), before, "{argv:?}");
    }
    call(&["run", "ls"]).ok();
    assert_ne!(listing(), before, "the control");
}
