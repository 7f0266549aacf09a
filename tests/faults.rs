//! What `docs/limits.md` says of faults and of oversized input.

use serde_json::json;

use crate::clients::{Mcp, text};
use crate::rig::*;

#[test]
fn a_reader_that_stops_reading_holds_up_no_time_limit() {
    let (rig, mark) = (Rig::new(), random());
    rig.registry(&format!("{SHELL}timeout = '1s'"));
    let running = || !processes_with(&format!("yes\0{mark}")).is_empty();

    rig.write("string", format!("echo up; yes {mark}"));
    let call = rig.start(&["string"]);
    eventually("it starts", running);
    eventually("it ends", || !running());
    Ran::wait(call).says(124, "timed out");

    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    // The first answer is more than the pipe holds, and is not read.
    let ids = ["seq 99999", "bash string"]
        .map(|command| mcp.begin("shell", json!({ "command": command })));
    eventually("it starts", running);
    eventually("it ends", || !running());
    assert_eq!(mcp.reply(ids[1])["result"]["structuredContent"]["status"], "timed-out");
}

/// Runs `string` in plain bash, with a small file system of its own for the state folder.
fn with_state_mounted(rig: &Rig, string: &str) -> Ran {
    let string = format!(
        "mkdir ../state; mount -t tmpfs -o size=1m none ../state; export WARDSH_STATE=../state; {string}"
    );
    rig.with_mounts("private", &string)
}

#[test]
fn on_a_full_disk_a_long_output_is_still_cut_and_says_what_was_lost() {
    let rig = Rig::new();
    rig.registry("");
    let ran = with_state_mounted(
        &rig,
        "$0 run true; cat /dev/zero > ../state/full 2>&-; $0 run seq 99999",
    );
    assert!(
        ran.code == 0
            && ran.out.ends_with("\n99999\n")
            && ran.out.contains("only the start is saved"),
        "{ran:?}"
    );
}

#[test]
fn a_read_only_state_folder_is_named_with_the_fix() {
    for before in ["", "$0 run true;"] {
        let rig = Rig::with_post("");
        let string = format!(
            "{before} mount -o remount,bind,ro ../state || exit
             $0 -c 'touch ran' || $0 run post x --confirm"
        );
        with_state_mounted(&rig, &string).says(125, "WARDSH_STATE");
        assert!(rig.effects().is_empty() && !rig.workspace.join("ran").exists());
    }
}

#[test]
fn a_closed_stream_is_an_empty_one() {
    let rig = Rig::new();
    let string = "cat >got && echo out && echo err >&2 && echo ran >>got";
    for closed in ["<&-", "</dev/null >&-", "</dev/null 2>&-", "<&- >&- 2>&-"] {
        let ran = rig.outside(&format!("{} -c '{string}' {closed}; echo $?; cat got", wardsh()));
        assert!(ran.out.ends_with("0\nran\n"), "{closed}: {ran:?}");
    }
}

#[test]
fn a_call_whose_reader_has_left_is_still_recorded() {
    let rig = Rig::new();
    let string = format!("{} run yes | head -1; echo $PIPESTATUS", wardsh());
    assert_eq!(rig.outside(&string).ok(), "y\n141\n");
    assert!(rig.call(&["log", "--format", "json"]).ok().contains(r#""exitStatus":141"#));
}

#[test]
fn a_limit_on_the_size_of_files_is_named_and_still_binds_the_program() {
    let rig = Rig::new();
    let limited = |kib: u32, string: &str| {
        rig.outside(&format!("ulimit -f {kib}; {} -c '{string}'", wardsh()))
    };
    limited(0, "touch ran").says(125, "File too large");
    assert!(!rig.workspace.join("ran").exists());
    assert_eq!(limited(100, "head -c 200K /dev/zero >big; kill -l $?").ok(), "XFSZ\n");
    let ignoring = "trap \"\" XFSZ; wardsh run head -c 200K /dev/zero >big; echo $?";
    assert_eq!(limited(100, ignoring).out, "1\n");
}

#[test]
fn a_signal_during_the_survey_is_passed_on_and_recorded() {
    let rig = Rig::new();
    let at_first_listing = ["-o", "/dev/null", "-e", "inject=getdents64:signal=TERM:when=1"];
    let ran =
        Ran::of(rig.program("strace").args(at_first_listing).args([wardsh(), "-c", "sleep 60"]));
    assert_eq!(ran.code, 143, "{ran:?}");
    assert!(rig.call(&["log", "--format", "json"]).ok().contains(r#""exitStatus":143"#));
}

#[test]
fn a_call_keeps_the_registry_that_it_began_with() {
    let rig = Rig::new();
    let call =
        rig.start(&["-c", "echo up; until [ -e go ]; do sleep 0.02; done; probe 'echo kept'; id"]);
    rig.outside("cd ~/.config/wardsh; echo 'half a fi' > new; mv new tools.toml; cd -; touch go")
        .ok();
    assert!(Ran::wait(call).ok().starts_with("kept\n"));
    rig.sh("true").says(125, "tools.toml:1");
}

#[test]
fn oversized_arguments_are_refused_by_name() {
    let rig = Rig::new();
    // Linux allows arguments of a quarter of the stack's size.
    let mut mcp = Mcp::start(rig.program("prlimit").args(["--stack=4194304", wardsh(), "mcp"]));
    let mut probe = |size: usize, count: usize| {
        text(&mcp.call("probe", json!({ "args": vec![format!(":{}", " ".repeat(size)); count] })))
    };
    assert_eq!(probe(131_000, 2), "[exit status 0]");
    assert!(probe(132_000, 1).contains("over 128 KiB"));
    assert!(probe(131_000, 9).contains("more than Linux allows"));
}

#[test]
fn a_clock_before_1970_stops_no_call() {
    let rig = Rig::with_post("");
    let offset = "-200y";
    let date = Ran::of(rig.program("faketime").args(["-f", offset, "date", "+%s"])).ok();
    assert!(date.starts_with('-'), "the control: {date}");
    let call = |args: &[&str]| rig.with_clock(offset, args);
    assert_eq!(call(&["-c", "echo ran"]).ok(), "ran\n");
    call(&["run", "post", "--confirm"]).ok();
    assert_eq!(call(&["run", "post", "--confirm"]).json()["status"], "skipped-duplicate");
    assert_eq!(rig.effects().len(), 1);
    call(&["ledger", "list"]).shows("done").ok();
    call(&["log"]).shows("1970-01-01").ok();
    call(&["log", "--since", "1h", "--summary"]).ok();
}
