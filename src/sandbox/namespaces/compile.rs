//! Compiles a spec into the operations that build its sandbox. It changes nothing.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::net::IpAddr;
use std::path::Path;

use rustix::process::{getegid, geteuid};

use super::mounts::Filesystem;
use super::setup_ops::SetupOp;
use crate::gateway::FIRST_ADDRESS;
use crate::policy::{Access, CREDENTIAL_FILE, Content, OWN_FOLDER, PathRule, SOCKET, Spec};
use crate::registry::Network;
use crate::sandbox::devices::{DEVICES, STREAM_LINKS};
use crate::sandbox::landlock;
use crate::sandbox::own_files::OwnFile;
use crate::sandbox::program::WipedBytes;
use crate::sandbox::wire_guards::WireGuards;
use crate::sandbox::wire_path::WirePath;

/// Once process ids wrap round, the kernel hands out none below this.
const RESERVED_PIDS: u32 = 300;
/// The highest `pid_max` that the kernel accepts.
const PID_MAX_LIMIT: u32 = 1 << 22;

/// What the operations depend on beside the spec.
pub struct Machine {
    pub uid: u32,
    pub gid: u32,
    /// Before Linux 6.14, writing `pid_max` would change it for the whole machine.
    pub has_pid_max_per_namespace: bool,
    pub is_folder: fn(&Path) -> bool,
}

impl Machine {
    pub fn this() -> Self {
        Self {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            has_pid_max_per_namespace: kernel_version() >= Some((6, 14)),
            is_folder: Path::is_dir,
        }
    }
}

pub fn setup_ops(
    spec: &Spec,
    own_files: &[OwnFile],
    credential_file: Option<WipedBytes>,
    machine: &Machine,
) -> Vec<SetupOp> {
    let mut list = OpList::default();
    list.create_namespaces(spec, machine);
    list.set_up_network(spec.network());

    list.push(SetupOp::CreateRoot);
    list.populate_dev();
    list.mount_filesystem(Filesystem::Proc, Path::new("/proc"));
    list.create_folders(Path::new(OWN_FOLDER));
    if spec.has_shims() {
        list.push(SetupOp::ListenForShims);
    }
    for (index, mount) in spec.paths().iter().enumerate() {
        list.mount(mount, &spec.paths()[..index], machine);
    }
    for file in own_files {
        let at = WirePath::new(&file.path);
        list.push(SetupOp::CreateFile {
            at: at.clone(),
            content: WipedBytes(file.content.clone()),
        });
        if let Some(replaced) = &file.replaces {
            list.push(SetupOp::BindInside { from: at, at: WirePath::new(replaced) });
        }
    }
    if let Some(content) = credential_file {
        list.push(SetupOp::CreateFile { at: WirePath::new(CREDENTIAL_FILE), content });
    }
    let guards = WireGuards::new(spec.guards());
    for (at, protection) in guards.protections {
        list.push(SetupOp::Protect { protection, at });
    }
    list.ops.extend(guards.substitutions.into_iter().map(SetupOp::Substitute));
    list.push(SetupOp::ShareOwnFiles);
    list.enter_root();

    list.add_landlock_rules(spec);
    list.push(SetupOp::EmptyBoundingSet);
    list.ops
}

#[derive(Default)]
struct OpList {
    ops: Vec<SetupOp>,
    created_folders: HashSet<OsString>,
    /// Mounts that stay writable until the mount points in them have been created.
    read_only_later: Vec<WirePath>,
}

impl OpList {
    fn push(&mut self, op: SetupOp) {
        self.ops.push(op);
    }

    fn create_namespaces(&mut self, spec: &Spec, machine: &Machine) {
        // The caller keeps its user and group. Only a dumpable process may write its own maps.
        let Machine { uid, gid, .. } = machine;
        self.write_proc_file("/proc/self/setgroups", "deny".into());
        self.write_proc_file("/proc/self/uid_map", format!("{uid} {uid} 1"));
        self.write_proc_file("/proc/self/gid_map", format!("{gid} {gid} 1"));
        self.push(SetupOp::MakeUndumpable);
        self.push(SetupOp::Unshare { network: *spec.network() != Network::Any });
        // RLIMIT_NPROC does not limit root.
        if *uid == 0 && machine.has_pid_max_per_namespace {
            let pid_max = spec.max_processes().saturating_add(RESERVED_PIDS).min(PID_MAX_LIMIT);
            self.write_proc_file("/proc/sys/kernel/pid_max", pid_max.to_string());
        }
    }

    fn set_up_network(&mut self, network: &Network) {
        match network {
            Network::Any => {}
            Network::None => self.push(SetupOp::BringUpLoopback),
            Network::Hosts(hosts) => {
                self.push(SetupOp::BringUpLoopback);
                let mut addresses = BTreeSet::from([FIRST_ADDRESS]);
                for host in hosts {
                    if let Some(IpAddr::V4(address)) = host.address()
                        && !address.is_loopback()
                    {
                        addresses.insert(address);
                    }
                }
                for (alias, address) in addresses.into_iter().enumerate() {
                    self.push(SetupOp::AddLoopbackAddress { alias, address });
                }
                self.push(SetupOp::BindNameServer);
                for port in BTreeSet::from_iter(hosts.iter().map(|host| host.port)) {
                    self.push(SetupOp::ListenOnPort(port));
                }
            }
        }
    }

    fn populate_dev(&mut self) {
        let dev = Path::new("/dev");
        self.create_folders(dev);
        for name in DEVICES {
            let at = WirePath::new(dev.join(name));
            self.push(SetupOp::CreateMountPoint { at: at.clone() });
            self.push(SetupOp::BindDevice { at });
        }
        for (name, target) in STREAM_LINKS {
            self.create_symlink(&dev.join(name), Path::new(target));
        }
        self.create_symlink(&dev.join("ptmx"), Path::new("pts/ptmx"));
        self.mount_filesystem(Filesystem::Devpts, &dev.join("pts"));
        self.mount_filesystem(Filesystem::Scratch { code: false }, &dev.join("shm"));
    }

    fn mount(&mut self, mount: &PathRule, earlier: &[PathRule], machine: &Machine) {
        let at = WirePath::new(&mount.path);
        match &mount.content {
            Content::Host { source, access } => {
                let is_folder = (machine.is_folder)(source);
                // A folder of the host has the mount point already, and wardsh leaves nothing there.
                if !is_in_host_folder(&at, earlier) {
                    self.create_mount_point(&at, is_folder);
                }
                self.push(SetupOp::BindHost { source: WirePath::new(source), at, access: *access });
            }
            Content::Private { source, access } => {
                self.create_folders(&at);
                // It may still need mount points.
                if !access.write {
                    self.read_only_later.push(at.clone());
                }
                let access = Access { write: true, ..*access };
                self.push(SetupOp::BindHost { source: WirePath::new(source), at, access });
            }
            Content::Scratch(access) => {
                self.mount_filesystem(Filesystem::Scratch { code: access.code }, &at);
                if !access.write {
                    self.read_only_later.push(at);
                }
            }
            Content::File(content) if content.is_empty() => self.create_mount_point(&at, false),
            Content::File(content) => {
                self.create_parents(&at);
                self.push(SetupOp::CreateFile { at, content: WipedBytes(content.clone()) });
            }
            Content::Symlink(target) => self.create_symlink(&at, target),
        }
    }

    fn enter_root(&mut self) {
        for at in std::mem::take(&mut self.read_only_later) {
            self.push(SetupOp::MakeReadOnly { at });
        }
        self.push(SetupOp::MakeReadOnly { at: WirePath::new("/") });
        self.push(SetupOp::EnterRoot);
    }

    /// The rules for single programs are not here. The supervisor adds those to the same ruleset.
    fn add_landlock_rules(&mut self, spec: &Spec) {
        for mount in spec.paths() {
            if mount.access().is_some_and(|access| access.write) {
                self.allow(&mount.path, landlock::WRITE);
            }
        }
        for folder in &spec.exec().folders {
            self.allow(folder, landlock::EXECUTE);
        }
        self.allow(Path::new("/dev"), landlock::WRITE);
        self.allow(Path::new(SOCKET), landlock::RESOLVE_UNIX);
    }

    fn allow(&mut self, path: &Path, rights: u64) {
        self.push(SetupOp::AllowInLandlock { at: WirePath::new(path), rights });
    }

    fn write_proc_file(&mut self, file: &str, value: String) {
        self.push(SetupOp::WriteProcFile { file: file.into(), value });
    }

    fn mount_filesystem(&mut self, kind: Filesystem, at: &Path) {
        self.create_folders(at);
        self.push(SetupOp::MountFilesystem { kind, at: WirePath::new(at) });
    }

    fn create_mount_point(&mut self, at: &Path, is_folder: bool) {
        if is_folder {
            self.create_folders(at);
        } else {
            self.create_parents(at);
            self.push(SetupOp::CreateMountPoint { at: WirePath::new(at) });
        }
    }

    fn create_symlink(&mut self, at: &Path, target: &Path) {
        self.create_parents(at);
        self.push(SetupOp::CreateSymlink { at: WirePath::new(at), target: WirePath::new(target) });
    }

    fn create_parents(&mut self, path: &Path) {
        if let Some(parent) = path.parent() {
            self.create_folders(parent);
        }
    }

    /// Creates `path` and the folders above it, each of them once.
    fn create_folders(&mut self, path: &Path) {
        let is_root = path.parent().is_none();
        if !is_root && self.created_folders.insert(path.into()) {
            self.create_parents(path);
            self.push(SetupOp::CreateFolder { at: WirePath::new(path) });
        }
    }
}

/// Whether the innermost of the `earlier` mounts around `path` shows a host's folder at its own path.
fn is_in_host_folder(path: &Path, earlier: &[PathRule]) -> bool {
    match earlier.iter().rfind(|outer| path.starts_with(&outer.path)) {
        Some(PathRule { path, content: Content::Host { source, .. } }) => source == path,
        _ => false,
    }
}

fn kernel_version() -> Option<(u32, u32)> {
    let name = nix::sys::utsname::uname().ok()?;
    let mut numbers = name.release().to_str()?.split(['.', '-']);
    let major = numbers.next()?.parse().ok()?;
    let minor = numbers.next()?.parse().ok()?;
    Some((major, minor))
}
