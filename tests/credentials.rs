//! Where a credential comes from, and how it reaches its tool.

use rustix::process::Signal;

use crate::rig::*;

fn using(source: &str, inject: &str) -> Rig {
    Rig::with(&format!(
        "[credentials.c]\n{source}\n[tools.t]\nprogram = 'sh'\nargs = ['-c']\nruns = ['@core']\nreads = '*'\ncredential = 'c'\ninject = {inject}"
    ))
}

fn received(rig: &Rig) -> String {
    reversed(rig.run(&["t", "printf %s \"$V\" | perl -0777 -pe '$_ = reverse'"]).ok().as_str())
}

const AS_VARIABLE: &str = "{ env = 'V' }";

#[test]
fn a_file_gives_the_same_value_however_it_was_saved() {
    let rig = using("file = '~/token'", AS_VARIABLE);
    for form in ["X", "X\n", "X\r\n", "\u{feff}X\r\n\r\n"] {
        rig.write("../home/token", form.replace('X', &rig.canary));
        assert_eq!(received(&rig), rig.canary);
    }
}

#[test]
fn one_key_of_a_dotenv_file() {
    let rig = using("file = 'settings'\nkey = 'API'", AS_VARIABLE);
    rig.write(
        "settings",
        format!("\u{feff}OTHER=1\r\nexport API=\"{}$HOME\" # note\r\n", rig.canary),
    );
    assert_eq!(received(&rig), format!("{}$HOME", rig.canary));
    rig.run(&["cat", "settings"]).says(126, "secret path");
    rig.sh("rev settings").fails_with_eacces().lacks(&rig.canary);
}

#[test]
fn a_command_runs_outside_the_workspace_when_needed_and_may_be_cached() {
    for (cache, runs) in [("", 3), ("cache = '1m'", 1), ("cache = '1ms'", 3)] {
        let rig = using(&format!("command = ['BASE/vault']\n{cache}"), AS_VARIABLE);
        rig.script("../vault", "#!/bin/sh\npwd >> ~/runs; sleep 60 & echo $MAIN_TOKEN");
        rig.sh("true").ok();
        assert!(!rig.home.join("runs").exists());
        rig.sh("t :; t :; t :").ok();
        assert_eq!(rig.read("../home/runs"), "/\n".repeat(runs));
        assert_eq!(received(&rig), rig.canary);
    }
}

#[test]
fn a_command_is_never_one_that_the_agent_can_write() {
    for command in [
        "['./vault']",
        "['sh', 'BASE/work/vault']",
        "['vault']",
        "['sh', '-c', 'exec BASE/work/vault']",
        "['env', '-C', 'BASE/work', './vault']",
    ] {
        let rig = using(&format!("command = {command}"), AS_VARIABLE);
        rig.script("vault", "#!/bin/sh\ntouch ~/ran; echo value");
        Ran::of(
            rig.command(&["run", "t", ":"])
                .env("PATH", format!("{}:/usr/bin", rig.workspace.display())),
        )
        .says(125, "workspace");
        assert!(!rig.home.join("ran").exists());
    }
}

#[test]
fn a_command_that_hangs_ends_with_its_limit_or_its_supervisor() {
    let mark = random();
    let rig = using(
        &format!("command = ['sh', '-c', 'perl -e \"sleep 100\" {mark}; :']\ntimeout = '300ms'"),
        AS_VARIABLE,
    );
    rig.run(&["t", ":"]).says(125, "no answer within 300ms");
    eventually("it ends", || processes_with(&mark).is_empty());

    let rig =
        using(&format!("command = ['sh', '-c', 'perl -e \"sleep 100\" {mark}; :']"), AS_VARIABLE);
    let mut call = rig.command(&["run", "t", ":"]).spawn().unwrap();
    eventually("it starts", || processes_with(&mark).len() == 2);
    signal(&call, Signal::KILL);
    call.wait().unwrap();
    eventually("it ends", || processes_with(&mark).is_empty());
}

#[test]
fn fields_become_several_variables() {
    let inject = "{ fields = { ID = 'A', V = 'MAIN_TOKEN' } }";
    let from_env = using("env = ['A', 'MAIN_TOKEN']", inject);
    let ran = Ran::of(from_env.command(&["run", "t", "echo $ID $V | rev"]).env("A", "identifier"));
    assert_eq!(reversed(ran.ok().trim()), format!("identifier {}", from_env.canary));
    for form in [
        "{\"A\": \"identifier\", \"MAIN_TOKEN\": \"X\"}",
        "[default]\nA = identifier\nMAIN_TOKEN = X\n",
    ] {
        let rig = using("file = '~/pair'", inject);
        rig.write("../home/pair", form.replace('X', &rig.canary));
        assert_eq!(received(&rig), rig.canary);
        rig.run(&["t", "echo $V"]).shows("[REDACTED:").lacks(&rig.canary).ok();
    }
}

#[test]
fn an_injected_file_is_in_memory_and_in_that_sandbox_alone() {
    let rig = using("env = 'MAIN_TOKEN'", "{ file = 'V' }");
    assert_eq!(
        rig.run(&["t", "stat -fc %T $V; rev $V"]).ok().trim(),
        format!("tmpfs\n{}", reversed(&rig.canary))
    );
    assert_eq!(rig.run(&["t", "cat $V"]).ok(), "[REDACTED:c]");
    let while_it_runs =
        "coproc { t 'echo $V; sleep 60'; }; read -u ${COPROC[0]} file; rev ${file:?}";
    rig.sh(while_it_runs).fails().shows("rev: cannot open").lacks(&rig.canary);
}

#[test]
fn a_bad_one_fails_only_its_call_and_is_not_shown() {
    let secret = random();
    let utf16: Vec<u8> =
        format!("\u{feff}{secret}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases = [
        ("env = 'UNSET'", vec![], "UNSET is not set"),
        ("file = '~/absent'", vec![], "No such file"),
        ("file = '~/bad'", b" \n".to_vec(), "empty"),
        ("file = '~/bad'", format!("{secret}\0").into(), "NUL"),
        ("file = '~/bad'", utf16, "UTF-16"),
        ("file = '~/bad'", secret.repeat(40_000).into(), "1 MiB"),
        ("file = '~/bad'\nkey = 'K'", format!("K=\"{secret}").into(), "key K"),
        ("file = '~/bad'\nkey = 'K'", format!("{{\"K\": {secret}").into(), "not valid JSON"),
        (
            "command = ['sh', '-c', 'cat ~/bad; cat ~/bad >&2; exit 3']",
            secret.clone().into(),
            "exit status: 3",
        ),
        ("command = ['yes']", vec![], "1 MiB"),
        ("command = ['no-such-vault']", vec![], "no-such-vault"),
    ];
    for (source, content, cause) in cases {
        let rig = using(source, AS_VARIABLE);
        rig.write("../home/bad", content);
        let ran = rig.sh("probe 'echo before'; t 'echo ran'").says(125, cause).lacks(&secret);
        assert_eq!(ran.out, "before\n");
    }
}
