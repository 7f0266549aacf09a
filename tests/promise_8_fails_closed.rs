//! wardsh fails closed, and leaves nothing behind.

use rustix::process::Signal;

use crate::clients::Mcp;
use crate::rig::*;

/// A command with `mark` in its command line, which ignores SIGTERM and stays. Once it is up, it
/// says so on stderr and makes the file `$TMPDIR/up`.
fn linger(rig: &Rig, mark: &str) -> String {
    let code =
        r#"$SIG{TERM} = "IGNORE"; warn "lingering\n"; open F, ">$ENV{TMPDIR}/up"; sleep 100"#;
    rig.write("linger.pl", code);
    format!("perl linger.pl {mark}")
}

#[test]
fn no_process_outlives_a_killed_supervisor() {
    let (rig, mark) = (Rig::new(), random());
    let linger = linger(&rig, &mark);
    rig.write("string", format!("setsid {linger} & probe 'setsid {linger} & echo up; wait'"));
    let mut call = rig.start(&["string"]);
    eventually("both start", || processes_with(&format!("linger.pl\0{mark}")).len() >= 2);
    signal(&call, Signal::KILL);
    call.wait().unwrap();
    eventually("all end", || processes_with(&mark).is_empty());
}

#[test]
fn a_time_out_ends_the_whole_tree() {
    let (rig, mark) = (Rig::new(), random());
    rig.registry(&format!("{SHELL}timeout = '3s'\n{PROBE}"));
    let ran = rig
        .sh(&format!("echo so far; setsid {0} & probe '{0}' & {0}", linger(&rig, &mark)))
        .says(124, "timed out");
    assert_eq!(ran.out, "so far\n");
    assert_eq!(ran.err.matches("lingering").count(), 3, "{ran:?}");
    assert!(processes_with(&mark).is_empty());

    rig.registry(&format!("{SHELL}{PROBE}timeout = '200ms'"));
    assert_eq!(rig.sh("probe 'sleep 100'; echo $?").says(0, "timed out").out, "124\n");
}

#[test]
fn a_background_child_neither_hangs_the_call_nor_survives_it() {
    let (rig, mark) = (Rig::new(), random());
    let start = format!("{} & until [ -e $TMPDIR/up ]; do sleep 0.01; done", linger(&rig, &mark));
    assert_eq!(rig.sh(&format!("nohup {start}; probe '{start}; echo done'")).ok(), "done\n");
    assert!(processes_with(&mark).is_empty());
}

#[test]
fn a_refused_call_leaves_no_process() {
    let rig = Rig::new();
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    let id = mcp.child.id();
    let children = || rig.outside(&format!("ps -o pid= --ppid {id}")).ok();
    mcp.sh("true");
    let before = children();
    assert!(mcp.sh("probe ~/.ssh/id_rsa; probe ~/.netrc").contains("exit status 126"));
    assert_eq!(children(), before);
}

#[test]
fn processes_and_open_files_are_limited() {
    let rig = Rig::new();
    let forks_and_limit = |most: u32| {
        rig.registry(&format!("{SHELL}max_processes = {most}\nmax_open_files = 100"));
        let fork =
            "perl -e 'for (1..400) { $p = fork // last; $p or sleep(100), exit; $n++ } print $n'";
        [fork, "ulimit -Hu"].map(|string| rig.sh(string).ok().trim().parse::<u32>().unwrap())
    };
    let [forks, high_limit] = forks_and_limit(4000);
    assert_eq!(forks, 400, "the control");
    let [forks, low_limit] = forks_and_limit(40);
    assert!(forks >= 30 && low_limit + 2000 < high_limit, "{forks}, {low_limit}, {high_limit}");
    // Without namespaces the limit is on top of the machine's processes, and does not bind root.
    assert!(forks <= 340 || !has_namespaces(), "{forks}");
    assert_eq!(rig.sh("ulimit -n 101; ulimit -Hn").out, "100\n");
}

#[test]
fn no_stand_in_appears_in_the_workspace() {
    let rig = Rig::with(
        "[paths]\nsecret = ['missing/file', 'gone.key']\nreadable = ['absent']\nwritable = ['unmade']\n[credentials.f]\nfile = 'no-token'",
    );
    rig.outside("git init -q; mkdir a; echo x > a/.env").ok();
    let listing = "find . -printf '%p %y %s\\n' | sort";
    let before = rig.outside(listing).ok();
    let mut call = rig.start(&["-c", "probe 'echo up; sleep 60'"]);
    assert_eq!(rig.outside(listing).ok(), before);
    call.kill().unwrap();
    call.wait().unwrap();
    assert_eq!(rig.outside(listing).ok(), before);
}

#[test]
fn without_landlock_nothing_runs_and_the_message_names_the_fix() {
    let rig = Rig::new();
    Ran::of(rig.on_landlock(1).args(["-c", "touch ran"])).says(125, "Linux 5.19");
    assert!(!rig.workspace.join("ran").exists());
}

#[test]
fn nonsense_on_the_shims_socket_harms_no_later_call() {
    let rig = Rig::new();
    rig.write(
        "noise.py",
        r#"import socket
for data in [b"", b"\0", b"\0O\xff\xff\xff\xff", b"\0O\0\0\0\2{}", b"\0O\0\0\0\x09short"]:
    s = socket.socket(socket.AF_UNIX); s.connect("/.wardsh/socket"); s.sendall(data); s.close()"#,
    );
    assert_eq!(rig.sh("python3 noise.py && probe 'echo fine'").ok(), "fine\n");
}
