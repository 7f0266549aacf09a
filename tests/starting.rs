//! A sandbox is built while its plan is still being written, on a machine that changes meanwhile.

use crate::rig::*;

/// A step of the set-up that fails ends it.
fn on_host(rig: &Rig, propagation: &str, string: &str) -> Ran {
    rig.with_mounts(propagation, &format!("set -e; {string}"))
}

/// Where the supervisor is, by its system calls.
const BEFORE_FIRST_ORDER: &str = "memfd_create:when=1";
const AFTER_FIRST_ORDER: &str = "sendmsg:when=1";
const BEFORE_LAST_ORDER: &str = "memfd_create:when=2";

/// Shell code that calls wardsh with `string`, holds it at `point`, and does `meanwhile`.
fn held(point: &str, string: &str, meanwhile: &str) -> String {
    format!(
        "rm -f ../trace; strace -o ../trace -e inject={point}:signal=STOP $0 -c '{string}' &
        until grep -qs 'stopped by SIGSTOP' ../trace; do kill -0 $!; sleep 0.01; done
        {meanwhile}; pkill -CONT -P $!; wait $!"
    )
}

#[test]
fn a_shell_runs_in_the_sandbox_that_was_begun_for_it() {
    for parent in ["/tmp", "/var/tmp"] {
        let rig = Rig::under(parent);
        rig.outside("git init -q; touch .env").ok();
        for call in [["-c", "true"], ["run", "true"]] {
            let strace = ["-o", "../trace", "-e", "trace=clone", wardsh()];
            // On a busy machine the first may have waited too long.
            eventually("one sandbox serves", || {
                Ran::of(rig.program("strace").args(strace).args(call)).ok();
                rig.read("../trace").matches("CLONE_NEWUSER").count() == 1
            });
        }
    }
}

#[test]
fn what_is_mounted_in_the_workspace_during_the_survey_is_seen_and_guarded() {
    // A mount that the host does not share gets there only if the sandbox is begun anew.
    for (propagation, seconds) in [("shared", 0.2), ("private", 1.1)] {
        let rig = Rig::new();
        let mount = format!(
            "sleep {seconds}; mount -t tmpfs none sub; echo there > sub/file; echo $MAIN_TOKEN > sub/.env"
        );
        let call = held(AFTER_FIRST_ORDER, "rev < sub/.env; cat sub/file", &mount);
        let ran = on_host(&rig, propagation, &format!("mkdir sub; {call}"));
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
fn a_step_that_fails_is_named_whichever_order_it_came_in() {
    let rig = Rig::new();
    let secret = rig.write(".env", &rig.canary);
    on_host(&rig, "private", &held(BEFORE_LAST_ORDER, "touch ran", "rm .env"))
        .says(125, &format!("cannot mount {}", secret.display()));

    rig.registry("[shell]\ncommands = ['@core', 'BASE/bin/']");
    let call = held(BEFORE_FIRST_ORDER, "touch ran", "rmdir ../bin");
    on_host(&rig, "private", &format!("mkdir ../bin; {call}"))
        .says(125, &format!("cannot mount {}/bin", rig.base.display()));
    assert!(!rig.workspace.join("ran").exists());
}

#[test]
fn every_declared_program_starts_under_a_low_limit_on_open_files() {
    let programs = "base32 base64 basename cat cksum comm cut date dirname du expand fold head ln ls md5sum nl od paste seq sort tac tail tee tr uniq wc";
    let string = format!("for p in {programs}; do $p --version > /dev/null || exit; done");
    let limit = "ulimit -n 64; for n in {32..63}; do eval \"exec $n</dev/null\"; done";
    Rig::new().outside(&format!("{limit}; exec {} -c '{string}'", wardsh())).ok();
}

#[test]
fn a_link_that_appears_in_tmp_meanwhile_leads_no_step_outside() {
    let rig = Rig::under("/tmp");
    let (name, outside) = (rig.base.file_name().unwrap().display(), rig.base.join("outside"));
    // As another call could that has no mount there.
    let swap = format!(
        "cd ~/.local/state/wardsh/workspaces/*/tmp; sleep 0.2; rmdir {name}; ln -s {} {name}",
        outside.display()
    );
    let call = held(AFTER_FIRST_ORDER, "true", &swap);
    on_host(&rig, "private", &format!("mkdir ../outside; {call}")).says(125, "cannot");
    assert_eq!(std::fs::read_dir(outside).unwrap().count(), 0);
}
