//! Turns an outline, and then a plan, into the steps that the first process carries out.

use std::collections::HashSet;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::process::{getegid, geteuid};

use super::landlock::{self, Ruleset};
use super::mount::Filesystem;
use super::step::{Step, Text};
use super::{Access, CREDENTIAL_FILE, INSIDE, Mount, Network, Outline, Plan, SOCKET, What};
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

/// What every sandbox of that outline has.
pub fn groundwork(outline: Outline) -> Result<Vec<Step<'static>>> {
    // The caller keeps its user and group. Only a dumpable process may write its own maps.
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let steps = vec![
        Step::Dumpable(true),
        set("/proc/self/setgroups", "deny")?,
        set("/proc/self/uid_map", &format!("{user} {user} 1"))?,
        set("/proc/self/gid_map", &format!("{group} {group} 1"))?,
        Step::Dumpable(false),
        Step::Namespaces { network: outline.own_network },
    ];
    let mut tree = Tree { steps, ..Tree::default() };
    // RLIMIT_NPROC does not bind root. Before Linux 6.14 this file is the whole machine's.
    if user == 0 && kernel_version() >= Some((6, 14)) {
        let most = outline.max_processes.saturating_add(RESERVED_PIDS).min(1 << 22);
        tree.steps.push(set("/proc/sys/kernel/pid_max", &most.to_string())?);
    }
    tree.steps.extend(outline.own_network.then_some(Step::Loopback));
    tree.steps.push(Step::NewRoot);
    tree.devices()?;
    tree.filesystem(Filesystem::Processes, "/proc".as_ref())?;
    tree.folders(INSIDE.as_ref())?;
    tree.steps.extend(outline.shims.then_some(Step::Shims));
    tree.steps.push(Step::BarCapabilities);
    Ok(tree.steps)
}

/// What follows the groundwork. The first process, which runs both, stays outside Landlock.
pub fn build<'a>(
    plan: &'a Plan,
    credential_file: Option<&'a [u8]>,
    ruleset: &Ruleset,
) -> Result<Vec<Step<'a>>> {
    let mut tree = Tree { steps: vec![Step::Detach], ..Tree::default() };
    if let Network::Gateway { ports, addresses } = &plan.network {
        for (index, &address) in addresses.iter().enumerate() {
            tree.steps.push(Step::Address { label: text(format!("lo:{index}"))?, address });
        }
        tree.steps.push(Step::NameServer);
        tree.steps.extend(ports.iter().copied().map(Step::Port));
    }
    if let Some(content) = credential_file {
        tree.steps.push(Step::File { at: relative(CREDENTIAL_FILE.as_ref())?, content });
    }
    for (index, mount) in plan.mounts.iter().enumerate() {
        tree.mount(mount, &plan.mounts[..index])?;
    }
    for (path, guard) in &plan.guards {
        tree.steps.push(Step::Guard { guard: *guard, at: relative(path)? });
    }
    tree.steps.extend(plan.lasts.then_some(Step::ShareRoot));
    tree.steps.append(&mut tree.last);
    tree.steps.extend([Step::Seal { at: text(".")? }, Step::Enter]);

    let writable = plan.mounts.iter().filter(|mount| {
        matches!(mount.what, What::Host { access, .. } | What::Scratch(access) if access.write)
    });
    let rules = (writable.map(|mount| (mount.at.as_path(), landlock::WRITE)))
        .chain(plan.executable.folders.iter().map(|path| (path.as_path(), landlock::EXECUTE)))
        .chain([(Path::new("/dev"), landlock::WRITE), (Path::new(SOCKET), landlock::CONNECT)]);
    for (path, mut rights) in rules {
        if rights == landlock::WRITE && path.is_file() {
            rights = landlock::WRITE_ONE_FILE;
        }
        rights &= ruleset.known;
        if rights != 0 {
            tree.steps.push(Step::Allow { path: text(path)?, rights });
        }
    }
    Ok(tree.steps)
}

/// The last steps before any sandbox's program, in the process that becomes it.
pub fn confine(cwd: &Path, processes: u32, open_files: u32) -> Result<Vec<Step<'static>>> {
    let enter = Step::ChangeFolder(text(cwd)?);
    Ok(vec![Step::DropCapabilities, enter, Step::Limits { processes, open_files }])
}

fn set(file: &str, value: &str) -> Result<Step<'static>> {
    Ok(Step::Set { file: text(file)?, value: text(value)? })
}

#[derive(Default)]
struct Tree<'a> {
    steps: Vec<Step<'a>>,
    /// Steps that wait until everything is mounted.
    last: Vec<Step<'a>>,
    made: HashSet<&'a OsStr>,
}

impl<'a> Tree<'a> {
    fn devices(&mut self) -> Result<()> {
        let dev = Path::new("/dev");
        self.folders(dev)?;
        for device in DEVICES.map(|name| dev.join(name)) {
            self.steps.push(Step::File { at: relative(&device)?, content: &[] });
            self.steps.push(Step::Device { source: text(&device)?, at: relative(&device)? });
        }
        for (name, to) in DEVICE_LINKS {
            self.steps.push(Step::Link { at: relative(&dev.join(name))?, to: text(to)? });
        }
        self.filesystem(Filesystem::Terminals, "/dev/pts".as_ref())?;
        self.filesystem(Filesystem::Scratch { code: false }, "/dev/shm".as_ref())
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
                    self.steps.push(Step::File { at: relative(&mount.at)?, content: &[] });
                }
                // The private /tmp has to take mount points first.
                let late = !access.write && *source != mount.at && source.is_dir();
                if late {
                    self.last.push(Step::Seal { at: relative(&mount.at)? });
                }
                let access = Access { write: access.write || late, ..*access };
                Step::BindHost { source: text(source)?, at, access }
            }
            What::Scratch(access) => {
                self.last.extend((!access.write).then_some(Step::Seal { at }));
                return self.filesystem(Filesystem::Scratch { code: access.code }, &mount.at);
            }
            What::File(content) => self.folders(parent).map(|()| Step::File { at, content })?,
            What::Link(to) => self.folders(parent).and(text(to)).map(|to| Step::Link { at, to })?,
            What::Copy(from) => Step::BindInside { from: relative(from)?, at },
        };
        self.steps.push(step);
        Ok(())
    }

    fn filesystem(&mut self, kind: Filesystem, at: &'a Path) -> Result<()> {
        self.folders(at)?;
        self.steps.push(Step::Filesystem { kind, at: relative(at)? });
        Ok(())
    }

    /// Makes `path` and the folders above it.
    fn folders(&mut self, path: &'a Path) -> Result<()> {
        if let Some(parent) = path.parent()
            && self.made.insert(path.as_os_str())
        {
            self.folders(parent)?;
            self.steps.push(Step::Folder { at: relative(path)? });
        }
        Ok(())
    }
}

fn kernel_version() -> Option<(u32, u32)> {
    let name = nix::sys::utsname::uname().ok()?;
    let mut numbers = name.release().to_str()?.split(['.', '-']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

pub fn text(path: impl AsRef<Path>) -> Result<Text<'static>> {
    let path = path.as_ref();
    let text = CString::new(path.as_os_str().as_bytes());
    Ok(Text(text.cannot(format_args!("use the path {path:?}"))?.into_bytes_with_nul().into()))
}

pub fn relative(path: &Path) -> Result<Text<'static>> {
    text(path.strip_prefix("/").unwrap_or(path))
}
