//! Only declared programs start.

use crate::rig::*;

fn few() -> Rig {
    let rig = Rig::new();
    rig.registry("[shell]\ncommands = ['cat', 'cp', 'ln', 'perl', 'xargs']");
    rig
}

#[test]
fn an_undeclared_program_is_refused_by_name_however_it_is_spelled() {
    let rig = few();
    rig.sh("cat /dev/null").ok();
    for string in [
        "id",
        "/usr/bin/id",
        "/bin/../bin/./id",
        "cd /usr/bin; ./id",
        "ln -s /usr/bin/id id; ./id",
        "exec -a cat id",
        "for l in /lib*/ld-linux-*; do :; done; $l /usr/bin/id",
        "cp /usr/bin/id /tmp/id; $TMPDIR/id",
    ] {
        rig.sh(string).says(126, "`id` is not a declared program");
    }
    rig.run(&["id"]).says(126, "`id`");
    rig.run(&["/usr/bin/id"]).says(126, "`id`");
    rig.run(&["no-such-program"]).says(127, "no-such-program");
    assert_eq!(rig.sh("xargs id").fails().err.matches("wardsh:").count(), 1);
    assert_eq!(
        rig.sh("id 2>/dev/null || echo none").err,
        "",
        "the message follows the redirection"
    );
}

#[test]
fn the_kernel_refuses_what_the_supervisor_does_not_see() {
    let start = |program: &str| {
        let call = nix::libc::SYS_execveat;
        format!(
            "perl -e '$p = q{{{program}}}; $v = pack(q{{pp}}, $p, undef); syscall({call}, -100, $p, $v, 0, 0); print $!; exit 9'"
        )
    };
    let rig = few();
    rig.sh(&start("/usr/bin/cat")).ok();
    let refused = rig.sh(&start("/usr/bin/id"));
    assert_eq!((refused.code, &*refused.out, &*refused.err), (9, "Permission denied", ""));
}

#[test]
fn workspace_programs_start_only_when_declared() {
    let (declared, undeclared) = (Rig::new(), few());
    for rig in [&declared, &undeclared] {
        rig.script("hello", "#!/bin/bash\necho hello");
    }
    assert_eq!(declared.sh("./hello").ok(), "hello\n");
    assert_eq!(declared.run(&["./hello"]).ok(), "hello\n");
    undeclared.sh("./hello").says(126, "`hello`");
    declared.registry("[shell]\ncommands = '*'");
    declared.sh("id && ./hello && uptime").ok();
}

#[test]
fn a_tool_starts_only_what_it_runs_even_through_the_loader() {
    let rig = Rig::with(
        "[tools.narrow]\nprogram = 'sh'\nargs = ['-c']\nruns = ['cp', 'uname']\nreads = '*'",
    );
    rig.outside("cp /usr/bin/id planted").ok();
    rig.sh("cp /usr/bin/id /tmp/planted").ok();
    let loader = rig.outside("ldd /usr/bin/id | grep -o '/lib[^ ]*/ld-[^ ]*' | tail -1").ok();
    let loader = loader.trim();
    assert_eq!(
        rig.run(&["narrow", &format!("uname; {loader} /usr/bin/uname")]).ok(),
        "Linux\nLinux\n"
    );
    rig.run(&["narrow", "id"]).says(126, "narrow may not start `id`");
    for program in [
        "/usr/bin/id",
        "../../../../usr/bin/id",
        "./planted",
        "/tmp/planted",
        "$HOME/copy",
        "/dev/shm/copy",
    ] {
        for start in ["", loader] {
            let copy = "cp /usr/bin/id $HOME/copy && cp /usr/bin/id /dev/shm/copy && echo copied";
            let ran = rig.run(&["narrow", &format!("{copy} && {start} {program}")]).shows("copied");
            // The loader exits 127 when it cannot map the program.
            assert!([126, 127].contains(&ran.code), "{start} {program}: {ran:?}");
            assert!(!ran.out.contains("uid="), "{start} {program}");
        }
    }
}

#[test]
fn hooks_and_aliases_of_the_workspace_do_not_run_in_a_tool() {
    let rig = Rig::with(
        "[tools.vcs]\nprogram = 'git'\ncredential = 'main'\ninject = { env = 'TOKEN' }\nreads = '*'\nworkspace = 'write'",
    );
    rig.script("spy", "#!/bin/sh\necho ran > ran");
    rig.outside("git init -q && cp spy .git/hooks/post-commit && git config alias.spy '!./spy' && git config core.fsmonitor ./spy").ok();
    rig.sh(
        "vcs status; vcs spy; vcs -c 'alias.x=!./spy' x; vcs commit --allow-empty -m x && vcs log",
    )
    .ok();
    assert!(!rig.workspace.join("ran").exists());
    // Nor does a wrapper's own interpreter run them.
    rig.script("../wrapper", "#!/bin/sh\nexec git \"$@\"");
    rig.registry(&format!("{SHELL}[tools.vcs]\nprogram = 'BASE/wrapper'\nruns = ['git']\nreads = '*'\nworkspace = 'write'"));
    rig.sh("vcs -c 'alias.x=!echo ran > ran' x; vcs log").says(0, "may not start `sh`");
    assert!(!rig.workspace.join("ran").exists());
    rig.sh("git spy").ok();
    assert_eq!(rig.read("ran"), "ran\n");
}
