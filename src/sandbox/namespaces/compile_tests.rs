//! Tables of specs, and the operations that each compiles to.

use super::compile::{Machine, setup_ops};
use super::setup_ops::SetupOp;
use crate::policy::testing::SpecParts;
use crate::policy::{Access, Content, PathRule, Protection};
use crate::registry::Network;
use crate::sandbox::landlock;
use crate::sandbox::program::WipedBytes;

/// On this machine, a path with an extension is a file, and any other is a folder.
const USER: Machine = Machine {
    uid: 1000,
    gid: 100,
    has_pid_max_per_namespace: true,
    is_folder: |path| path.extension().is_none(),
};

/// One line for an operation, in about the words of the commands that would do the same.
fn describe(op: &SetupOp) -> String {
    let flags = |access: &Access| {
        let write = if access.write { "rw" } else { "ro" };
        if access.code { write.to_owned() } else { format!("{write},noexec") }
    };
    match op {
        SetupOp::WriteProcFile { file, value } => format!("write {file} {value}"),
        SetupOp::CreateFolder { at } => format!("mkdir {}", at.display()),
        SetupOp::CreateMountPoint { at } => format!("touch {}", at.display()),
        SetupOp::CreateFile { at, content } => {
            format!("write {} {}", at.display(), content.0.escape_ascii())
        }
        SetupOp::CreateSymlink { at, target } => {
            format!("ln {} {}", target.display(), at.display())
        }
        SetupOp::MountFilesystem { kind, at } => format!("mount {kind:?} {}", at.display()),
        SetupOp::BindDevice { at } => format!("device {}", at.display()),
        SetupOp::BindHost { source, at, access } => {
            format!("bind {} {} {}", source.display(), at.display(), flags(access))
        }
        SetupOp::BindInside { from, at } => format!("rebind {} {}", from.display(), at.display()),
        SetupOp::Protect { protection, at } => format!("{protection:?} {}", at.display()),
        SetupOp::MakeReadOnly { at } => format!("read-only {}", at.display()),
        SetupOp::AllowInLandlock { at, rights } => {
            let name = match *rights {
                landlock::WRITE => "write",
                landlock::EXECUTE => "execute",
                landlock::RESOLVE_UNIX => "connect",
                other => panic!("unexpected rights {other:#x}"),
            };
            format!("allow {name} {}", at.display())
        }
        other => format!("{other:?}"),
    }
}

fn compile(spec: SpecParts, machine: &Machine) -> Vec<String> {
    setup_ops(&spec.build(), &[], None, machine).iter().map(describe).collect()
}

/// The operations of `spec` that an empty spec does not have, in order.
fn added(spec: SpecParts, machine: &Machine) -> Vec<String> {
    let common = compile(SpecParts::default(), &USER);
    compile(spec, machine).into_iter().filter(|op| !common.contains(op)).collect()
}

fn host(at: &str, source: &str, access: Access) -> PathRule {
    PathRule::new(at, Content::Host { source: source.into(), access })
}

#[test]
fn an_empty_spec_shows_nothing_of_the_host_but_six_devices() {
    let expected = "\
        write /proc/self/setgroups deny
        write /proc/self/uid_map 1000 1000 1
        write /proc/self/gid_map 100 100 1
        MakeUndumpable
        Unshare { network: true }
        BringUpLoopback
        CreateRoot
        mkdir /dev
        touch /dev/null
        device /dev/null
        touch /dev/zero
        device /dev/zero
        touch /dev/full
        device /dev/full
        touch /dev/random
        device /dev/random
        touch /dev/urandom
        device /dev/urandom
        touch /dev/tty
        device /dev/tty
        ln /proc/self/fd /dev/fd
        ln /proc/self/fd/0 /dev/stdin
        ln /proc/self/fd/1 /dev/stdout
        ln /proc/self/fd/2 /dev/stderr
        ln pts/ptmx /dev/ptmx
        mkdir /dev/pts
        mount Devpts /dev/pts
        mkdir /dev/shm
        mount Scratch { code: false } /dev/shm
        mkdir /proc
        mount Proc /proc
        mkdir /.wardsh
        ShareOwnFiles
        read-only /
        EnterRoot
        allow write /dev
        allow connect /.wardsh/socket
        EmptyBoundingSet";
    let expected: Vec<_> = expected.lines().map(str::trim).collect();
    assert_eq!(compile(SpecParts::default(), &USER), expected);
}

#[test]
fn each_kind_of_mount_has_its_operations() {
    let table: Vec<(Vec<PathRule>, &[&str])> = vec![
        (
            vec![
                host("/usr/lib", "/usr/lib", Access::CODE),
                host("/usr/a.txt", "/a.txt", Access::DATA),
            ],
            &[
                "mkdir /usr",
                "mkdir /usr/lib",
                "bind /usr/lib /usr/lib ro",
                "touch /usr/a.txt",
                "bind /a.txt /usr/a.txt ro,noexec",
            ],
        ),
        // No mount point is made in a folder of the host.
        (
            vec![host("/work", "/work", Access::ALL), host("/work/a/b", "/work/a/b", Access::DATA)],
            &[
                "mkdir /work",
                "bind /work /work rw",
                "bind /work/a/b /work/a/b ro,noexec",
                "allow write /work",
            ],
        ),
        // A read-only private /tmp takes its mount points first, and gets no right to write.
        (
            vec![
                PathRule::new(
                    "/tmp",
                    Content::Private { source: "/state/tmp".into(), access: Access::DATA },
                ),
                host("/tmp/w", "/tmp/w", Access::DATA),
            ],
            &[
                "mkdir /tmp",
                "bind /state/tmp /tmp rw,noexec",
                "mkdir /tmp/w",
                "bind /tmp/w /tmp/w ro,noexec",
                "read-only /tmp",
            ],
        ),
        (
            vec![PathRule::new("/home", Content::Scratch(Access::ALL))],
            &["mkdir /home", "mount Scratch { code: true } /home", "allow write /home"],
        ),
        (
            vec![
                PathRule::new("/bin", Content::Scratch(Access::DATA)),
                PathRule::new("/bin/tool", Content::Symlink("wardsh".into())),
            ],
            &[
                "mkdir /bin",
                "mount Scratch { code: false } /bin",
                "ln wardsh /bin/tool",
                "read-only /bin",
            ],
        ),
        (
            vec![
                PathRule::new("/etc/hosts", Content::File(b"text".to_vec())),
                PathRule::new("/etc/empty", Content::File(Vec::new())),
            ],
            &["mkdir /etc", "write /etc/hosts text", "touch /etc/empty"],
        ),
    ];
    for (paths, expected) in table {
        assert_eq!(added(SpecParts { paths, ..SpecParts::default() }, &USER), expected);
    }
}

#[test]
fn only_a_spec_for_any_network_shares_the_hosts() {
    let gateway = Network::Hosts(
        ["10.0.0.1:80", "a.test", "b.test"].map(|host| host.parse().unwrap()).into(),
    );
    let table: [(Network, &[&str]); 3] = [
        (Network::Any, &["Unshare { network: false }"]),
        (Network::None, &["Unshare { network: true }", "BringUpLoopback"]),
        (
            gateway,
            &[
                "Unshare { network: true }",
                "BringUpLoopback",
                "AddLoopbackAddress { alias: 0, address: 10.0.0.1 }",
                "AddLoopbackAddress { alias: 1, address: 127.128.0.1 }",
                "BindNameServer",
                "ListenOnPort(80)",
                "ListenOnPort(443)",
            ],
        ),
    ];
    for (network, expected) in table {
        let ops = compile(SpecParts { network, ..SpecParts::default() }, &USER);
        let from_unshare = ops.iter().skip_while(|op| !op.starts_with("Unshare"));
        let network_ops: Vec<_> = from_unshare.take_while(|op| *op != "CreateRoot").collect();
        assert_eq!(network_ops, expected);
    }
}

#[test]
fn pid_max_is_set_only_for_root_and_only_where_it_is_the_namespaces_own() {
    for (uid, has_pid_max_per_namespace, max_processes, expected) in [
        (0, true, 100, Some("400")),
        (0, true, u32::MAX, Some("4194304")),
        (0, false, 100, None),
        (1000, true, 100, None),
    ] {
        let machine = Machine { uid, has_pid_max_per_namespace, ..USER };
        let ops = compile(SpecParts { max_processes, ..SpecParts::default() }, &machine);
        let value = ops.iter().find_map(|op| op.strip_prefix("write /proc/sys/kernel/pid_max "));
        assert_eq!(value, expected);
    }
}

#[test]
fn protections_follow_every_mount_and_the_root_is_sealed_before_it_is_entered() {
    let spec = SpecParts {
        paths: vec![host("/work", "/work", Access::ALL)],
        protections: vec![
            ("/work/a".into(), Protection::NoRename),
            ("/work/a/.env".into(), Protection::CoveredFile),
        ],
        exec_folders: vec!["/work".into()],
        has_shims: true,
        ..SpecParts::default()
    };
    let ops = setup_ops(&spec.build(), &[], Some(WipedBytes(b"key".to_vec())), &USER);
    let tail: Vec<_> = ops.iter().map(describe).skip_while(|op| op != "mkdir /.wardsh").collect();
    let expected = [
        "mkdir /.wardsh",
        "ListenForShims",
        "mkdir /work",
        "bind /work /work rw",
        "write /.wardsh/credential key",
        "NoRename /work/a",
        "CoveredFile /work/a/.env",
        "ShareOwnFiles",
        "read-only /",
        "EnterRoot",
        "allow write /work",
        "allow execute /work",
        "allow write /dev",
        "allow connect /.wardsh/socket",
        "EmptyBoundingSet",
    ];
    assert_eq!(tail, expected);

    // No operation on the agent's files can be taken to mean that namespaces are denied.
    for op in ops.iter().filter(|op| describe(op).contains("/work")) {
        assert!(!op.depends_only_on_machine(), "{op:?}");
    }
}
