//! Turns a plan into the list of steps that the child carries out.

use std::collections::HashSet;
use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::mount::MountAttrFlags;
use rustix::net::SocketAddrUnix;
use rustix::process::{Resource, getegid, geteuid};

use super::landlock::{self, Ruleset};
use super::mount::{Options, flags};
use super::step::Step;
use super::{Access, CREDENTIAL_FILE, Mount, Network, Plan, SOCKET, What};
use crate::failure::{Cannot, Result};

pub const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
pub const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// Once process ids wrap round, the kernel hands out none below this.
const RESERVED_PIDS: u32 = 300;

pub struct Recipe<'a> {
    /// Run by the sandbox's first process, which stays outside Landlock.
    pub build: Vec<Step<'a>>,
    /// Run by the process that becomes the program.
    pub confine: Vec<Step<'a>>,
    pub ruleset: BorrowedFd<'a>,
}

pub fn write<'a>(
    plan: &'a Plan,
    credential_file: Option<&'a [u8]>,
    ruleset: &'a Ruleset,
    shim_socket: Option<BorrowedFd<'a>>,
) -> Result<Recipe<'a>> {
    let mut tree = Tree { steps: identity(), made: HashSet::new(), ruleset, last: Vec::new() };
    if plan.network != Network::Any {
        tree.steps.push(Step::OwnNetwork);
    }
    if let Network::Gateway { ports, addresses } = &plan.network {
        tree.steps.extend(
            addresses
                .iter()
                .enumerate()
                .map(|(index, &address)| Step::Address { label: format!("lo:{index}"), address }),
        );
        tree.steps.push(Step::NameServer);
        tree.steps.extend(ports.iter().copied().map(Step::Port));
    }
    tree.steps.push(Step::NewRoot);
    tree.devices()?;
    tree.processes(plan.max_processes)?;
    tree.own_folder(credential_file, shim_socket)?;
    for (index, mount) in plan.mounts.iter().enumerate() {
        tree.mount(mount, &plan.mounts[..index])?;
    }
    for (path, guard) in &plan.guards {
        tree.steps.push(Step::Guard { guard: *guard, at: relative(path)? });
    }
    tree.steps.extend(plan.lasts.then_some(Step::ShareRoot));
    tree.last.push(Step::Seal { at: c".".into() });
    tree.last.push(Step::Enter);

    let writable = plan.mounts.iter().filter(|mount| {
        matches!(mount.what, What::Host { access, .. } | What::Scratch(access) if access.write)
    });
    let rules = (writable.map(|mount| (mount.at.as_path(), landlock::WRITE)))
        .chain(plan.executable.folders.iter().map(|path| (path.as_path(), landlock::EXECUTE)))
        .chain([(Path::new("/dev"), landlock::WRITE), (Path::new(SOCKET), landlock::CONNECT)]);
    for (path, rights) in rules {
        tree.allow(path, rights)?;
    }

    let mut confine = vec![Step::DropCapabilities];
    confine.extend(settle(&plan.cwd, plan.max_processes, plan.max_open_files)?);
    tree.steps.append(&mut tree.last);
    Ok(Recipe { build: tree.steps, confine, ruleset: ruleset.fd.as_fd() })
}

/// The last steps before any sandbox's program.
pub fn settle<'a>(cwd: &Path, max_processes: u32, max_open_files: u32) -> Result<[Step<'a>; 4]> {
    Ok([
        // 1, not 0: the kernel takes 1 to mean no core dump through a pipe either.
        Step::Limit { resource: Resource::Core, most: 1 },
        Step::Limit { resource: Resource::Nproc, most: max_processes.into() },
        Step::ChangeFolder(c_path(cwd)?),
        Step::Limit { resource: Resource::Nofile, most: max_open_files.max(16).into() },
    ])
}

/// The caller keeps its user and group. Only a dumpable process may write its own maps.
fn identity<'a>() -> Vec<Step<'a>> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    vec![
        Step::Dumpable(true),
        Step::Set { file: c"/proc/self/setgroups", value: "deny".into() },
        Step::Set { file: c"/proc/self/uid_map", value: format!("{user} {user} 1") },
        Step::Set { file: c"/proc/self/gid_map", value: format!("{group} {group} 1") },
        Step::Dumpable(false),
    ]
}

struct Tree<'a> {
    steps: Vec<Step<'a>>,
    /// Steps that wait until everything is mounted.
    last: Vec<Step<'a>>,
    made: HashSet<&'a Path>,
    ruleset: &'a Ruleset,
}

impl<'a> Tree<'a> {
    fn devices(&mut self) -> Result<()> {
        let dev = Path::new("/dev");
        self.folders(dev)?;
        // Read-only still lets a device be written to, but keeps root from changing its mode.
        let flags = MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NOSUID;
        for device in DEVICES.map(|name| dev.join(name)) {
            let at = relative(&device)?;
            self.steps.push(Step::File { at: at.clone(), content: &[] });
            self.steps.push(Step::BindHost { source: c_path(&device)?, at, flags });
        }
        for (name, to) in DEVICE_LINKS {
            self.steps
                .push(Step::Link { at: relative(&dev.join(name))?, to: c_path(to.as_ref())? });
        }
        let terminals = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        self.filesystem(c"devpts", &[(c"ptmxmode", c"666")], "/dev/pts".as_ref(), terminals)?;
        self.scratch("/dev/shm".as_ref(), Access { write: true, code: false })
    }

    fn processes(&mut self, most: u32) -> Result<()> {
        // RLIMIT_NPROC does not bind root. Before Linux 6.14 this file is the whole machine's.
        if geteuid().is_root() && kernel_version() >= Some((6, 14)) {
            let value = most.saturating_add(RESERVED_PIDS).min(1 << 22).to_string();
            self.steps.push(Step::Set { file: c"/proc/sys/kernel/pid_max", value });
        }
        // `ptraceable` hides the first process, a copy of the supervisor. Read-only, because root
        // needs no capability to write much of /proc/sys.
        self.filesystem(
            c"proc",
            &[(c"hidepid", c"ptraceable")],
            "/proc".as_ref(),
            flags(Access::DATA),
        )
    }

    fn own_folder(
        &mut self,
        credential: Option<&'a [u8]>,
        socket: Option<BorrowedFd<'a>>,
    ) -> Result<()> {
        self.folders(super::INSIDE.as_ref())?;
        if let Some(content) = credential {
            self.steps.push(Step::File { at: relative(CREDENTIAL_FILE.as_ref())?, content });
        }
        if let Some(socket) = socket {
            let address = SocketAddrUnix::new(&SOCKET[1..]).cannot("name the shims' socket")?;
            self.steps.push(Step::Listen { socket, address });
        }
        Ok(())
    }

    fn mount(&mut self, mount: &'a Mount, earlier: &[Mount]) -> Result<()> {
        let at = relative(&mount.at)?;
        // A folder of the host brings its own mount points, and we make none in it.
        let in_host_folder = || {
            let mut around = earlier.iter().rev().filter(|outer| mount.at.starts_with(&outer.at));
            around.next().is_some_and(
                |outer| matches!(&outer.what, What::Host { source, .. } if *source == outer.at),
            )
        };
        let parent = mount.at.parent().unwrap_or(&mount.at);
        let step = match &mount.what {
            What::Host { source, access } => {
                if in_host_folder() {
                } else if source.is_dir() {
                    self.folders(&mount.at)?;
                } else {
                    self.folders(parent)?;
                    self.steps.push(Step::File { at: at.clone(), content: &[] });
                }
                // The private /tmp has to take mount points first.
                let late = !access.write && *source != mount.at && source.is_dir();
                self.last.extend(late.then(|| Step::Seal { at: at.clone() }));
                let flags = flags(Access { write: access.write || late, ..*access });
                Step::BindHost { source: c_path(source)?, at, flags }
            }
            What::Scratch(access) => return self.scratch(&mount.at, *access),
            What::File(content) => self.folders(parent).map(|()| Step::File { at, content })?,
            What::Link(to) => {
                self.folders(parent).and(c_path(to)).map(|to| Step::Link { at, to })?
            }
            What::Copy(from) => {
                Step::BindInside { from: relative(from)?, at, flags: flags(Access::DATA) }
            }
        };
        self.steps.push(step);
        Ok(())
    }

    fn scratch(&mut self, at: &'a Path, access: Access) -> Result<()> {
        if !access.write {
            self.last.push(Step::Seal { at: relative(at)? });
        }
        let flags = flags(Access { write: true, ..access });
        self.filesystem(c"tmpfs", &[(c"mode", c"700"), (c"size", c"25%")], at, flags)
    }

    fn filesystem(
        &mut self,
        kind: &'static CStr,
        options: Options,
        at: &'a Path,
        flags: MountAttrFlags,
    ) -> Result<()> {
        self.folders(at)?;
        self.steps.push(Step::Filesystem { kind, options, at: relative(at)?, flags });
        Ok(())
    }

    /// Makes `path` and the folders above it.
    fn folders(&mut self, path: &'a Path) -> Result<()> {
        if let Some(parent) = path.parent()
            && self.made.insert(path)
        {
            self.folders(parent)?;
            self.steps.push(Step::Folder { at: relative(path)? });
        }
        Ok(())
    }

    fn allow(&mut self, path: &Path, mut rights: u64) -> Result<()> {
        if rights == landlock::WRITE && path.is_file() {
            rights = landlock::WRITE_ONE_FILE;
        }
        rights &= self.ruleset.known;
        if rights != 0 {
            self.last.push(Step::Allow {
                ruleset: self.ruleset.fd.as_fd(),
                path: c_path(path)?,
                rights,
            });
        }
        Ok(())
    }
}

fn kernel_version() -> Option<(u32, u32)> {
    let name = nix::sys::utsname::uname().ok()?;
    let mut numbers = name.release().to_str()?.split(['.', '-']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

pub fn c_path(path: &Path) -> Result<CString> {
    CString::new(path.as_os_str().as_bytes()).cannot(format_args!("use the path {path:?}"))
}

pub fn relative(path: &Path) -> Result<CString> {
    c_path(path.strip_prefix("/").unwrap_or(path))
}
