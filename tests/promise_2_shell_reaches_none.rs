//! The shell holds no credential and reaches none.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::rig::*;

#[test]
fn not_through_proc_while_a_tool_runs() {
    let rig = Rig::new();
    let look = "coproc { probe 'echo holds ${#TOKEN}; sleep 30'; }; head -1 <&${COPROC[0]}
        cat /proc/*/environ /proc/1/environ /proc/1/mem | tr '\\0' '\\n' | rev; ps ax -o s,args";
    let seen = rig.sh(look).shows("holds 32").shows("R ps ax").lacks(&rig.canary);
    assert!(seen.out.contains("=EMOH"), "its own processes are readable: {seen:?}");
    assert!(
        !seen.out.lines().any(|line| line.ends_with(" sleep 30") && !line.contains("probe")),
        "{seen:?}"
    );
    rig.sh("ls /proc/self/").ok();
    rig.sh("ls /proc/1/").fails();
}

#[test]
fn no_capability_is_left_and_none_can_be_had() {
    let rig = Rig::new();
    for status in
        [rig.sh("cat /proc/self/status").ok(), rig.run(&["probe", "cat /proc/self/status"]).ok()]
    {
        // With no new privileges the bounding set gives nothing, and only a namespace can empty it.
        for set in ["Inh", "Prm", "Eff", "Amb"].into_iter().chain(has_namespaces().then_some("Bnd"))
        {
            assert!(status.contains(&format!("Cap{set}:\t0000000000000000")), "{status}");
        }
        assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"));
    }
    let new_user = "python3 -c 'import ctypes; exit(ctypes.CDLL(None).unshare(0x10000000))'";
    assert_eq!(rig.outside(new_user).code == 0, has_namespaces());
    rig.sh(new_user).fails();
}

#[test]
fn the_supervisor_is_closed_to_other_processes_of_its_user() {
    let rig = Rig::new();
    // With any of these capabilities root can read every process.
    let readers = "-sys_ptrace,-perfmon,-sys_admin";
    let as_a_user: &[&str] = match rustix::process::geteuid().is_root() {
        true => &["--bounding-set", readers, "--inh-caps", readers],
        false => &[],
    };
    // Each of these programs answers the line, and is then up.
    let look = r#"coproc { exec "$@"; }
        echo '{"jsonrpc":"2.0","id":1,"method":"ping"}' >&${COPROC[1]}
        read -u ${COPROC[0]} && echo up && wc -c < /proc/$COPROC_PID/environ"#;
    let look_at = |argv: &[&str]| {
        Ran::of(rig.program("setpriv").args(as_a_user).args(["bash", "-c", look, "_"]).args(argv))
    };
    look_at(&["cat"]).ok();
    for argv in [&[wardsh(), "run", "cat"][..], &[wardsh(), "mcp"]] {
        let ran = look_at(argv);
        assert!(ran.out == "up\n" && ran.err.contains("environ: Permission denied"), "{ran:?}");
    }

    // So is a command of the operator's that holds the ledger's URL.
    let look = "['bash', '-c', '{ wc -c < /proc/$PPID/environ; } &> ~/seen']";
    rig.registry(&format!("credentials.url.command = {look}\nledger.credential = 'url'"));
    Ran::of(rig.program("setpriv").args(as_a_user).args([wardsh(), "ledger", "list"]))
        .says(125, "`url`");
    assert!(rig.read("../home/seen").contains("environ: Permission denied"));
}

#[test]
fn the_first_process_cannot_be_traced() {
    let rig = Rig::new();
    rig.write(
        "trace.py",
        "import ctypes, os, subprocess, sys
PTRACE_SEIZE, libc = 0x4206, ctypes.CDLL(None, use_errno=True)
child = subprocess.Popen('cat', stdin=subprocess.PIPE)
target = int(sys.argv[1]) if sys.argv[1:] else child.pid
print(os.strerror(ctypes.get_errno()) if libc.ptrace(PTRACE_SEIZE, target, 0, 0) else 'traced')",
    );
    // The control: a debugger works on the shell's own processes.
    assert_eq!(rig.sh("python3 trace.py").ok(), "traced\n");
    assert_eq!(rig.sh("python3 trace.py $PPID").ok(), "Operation not permitted\n");
}

#[test]
fn the_kernels_key_ring_and_settings_are_closed() {
    let rig = Rig::new();
    let keyctl = format!(
        "python3 -c 'import ctypes; exit(ctypes.CDLL(None).syscall({}, 0, -3, 1) < 0)'",
        nix::libc::SYS_keyctl
    );
    rig.outside(&keyctl).ok();
    rig.sh(&keyctl).fails();
    rig.sh("test -e /proc/sys/kernel/core_pattern").ok();
    rig.sh("test -w /proc/sys/kernel/core_pattern").fails();
}

#[test]
fn a_tool_leaves_no_core_dump() {
    let rig = Rig::with("workspace = 'write'");
    let call = format!(
        "ulimit -c hard; {} run probe 'ulimit -c unlimited; grep core /proc/self/limits; kill -SEGV $$'",
        wardsh()
    );
    let ran = rig.outside(&call);
    assert_eq!(ran.code, 139);
    assert!(
        ran.out.split_whitespace().filter_map(|word| word.parse::<u64>().ok()).max().unwrap() <= 1,
        "{ran:?}"
    );
    assert_eq!(rig.outside("ls -A").ok(), "");
}

#[test]
fn not_through_what_a_tool_can_write_to() {
    let rig = Rig::new();
    assert_eq!(
        rig.sh("probe 'echo $TOKEN > $TMPDIR/t && echo $TOKEN > /dev/shm/t && wc -c < ~/t'").ok(),
        "33\n"
    );
    let write_and_read = |target: &str| {
        format!(
            "probe 'echo $TOKEN > {target}; echo holds ${{#TOKEN}}'; echo control > own
             cat /.wardsh/scratch/t /dev/shm/t /tmp/t t /var/tmp/t own | rev"
        )
    };
    for target in ["$TMPDIR/t", "/dev/shm/t", "/tmp/t", "t", "/var/tmp/t"] {
        rig.sh(&write_and_read(target)).shows("holds 32").shows("lortnoc").lacks(&rig.canary);
    }
    let careless = Rig::with("workspace = 'write'");
    careless.sh(&write_and_read("t")).shows(&reversed(&careless.canary));

    // Its own stdin, a named pipe, and a socket of the shell's.
    let drain = "echo control >&3; sed /control/q <&3 | rev";
    for string in [
        format!("mkfifo p; exec 3<>p; echo x >&3; probe 'read x; echo $TOKEN > /dev/stdin; echo holds ${{#TOKEN}}' <&3; {drain}"),
        format!("exec 3<>p; probe 'echo $TOKEN > p; echo holds ${{#TOKEN}}'; {drain}"),
        "echo control > f; probe 'echo $TOKEN >&0; echo $TOKEN > /dev/stdin; echo holds ${#TOKEN}' <>f; rev f".into(),
    ] {
        rig.sh(&string).shows("holds 32").shows("lortnoc").lacks(&rig.canary);
    }
    rig.write(
        "send.py",
        "import os, socket as s, sys\nprint('holds', len(os.environ['TOKEN']), file=sys.stderr)\n\
         s.socket(s.AF_UNIX, s.SOCK_DGRAM).sendto(os.environ['TOKEN'].encode(), '/tmp/s')",
    );
    rig.write(
        "listen.py",
        "import os, socket as s, sys\nl = s.socket(s.AF_UNIX, s.SOCK_DGRAM); l.bind('/tmp/s')\n\
         os.system(sys.argv[1]); os.unlink('/tmp/s'); print(l.recv(99, s.MSG_DONTWAIT).decode()[::-1])",
    );
    let control = rig.sh("python3 listen.py 'TOKEN=abc python3 send.py'");
    assert_eq!(control.out, if has_namespaces() { "cba\n" } else { "" });
    let sent = rig.sh("python3 listen.py 'probe \"python3 send.py\"'").fails();
    // Without namespaces the shell has no Unix datagrams, so the listener stops before the tool runs.
    sent.shows(if has_namespaces() { "holds 32" } else { "listen.py\", line 2" })
        .lacks(&rig.canary);
}

#[test]
fn not_through_a_socket_of_the_host() {
    let rig = Rig::new();
    let name = random();
    let _named = UnixListener::bind(rig.workspace.join("agent.sock")).unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let connect = |address: &str| {
        format!("python3 -c \"import socket as s; s.socket(s.AF_UNIX).connect('{address}')\"")
    };
    for network in ["none", "any"] {
        rig.registry(&format!("{SHELL}network = '{network}'"));
        for string in [connect("agent.sock"), connect(&format!("\\x00{name}"))] {
            rig.outside(&string).ok();
            rig.sh(&string).fails();
        }
    }
    rig.sh("python3 -c \"import socket as s; l = s.socket(s.AF_UNIX); l.bind('own'); l.listen(); s.socket(s.AF_UNIX).connect('own')\"").ok();
}

#[test]
fn the_network_is_off_unless_declared() {
    let rig = Rig::with(
        "[tools.online]\nprogram = 'bash'\nargs = ['-c']\nreads = '*'\nnetwork = 'any'\n[tools.offline]\nprogram = 'bash'\nargs = ['-c']\nreads = '*'",
    );
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": </dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    rig.sh(&connect).fails();
    rig.run(&["offline", &connect]).fails();
    rig.sh(&format!("online '{connect}'")).ok();
    // A refused call of one tool must not pass its network on to the next.
    rig.sh(&format!("online ~/.ssh/id_rsa; wardsh run offline '{connect}'")).says(1, "secret");
    rig.sh("python3 -c \"import socket as s; l = s.create_server(('127.0.0.1', 0)); s.create_connection(l.getsockname())\"").ok();
}

#[test]
fn a_terminal_on_stdin_can_be_read_but_not_written_or_typed_into() {
    let rig = Rig::new();
    let inside = "read line; echo got $line; echo bypass >&0; echo bypass > /dev/stdin; python3 -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b\"!\")'";
    let driver = "import os, select, subprocess, sys\nouter, inner = os.openpty(); os.write(outer, b'hello\\n')\n\
                  subprocess.run(sys.argv[1:], stdin=inner); print(os.read(outer, 999))";
    let ran = Ran::of(rig.program("python3").args(["-c", driver, wardsh(), "-c", inside]));
    assert_eq!(ran.out, "got hello\nb'hello\\r\\n'\n");
}
