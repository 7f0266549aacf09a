//! A tool behaves in the shell as any program does.

use rustix::process::Signal;

use crate::rig::*;

#[test]
fn it_works_wherever_a_program_does() {
    let rig = Rig::new();
    rig.script("../bin/probe", "#!/bin/sh\nexec sh -c \"$@\"");
    rig.write("Makefile", "all:\n\t@probe 'echo made'\n");
    for string in [
        "echo abc | probe 'tr a-z A-Z' | rev",
        "x=$(probe 'echo hi'); echo \"[$x]\"",
        "for i in 1 2 3; do probe \"echo $i\"; done",
        "printf 'a\\nb\\n' | xargs -n1 probe 'echo got $0'",
        "make",
        "python3 -c 'import subprocess as s; print(s.run([\"probe\", \"cat; exit 3\"], input=b\"in\", capture_output=True))'",
        "python3 -c 'import subprocess as s; print(s.run([\"probe\", \"kill $$\"]).returncode)'",
        "probe 'exit 7'; echo $?",
        "probe cat < /dev/zero | head -c5 | wc -c; head -c 5000000 /dev/zero | probe cat | wc -c",
        "probe 'echo x' > /dev/full || echo failed",
        "trap '' HUP; mkfifo h$$; probe 'echo up; sleep 0.3; echo survived' > h$$ & { read _; kill -HUP $!; cat; } < h$$; rm h$$",
        "probe 'echo 1; echo 2 >&2; echo 3' 2>&1",
        "probe 'echo out; echo err >&2' 2>/dev/null",
        "probe yes | head -1; echo ${PIPESTATUS[@]}",
        "seq 3 | while read n; do probe \"echo $n\"; done",
        "seq 3 > f; while read n; do probe \"echo $n\"; done < f",
        "seq 4 | { probe 'read a; echo first $a'; cat; }",
        "seq 4 > f; { probe 'read a; echo first $a'; cat; } < f",
        "probe cat <<< here; probe cat <&- 2>/dev/null | wc -c",
        "seq 200000 | probe cat | md5sum",
        "seq 200000 > f; probe md5sum < f",
        "probe 'cat $0 $1' <(echo one) <(echo two)",
        "exec 3< <(echo a) 4< <(echo b) 7< <(echo c) 200< <(echo d); probe 'cat $@' _ /dev/fd/{7,200,3,4}",
        "probe 'printf \"%s|\" \"$@\"' _ '' 'a b' $'\\xff\\n' -- --x | od -c",
        "mkdir -p sub; cd sub; echo here > g; probe 'cat g; pwd'",
        "echo shared > /tmp/wardsh-shim-$UID; cd /tmp; probe \"cat wardsh-shim-$UID\"; rm wardsh-shim-$UID",
        "for i in $(seq 20); do probe \"echo $i\" & done | sort -n | tr '\\n' ' '",
        "timeout 0.5 probe 'trap \"echo bye; exit 3\" TERM; sleep 20 & wait'; echo $?",
        "mkfifo -m 600 q$$; probe 'echo early; read x; echo $x' <>q$$ | { read a; echo $a; echo late > q$$; cat; }; rm q$$",
    ] {
        let (ours, plain) =
            (rig.sh(string), rig.outside(&format!("PATH=$PWD/../bin:$PATH; {string}")));
        assert_eq!((ours.code, &ours.out), (plain.code, &plain.out), "{string}: {ours:?}");
        assert_eq!(ours.code, 0, "{string}");
    }
}

#[test]
fn a_killed_shim_takes_its_tool_along() {
    let (rig, mark) = (Rig::new(), random());
    rig.write("string", format!("mkfifo p; probe 'echo up; exec perl -e \"sleep 100\" {mark}' > p & read _ < p; kill -9 $!; echo killed; sleep 100"));
    let mut call = rig.start(&["string"]);
    eventually("the tool ends", || processes_with(&mark).is_empty());
    call.kill().unwrap();
    call.wait().unwrap();
}

#[test]
fn signals_and_a_closed_pipe_reach_the_program_from_outside() {
    let rig = Rig::new();
    for way in [&["-c"][..], &["run", "probe"]] {
        let call = rig
            .start(&[way, &["trap 'echo caught; exit 5' TERM; echo up; sleep 60 & wait"]].concat());
        signal(&call, Signal::TERM);
        let ran = Ran::wait(call);
        assert_eq!((ran.code, &*ran.out), (5, "caught\n"));

        let call = rig.start(&[way, &["echo up; exec sleep 60"]].concat());
        signal(&call, Signal::INT);
        assert_eq!(Ran::wait(call).code, 130);
    }
    assert_eq!(
        rig.outside(&format!("{} run yes | head -1; echo ${{PIPESTATUS[0]}}", wardsh())).ok(),
        "y\n141\n"
    );
}

#[test]
fn a_tool_sees_the_workspace_as_declared() {
    for (access, reads, writes) in
        [("none", false, false), ("read", true, false), ("write", true, true)]
    {
        let rig = Rig::with(&format!("workspace = '{access}'"));
        let file = rig.write("file", "text");
        rig.write("sub/.env", &rig.canary);
        assert_eq!(
            rig.run(&["probe", &format!("cat {}", file.display())]).code == 0,
            reads,
            "{access}"
        );
        rig.run(&["probe", &format!("echo tried; echo changed > {}", file.display())])
            .shows("tried");
        assert_eq!(rig.read("file") != "text", writes, "{access}");
        rig.run(&["probe", "mv sub moved; rev */.env"])
            .fails()
            .shows("rev: cannot open")
            .lacks(&rig.canary);
    }
}

#[test]
fn a_script_serves_as_a_tool_and_wardsh_works_inside_itself() {
    let rig = Rig::with("[tools.hello]\nprogram = '~/bin/hello'\nreads = '*'");
    rig.script(
        "../home/bin/hello",
        "#!/usr/bin/env python3\nimport sys; print('hello', *sys.argv[1:])",
    );
    assert_eq!(
        rig.sh("hello a; wardsh run hello b; wardsh run echo c; bash -lc 'wardsh -c \"hello d\"'")
            .ok(),
        "hello a\nhello b\nc\nhello d\n"
    );
    rig.sh("~/bin/hello").says(126, "is a tool");
}
