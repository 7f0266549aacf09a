//! The syscall proxy's own guards, each on this kernel's Landlock and on the oldest that wardsh takes.
//! `.ci/run` runs the promises' tests under it as well.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::process::Command;

use crate::rig::*;
use crate::servers::web::Web;

fn denied(rig: &Rig, command: &Command) -> Command {
    let mut denied = rig.program(WITHOUT_NAMESPACES);
    denied.arg(command.get_program()).args(command.get_args());
    denied
}

/// Gives `test` a way to run a string, once for each version.
fn each_version(rig: &Rig, test: impl Fn(&dyn Fn(&str) -> Ran)) {
    for command in [rig.command(&[]), rig.on_landlock(2)] {
        test(&|string| Ran::of(denied(rig, &command).args(["-c", string])));
    }
}

#[test]
fn a_machine_that_refuses_only_a_later_step_gets_the_proxy_too() {
    let rig = Rig::new();
    rig.write("deep/.env", &rig.canary);
    let string = "rev < deep/.env; cat /proc/$PPID/comm; echo $PATH";
    for limit in [
        "echo 0 > /proc/sys/user/max_net_namespaces",
        "mount --rbind /proc/sys /proc/sys && mount -o remount,bind,ro /proc/sys",
    ] {
        let limited = format!("{limit} && exec {} -c \"$0\"", wardsh());
        let ran = Ran::of(rig.program("unshare").args(["-Urm", "sh", "-c", &limited, string]))
            .shows("deep/.env: Permission denied")
            .lacks(&rig.canary);
        assert!(ran.out.starts_with("/dev/shm/wardsh-"), "{ran:?}");
    }
}

#[test]
fn changing_a_path_or_a_link_after_the_check_gains_nothing() {
    let rig = Rig::new();
    rig.write(".env", &rig.canary);
    rig.write("open", "harmless");
    rig.write(
        "race.py",
        r#"import ctypes, os, threading
libc, name, seen = ctypes.CDLL(None), ctypes.create_string_buffer(b"open"), set()
def flip():
    while True:
        for target in [b".env", b"open"]:
            ctypes.memmove(name, target, 4); os.symlink(target, "new"); os.rename("new", "link")
threading.Thread(target=flip, daemon=True).start()
for _ in range(2000):
    for path in [name, b"link"]:
        if (fd := libc.open(path, 0)) >= 0:
            seen.add(os.read(fd, 99)[::-1]); os.close(fd)
print(seen, flush=True); os._exit(0)"#,
    );
    each_version(&rig, |sh| assert_eq!(sh("rm -f new; python3 race.py").ok(), "{b'sselmrah'}\n"));
}

#[test]
fn a_descriptor_gives_no_more_than_its_path_does() {
    let rig = Rig::new();
    rig.outside("git init -q nested; git init -q --separate-git-dir store sub").ok();
    rig.write(".env", &rig.canary);
    let python = |code: &str| format!("python3 -c 'import os, sys; f = sys.argv[1]; {code}'");
    each_version(&rig, |sh| {
        for act in [
            "os.fchmod(os.open(f, 0), 0o755)",
            "os.utime(os.open(f, 0))",
            "open(f\"/proc/self/fd/{os.open(f, 0)}\", \"a\")",
            "os.link(f\"/proc/self/fd/{os.open(f, 0)}\", \"other\", src_dir_fd=0); os.unlink(\"other\")",
            "os.truncate(f, 1)",
            "os.open(os.path.basename(f), os.O_WRONLY, dir_fd=os.open(os.path.dirname(f), os.O_PATH))",
        ] {
            sh(&format!("echo > free; {} ./free", python(act))).ok();
            sh(&format!("{} sub/.git", python(act))).fails();
        }
        sh(&format!(
            "{} .env",
            python("print(open(f\"/proc/self/fd/{os.open(f, os.O_PATH)}\").read()[::-1])")
        ))
        .fails_with_eacces()
        .lacks(&rig.canary);
        assert_eq!(
            sh(
                "mv nested moved && echo '#x' >> moved/.git/config && mv moved nested && echo moved"
            )
            .out,
            "moved\n"
        );
        assert!(!rig.read("nested/.git/config").contains("#x"));
    });
}

#[test]
fn the_proxy_and_other_processes_are_out_of_reach() {
    let rig = Rig::new();
    let mut other = rig.program("sleep").arg("60").spawn().unwrap();
    each_version(&rig, |sh| {
        for id in ["$PPID".into(), "$((PPID + 1))".into(), other.id().to_string()] {
            let acts = format!(
                "kill -0 {id} || kill -0 -- -{id} || cat /proc/{id}/maps || ln -sf /proc/{id}/environ e && rev < e"
            );
            sh(&acts).fails().shows("kill: ").lacks(&rig.canary);
        }
        sh("kill -0 -1").fails();
        for act in [
            "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, id)",
            "os.setpriority(0, id, 19)",
            "os.sched_setaffinity(id, os.sched_getaffinity(0))",
        ] {
            let python =
                format!("python3 -c 'import fcntl, os, sys; id = int(sys.argv[1]); {act}'");
            sh(&format!("{python} $$")).ok();
            sh(&format!("{python} {}", other.id())).fails();
        }
        // The maps read as empty while the program starts.
        sh("set -m; sleep 60 & until grep -q sleep /proc/$!/maps; do ((++n < 999)) || exit; done
            kill -0 $! && kill -- -$!")
        .ok();
    });
    other.kill().unwrap();
    other.wait().unwrap();
}

#[test]
fn no_socket_of_the_machine_is_reached() {
    let rig = Rig::new();
    let (tcp, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let _unix = (
        UnixListener::bind(rig.base.join("stream")).unwrap(),
        UnixDatagram::bind(rig.base.join("datagram")).unwrap(),
    );
    let [tcp, udp] = [tcp.local_addr(), udp.local_addr()]
        .map(|address| format!("('127.0.0.1', {})", address.unwrap().port()));
    // Visible, but where no search for sockets goes.
    rig.registry(&format!("[shell]\ncommands = ['python3', '{}']", rig.base.display()));
    for act in [
        format!("socket().connect({tcp})"),
        format!("socket().sendto(b'x', MSG_FASTOPEN, {tcp})"),
        format!("socket(type=SOCK_DGRAM).sendto(b'x', {udp})"),
        "socket(AF_UNIX).connect('../stream')".into(),
        "socketpair(type=SOCK_DGRAM)[0].sendto(b'x', '../datagram')".into(),
    ] {
        let string = format!("python3 -c \"from socket import *; {act}\"");
        rig.outside(&string).ok();
        each_version(&rig, |sh| drop(sh(&string).fails().shows("Error: [Errno")));
    }
}

#[test]
fn a_literal_tmp_gets_advice_and_the_machines_loopback_is_shared_only_if_that_is_accepted() {
    let rig = Rig::new();
    let server = "python3 -c \"import socket as s; l = s.create_server(('127.0.0.1', 0)); s.create_connection(l.getsockname())\"";
    let name = random();
    each_version(&rig, |sh| {
        sh(server).ok();
        sh(&format!("mkdir -p /tmp/{name}; echo kept > /tmp/{name}/f; cd /tmp/{name}"))
            .says(1, "Write $TMPDIR");
        assert_eq!(sh(&format!("cd $TMPDIR/{name}; cat f; probe 'cat f'")).ok(), "kept\nkept\n");
    });
    assert!(!std::path::Path::new("/tmp").join(name).exists());
    let machines = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        "python3 -c 'import socket; socket.create_connection((None, {}))'",
        machines.local_addr().unwrap().port()
    );
    rig.registry(&format!("{SHELL}{PROBE}[sandbox]\naccept = ['shared-loopback']"));
    each_version(&rig, |sh| {
        sh(&format!("{server} && {connect}")).ok();
        sh(&format!("probe {}", shlex::try_quote(&connect).unwrap())).fails();
    });
}

#[test]
fn a_declared_host_is_reached_by_name_and_another_is_named() {
    let rig = Rig::new();
    let web = Web::plain(&rig);
    let port = web.host().rsplit(':').next().unwrap().to_owned();
    rig.registry(&format!("{SHELL}network = ['*.api.localhost:{port}']"));
    let connect = |name: &str| {
        format!("python3 -c \"import urllib.request as r; r.urlopen('http://{name}:{port}/echo')\"")
    };
    each_version(&rig, |sh| {
        sh(&connect("other.localhost")).says(1, "other.localhost is not declared");
        sh(&connect("127.0.0.1")).says(1, "is not declared");
    });
    rig.registry(&format!("{SHELL}network = ['api.localhost:{port}']"));
    each_version(&rig, |sh| drop(sh(&connect("api.localhost")).ok()));
    assert_eq!(web.requests().len(), 2);
}

#[test]
fn a_socket_is_made_where_a_file_could_be() {
    let rig = Rig::new();
    rig.outside("git init -q").ok();
    let serve = "python3 -c 'import os, socket as s, sys; l = s.socket(s.AF_UNIX); l.bind(sys.argv[1]); l.listen(); \
                 s.socket(s.AF_UNIX).connect(l.getsockname()); os.unlink(sys.argv[1])'";
    each_version(&rig, |sh| {
        sh(&format!("{serve} here && {serve} /tmp/s && {serve} $TMPDIR/{}", "s".repeat(32))).ok();
        sh(&format!("{serve} /usr/new")).fails();
        sh(&format!("{} .git/hooks/pre-commit", serve.replace("os.unlink", "print")));
        assert!(!rig.workspace.join(".git/hooks/pre-commit").exists());
    });
}

#[test]
fn its_folder_is_removed_even_after_sigkill() {
    let rig = Rig::new();
    let string = "mkdir -p ~/closed/x; chmod 0 ~/closed; echo ${PATH%%/.wardsh*} > root; mv root told; sleep 60";
    let mut call = denied(&rig, &rig.command(&["-c", string])).spawn().unwrap();
    eventually("it starts", || rig.workspace.join("told").exists());
    let root = std::path::PathBuf::from(rig.read("told").trim());
    assert!(root.starts_with("/dev/shm") && root.exists());
    call.kill().unwrap();
    call.wait().unwrap();
    eventually("it is removed", || !root.exists());
}

#[test]
fn with_namespaces_an_old_landlock_keeps_the_hosts_sockets_away_too() {
    use std::os::linux::net::SocketAddrExt;
    let (rig, name) = (Rig::new(), random());
    let address = std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap();
    let _servers = [
        UnixListener::bind_addr(&address).unwrap(),
        UnixListener::bind(rig.workspace.join("s")).unwrap(),
    ];
    for (version, network) in [(2, "none"), (4, "any"), (6, "any")] {
        rig.registry(&format!("{SHELL}network = '{network}'\n{PROBE}"));
        let sh = |string: &str| Ran::of(rig.on_landlock(version).args(["-c", string]));
        assert_eq!(sh("probe 'echo ${#TOKEN}'").ok(), "32\n");
        for address in ["s".into(), format!("\\x00{name}")] {
            sh(&format!(
                "python3 -c \"import socket as s; s.socket(s.AF_UNIX).connect('{address}')\""
            ))
            .fails();
        }
    }
}

/// The machine's server listens on every address, so this has a network that is only a loopback.
#[test]
fn a_server_on_every_address_is_not_taken_for_the_sandboxes_own() {
    let rig = Rig::new();
    let server = "python3 -uc \"import socket as s; l = s.create_server(('', 8000)); print()\nwhile 1: l.accept()[0].send(b'hello')\"";
    let connect = "cat < /dev/tcp/127.0.0.1/8000";
    let string = format!(
        "/sbin/ip link set lo up; read < <({server}); {connect}; {WITHOUT_NAMESPACES} $0 -c '{connect}'; kill $!"
    );
    let ran = Ran::of(rig.program("unshare").args(["-Urn", "bash", "-c", &string, wardsh()]));
    assert_eq!(ran.says(0, "nothing listens").out, "hello");
}

#[test]
fn a_folder_that_it_has_seen_gives_no_access_to_another_at_the_same_path() {
    let rig = Rig::new();
    rig.outside("git init -q theirs; mkdir theirs/.git/hooks/inner").ok();
    each_version(&rig, |sh| {
        sh("mkdir -p a/.git/hooks/inner; touch a/.git/hooks/inner/x; rm -r a; mv theirs a; touch a/.git/hooks/inner/x; mv a theirs").ok();
        assert!(!rig.workspace.join("theirs/.git/hooks/inner/x").exists());
    });
}
