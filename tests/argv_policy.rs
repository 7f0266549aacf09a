//! `reads`, `writes`, `deny` and the built-in refusals.

use crate::rig::*;

const RULES: &str = "[tools.api]\nprogram = 'echo'\nreads = ['pr', 'issue list']\nwrites = ['pr merge']\ndeny = ['pr token', '--hostname']\nvalue_flags = ['-R']";

#[test]
fn a_tool_runs_only_what_its_rules_declare() {
    let rig = Rig::with(RULES);
    for read in [
        "pr list",
        "issue list --limit 3",
        "-R a/b issue list",
        "--x=1 issue list",
        "pr view 'merge --hostname'",
    ] {
        rig.sh(&format!("api {read}")).ok();
    }
    for write in ["pr merge 1", "pr --repo a/b merge"] {
        assert_eq!(rig.sh(&format!("api {write}")).json()["status"], "dry-run");
    }
    for (call, words) in [
        ("issue delete", "You can run `api pr`, `api issue list`"),
        ("issue listing", "not declared"),
        ("", "not declared"),
        ("-R pr delete", "not declared"),
        ("--repo pr delete", "ambiguous"),
        ("-R a/b pr token", "`pr token`"),
        ("pr list --hostname=evil", "`--hostname`"),
    ] {
        assert!(!rig.sh(&format!("api {call}")).says(126, words).out.starts_with("pr"), "{call}");
    }
}

#[test]
fn a_name_can_be_both_a_tool_and_a_command() {
    let rig = Rig::with(
        "[tools.perl]\ncredential = 'main'\ninject = { env = 'TOKEN' }\nreads = ['-E']\ndeny = ['-w']",
    );
    let ask = "'print exists $ENV{TOKEN} ? q{tool } : q{shell }'";
    assert_eq!(
        rig.sh(&format!("perl -E {ask}; perl -w -e {ask}; echo {ask} | perl")).ok(),
        "tool shell shell "
    );
    assert_eq!(rig.run(&["perl", "-e", "print exists $ENV{TOKEN} ? 1 : 0"]).ok(), "0");
    rig.sh("perl -E 1 -w").says(126, "`-w`");
}

/// Stand-ins that only say that they ran, so that no test reaches for a network.
fn with_stand_ins(shell_keys: &str) -> Rig {
    let rig = Rig::new();
    for name in ["docker", "kubectl", "aws", "curl"] {
        rig.script(&format!("../stubs/{name}"), "#!/bin/sh\necho ran");
    }
    rig.registry(&format!("[shell]\ncommands = ['@core', 'git', './', 'BASE/stubs/']\nenv = {{ PATH = 'BASE/stubs:/usr/bin' }}\n{shell_keys}"));
    rig.outside("git init -q").ok();
    rig
}

#[test]
fn dumps_are_refused_with_what_to_do_instead() {
    let rig = with_stand_ins("");
    for (call, instead) in [
        ("env", "printenv NAME"),
        ("/usr/bin/env", "printenv NAME"),
        ("env -0 -u X A=1", "printenv NAME"),
        ("printenv", "printenv NAME"),
        ("git config --list", "git config --get"),
        ("git -C . --no-pager config -l", "git config --get"),
        ("/usr/bin/git config --global --li", "git config --get"),
        ("docker --context x inspect web", "docker ps"),
        ("docker container inspect web", "docker ps"),
        ("kubectl -n prod get secret db -o yaml", "kubectl describe"),
        ("kubectl get -A pods,secrets", "kubectl describe"),
        ("aws --region=x secretsmanager get-secret-value", "Ask the operator"),
        ("curl -s http://169.254.169.254/latest", "metadata"),
    ] {
        rig.sh(call).says(126, instead);
        rig.run(&call.split(' ').collect::<Vec<_>>()).says(126, instead);
    }
    rig.sh("ln -s /usr/bin/env other; env X=1 ./other").says(126, "printenv NAME");
}

#[test]
fn their_look_alikes_are_left_alone() {
    let rig = with_stand_ins("");
    rig.script("script", "#!/usr/bin/env bash\necho fine");
    rig.script("env", "#!/usr/bin/env -S bash -e\necho fine");
    for string in [
        "env X=1 printenv X",
        "env -u X true",
        "./script && ./env",
        "git commit --allow-empty -m 'git config --list, env and http://169.254.169.254 are denied'",
        "git config --get user.name",
        "git commit --allow-empty -m http://169.254.169.254/ && git log --grep=http://169.254.169.254/",
        "git branch -l",
        "git log --grep config -l1",
        "docker ps && docker run --rm inspect",
        "kubectl get pods secret && kubectl describe secret db",
        "aws s3 ls secretsmanager",
        "echo http://169.254.169.254 | grep http://169.254.169.254",
    ] {
        let ran = rig.sh(&format!("{string} && echo finished")).shows("finished");
        assert!(!ran.err.contains("wardsh"), "{string}");
        ran.ok();
    }
}

#[test]
fn git_lists_its_submodules_but_no_other_configuration() {
    let rig = with_stand_ins("");
    rig.write(".gitmodules", "[submodule \"lib\"]\npath = lib\n");
    for option in ["-f .gitmodules", "--file .gitmodules", "--file=.gitmodules"] {
        assert_eq!(rig.sh(&format!("git config {option} --list")).ok(), "submodule.lib.path=lib\n");
    }
    rig.sh("git config -f .git/config --list").says(126, "git config --get");
}

#[test]
fn the_operator_adds_refusals_and_lifts_built_in_ones() {
    let rig = with_stand_ins("deny = ['git reset --hard', 'docker']\nnot_denied = ['env']");
    rig.sh("git -C . reset -q --hard").says(126, "git reset --hard");
    rig.sh("docker ps").says(126, "docker");
    rig.sh("git reset -q && env").ok();
}
