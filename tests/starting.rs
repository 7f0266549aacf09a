//! How a sandbox and a session's commands are started, on a machine that changes meanwhile.

use crate::clients::Mcp;
use crate::rig::*;

/// A step of the set-up that fails ends it.
fn on_host(rig: &Rig, propagation: &str, string: &str) -> Ran {
    rig.with_mounts(propagation, &format!("set -e; {string}"))
}

/// Where the supervisor is, by its system calls. Here it has made the spec, and has no sandbox yet.
const BEFORE_PID1: &str = "landlock_create_ruleset:when=2";
/// Here it has compiled the spec, and pid1 is waiting for the result.
const BEFORE_ORDER: &str = "memfd_create:when=1";

/// Shell code that calls wardsh with `string`, holds it at `point`, and does `meanwhile`.
fn held(point: &str, string: &str, meanwhile: &str) -> String {
    format!(
        "rm -f ../trace; strace -o ../trace -e inject={point}:signal=STOP $0 -c '{string}' &
        until grep -qs 'stopped by SIGSTOP' ../trace; do kill -0 $!; sleep 0.01; done
        {meanwhile}; pkill -CONT -P $!; wait $!"
    )
}

#[test]
fn a_call_creates_one_sandbox() {
    for parent in ["/tmp", "/var/tmp"] {
        let rig = Rig::under(parent);
        rig.outside("git init -q; touch .env").ok();
        for call in [["-c", "true"], ["run", "true"]] {
            let strace = ["-o", "../trace", "-e", "trace=clone", wardsh()];
            Ran::of(rig.program("strace").args(strace).args(call)).ok();
            assert_eq!(rig.read("../trace").matches("CLONE_NEWUSER").count(), 1);
        }
    }
}

#[test]
fn a_machine_that_denies_namespaces_is_asked_once() {
    let rig = Rig::new();
    let deny = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/without-namespaces");
    let strace = ["strace", "-o", "../trace", "-e", "trace=clone", wardsh()];
    let call = ["-c", "probe 'echo one'; probe 'echo two'"];
    assert_eq!(Ran::of(rig.program(deny).args(strace).args(call)).ok(), "one\ntwo\n");
    assert_eq!(rig.read("../trace").matches("CLONE_NEWUSER").count(), 1);
}

#[test]
fn process_1_of_the_shell_has_no_credential_in_its_memory() {
    let rig = Rig::new();
    rig.write(
        "../search.py",
        r#"import os, sys
found = False
with open(f"/proc/{sys.argv[1]}/mem", "rb", 0) as memory:
    for line in open(f"/proc/{sys.argv[1]}/maps"):
        span, permissions = line.split()[:2]
        if permissions.startswith("rw"):
            start, end = (int(address, 16) for address in span.split("-"))
            found |= os.environb[b"MAIN_TOKEN"] in os.pread(memory.fileno(), end - start, start)
print(found)"#,
    );
    // The supervisor is the control: the same search finds the credential there.
    let search = "$0 -c 'touch up; until [ -e go ]; do sleep 0.01; done' &
        trap 'touch go; wait' EXIT
        until [ -e up ]; do kill -0 $!; sleep 0.01; done
        for process in $! $(pgrep -P $!); do python3 ../search.py $process; done";
    assert_eq!(on_host(&rig, "private", search).ok(), "True\nFalse\n");
}

#[test]
fn the_name_of_process_1_gives_no_other_process_its_powers() {
    // In a PID namespace of its own, so that a broken guard could kill nothing else.
    let string = "sleep 60 & (exec -a wardsh-pid1 $0); status=$?; kill $! && exit $status";
    let unshare = ["-Urpf", "bash", "-c", string, wardsh()];
    Ran::of(Rig::new().program("unshare").args(unshare)).says(125, "not process 1");
}

#[test]
fn what_is_mounted_in_the_workspace_before_the_scan_is_seen_and_guarded() {
    for propagation in ["shared", "private"] {
        let rig = Rig::new();
        let mount = "mount -t tmpfs none sub; echo there > sub/file; echo $MAIN_TOKEN > sub/.env";
        let call = held("getdents64:when=1", "rev < sub/.env; cat sub/file", mount);
        let ran = on_host(&rig, propagation, &format!("mkdir sub; {call}"));
        assert!(ran.err.contains("sub/.env: Permission denied"), "{ran:?}");
        assert_eq!(ran.lacks(&rig.canary).ok(), "there\n");
    }
}

#[test]
fn what_the_host_mounts_later_stays_outside() {
    let rig = Rig::new();
    rig.registry("[shell]\ncommands = ['@core', 'BASE/bin/']");
    let ran = on_host(
        &rig,
        "shared",
        "mkdir -p sub ../bin/sub
        $0 -c 'touch up; until [ -e go ]; do sleep 0.01; done; find sub ../bin/sub' &
        until [ -e up ]; do kill -0 $!; sleep 0.01; done
        for at in sub ../bin/sub; do mount -t tmpfs none $at; touch $at/late; done
        touch go; wait $!",
    );
    assert_eq!(ran.ok(), "sub\n../bin/sub\n");
}

#[test]
fn a_set_up_operation_that_fails_is_named_and_nothing_runs() {
    let rig = Rig::new();
    let secret = rig.write(".env", &rig.canary);
    on_host(&rig, "private", &held(BEFORE_ORDER, "touch ran", "rm .env"))
        .says(125, &format!("cannot mount {}", secret.display()));

    rig.registry("[shell]\ncommands = ['@core', 'BASE/bin/']");
    let call = held(BEFORE_PID1, "touch ran", "rmdir ../bin");
    on_host(&rig, "private", &format!("mkdir ../bin; {call}"))
        .says(125, &format!("cannot mount {}/bin", rig.base.display()));
    assert!(!rig.workspace.join("ran").exists());
}

#[test]
fn the_program_does_not_run_unless_the_supervisor_has_finished_starting_it() {
    let rig = Rig::new();
    let call = |message: u32| {
        // The delay gives a program that does not wait the time to run.
        let fail = format!("inject=sendmsg:error=ENOMEM:delay_enter=300000:when={message}");
        let strace = ["-o", "/dev/null", "-e", &fail, wardsh()];
        Ran::of(rig.program("strace").args(strace).args(["-c", "> ran"]))
    };
    // The first message is the order, the second lets the program run, and there is no third.
    call(2).says(125, "cannot start the sandbox's processes");
    assert!(!rig.workspace.join("ran").exists());
    call(3).ok();
    assert!(rig.workspace.join("ran").exists());
}

#[test]
fn every_declared_program_starts_under_a_low_limit_on_open_files() {
    let programs = "base32 base64 basename cat cksum comm cut date dirname du expand fold head ln ls md5sum nl od paste seq sort tac tail tee tr uniq wc";
    let string = format!("for p in {programs}; do $p --version > /dev/null || exit; done");
    let limit = "ulimit -n 64; for n in {32..63}; do eval \"exec $n</dev/null\"; done";
    Rig::new().outside(&format!("{limit}; exec {} -c '{string}'", wardsh())).ok();
}

#[test]
fn a_link_that_appears_in_tmp_meanwhile_leads_no_operation_outside() {
    let rig = Rig::under("/tmp");
    let name = rig.base.file_name().unwrap().display();
    let outside = rig.base.join("outside");
    // Another call could do this, if it has no mount there.
    let swap = format!(
        "cd ~/.local/state/wardsh/workspaces/*/tmp; rm -rf {name}; ln -s {} {name}",
        outside.display()
    );
    let call = held(BEFORE_ORDER, "true", &swap);
    on_host(&rig, "private", &format!("mkdir ../outside; {call}")).ok();
    assert_eq!(std::fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn a_secret_file_is_covered_in_a_folder_whose_name_is_not_utf_8() {
    let rig = Rig::new();
    rig.outside(r"mkdir $'\xff'; echo $MAIN_TOKEN > $'\xff/.env'; echo open > $'\xff/file'").ok();
    let ran = rig.sh(r"rev < $'\xff/.env'; cat $'\xff/file'").lacks(&rig.canary);
    assert!(ran.err.contains("Permission denied"), "{ran:?}");
    assert_eq!(ran.ok(), "open\n");
}

#[test]
fn a_sessions_command_reads_as_it_does_under_bash_c() {
    let rig = Rig::new();
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    for command in [
        "exec 2>&1; set -x; echo traced",
        "exec 2>&1; echo first\nif then",
        "exec 2>&1; true\nno-such-program-anywhere",
        "echo $0 $# $LINENO \"$BASH_EXECUTION_STRING\"",
    ] {
        let bash = rig.outside(command);
        let status =
            if bash.code == 0 { String::new() } else { format!("[exit status {}]", bash.code) };
        assert_eq!(mcp.sh(command), format!("{}{status}", bash.out), "{command}");
    }
    // No bash waits for a command that has not come.
    assert_eq!(mcp.sh("pgrep -c -P $PPID"), "1\n");
}

#[test]
fn a_sessions_command_may_be_of_any_length_around_the_limit_on_an_argument() {
    let rig = Rig::new();
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    for length in (128 << 10) - 2..(128 << 10) + 2 {
        let start = format!("export LAST={length} #");
        let command = format!("{start}{}", "x".repeat(length - start.len()));
        assert_eq!(mcp.sh(&command), "[exit status 0]");
        assert_eq!(mcp.sh("echo $LAST"), format!("{length}\n"));
    }
}
