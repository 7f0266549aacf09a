//! Turns an outline, and then a plan, into the steps that the first process carries out.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::{CString, OsString};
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

/// The steps for one sandbox, so far.
#[derive(Default)]
pub struct Recipe {
    pub steps: Vec<Step<'static>>,
    /// Those that were mounted ahead of the plan.
    mounts: Vec<Mount>,
    /// Steps that wait until everything is mounted.
    last: Vec<Step<'static>>,
    made: HashSet<OsString>,
}

impl Recipe {
    /// What every sandbox of that outline has.
    pub fn groundwork(outline: Outline) -> Result<Self> {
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
        let mut recipe = Self { steps, ..Self::default() };
        // RLIMIT_NPROC does not bind root. Before Linux 6.14 this file is the whole machine's.
        if user == 0 && kernel_version() >= Some((6, 14)) {
            let most = outline.max_processes.saturating_add(RESERVED_PIDS).min(1 << 22);
            recipe.steps.push(set("/proc/sys/kernel/pid_max", &most.to_string())?);
        }
        recipe.steps.extend(outline.own_network.then_some(Step::Loopback));
        recipe.steps.push(Step::NewRoot);
        recipe.devices()?;
        recipe.filesystem(Filesystem::Processes, "/proc".as_ref())?;
        recipe.folders(INSIDE.as_ref())?;
        recipe.steps.extend(outline.shims.then_some(Step::Shims));
        recipe.steps.push(Step::BarCapabilities);
        Ok(recipe)
    }

    /// Adds those that a plan is expected to begin with.
    pub fn mount_ahead(&mut self, mounts: Vec<Mount>) -> Result<()> {
        self.mount_rest(&mounts)?;
        self.mounts = mounts;
        Ok(())
    }

    pub fn leads_to(&self, plan: &Plan) -> bool {
        plan.mounts.starts_with(&self.mounts)
    }

    /// All the steps, for a plan that it leads to. The first process stays outside Landlock.
    pub fn finish<'a>(
        mut self,
        plan: &Plan,
        credential_file: Option<&'a [u8]>,
        ruleset: &Ruleset,
    ) -> Result<Vec<Step<'a>>> {
        self.mount_rest(&plan.mounts)?;
        let mut steps = self.steps;
        if let Network::Gateway { ports, addresses } = &plan.network {
            for (index, &address) in addresses.iter().enumerate() {
                steps.push(Step::Address { label: text(format!("lo:{index}"))?, address });
            }
            steps.push(Step::NameServer);
            steps.extend(ports.iter().copied().map(Step::Port));
        }
        if let Some(content) = credential_file {
            steps.push(Step::File {
                at: relative(CREDENTIAL_FILE.as_ref())?,
                content: content.into(),
            });
        }
        for (path, guard) in &plan.guards {
            steps.push(Step::Guard { guard: *guard, at: relative(path)? });
        }
        steps.extend(plan.lasts.then_some(Step::ShareRoot));
        steps.extend(self.last);
        steps.extend([Step::Seal { at: text(".")? }, Step::Enter]);

        let writable = plan.mounts.iter().filter(|mount| {
            matches!(mount.what, What::Host { access, .. } | What::Scratch(access) if access.write)
        });
        let rules = (writable.map(|mount| (mount.at.as_path(), landlock::WRITE)))
            .chain(plan.executable.folders.iter().map(|path| (path.as_path(), landlock::EXECUTE)))
            .chain([(Path::new("/dev"), landlock::WRITE), (Path::new(SOCKET), landlock::CONNECT)]);
        for (path, rights) in rules {
            steps.push(Step::Allow { path: text(path)?, rights: rights & ruleset.known });
        }
        Ok(steps)
    }

    fn devices(&mut self) -> Result<()> {
        let dev = Path::new("/dev");
        self.folders(dev)?;
        for device in DEVICES.map(|name| dev.join(name)) {
            self.steps.push(Step::File { at: relative(&device)?, content: Cow::default() });
            self.steps.push(Step::Device { source: text(&device)?, at: relative(&device)? });
        }
        for (name, to) in DEVICE_LINKS {
            self.steps.push(Step::Link { at: relative(&dev.join(name))?, to: text(to)? });
        }
        self.filesystem(Filesystem::Terminals, "/dev/pts".as_ref())?;
        self.filesystem(Filesystem::Scratch { code: false }, "/dev/shm".as_ref())
    }

    /// Those of `all` that were not mounted ahead.
    fn mount_rest(&mut self, all: &[Mount]) -> Result<()> {
        (self.mounts.len()..all.len()).try_for_each(|index| self.mount(&all[index], &all[..index]))
    }

    fn mount(&mut self, mount: &Mount, earlier: &[Mount]) -> Result<()> {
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
                    self.steps
                        .push(Step::File { at: relative(&mount.at)?, content: Cow::default() });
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
            What::File(content) => {
                self.folders(parent).map(|()| Step::File { at, content: content.clone().into() })?
            }
            What::Link(to) => self.folders(parent).and(text(to)).map(|to| Step::Link { at, to })?,
            What::Copy(from) => Step::BindInside { from: relative(from)?, at },
        };
        self.steps.push(step);
        Ok(())
    }

    fn filesystem(&mut self, kind: Filesystem, at: &Path) -> Result<()> {
        self.folders(at)?;
        self.steps.push(Step::Filesystem { kind, at: relative(at)? });
        Ok(())
    }

    /// Makes `path` and the folders above it.
    fn folders(&mut self, path: &Path) -> Result<()> {
        if let Some(parent) = path.parent()
            && self.made.insert(path.into())
        {
            self.folders(parent)?;
            self.steps.push(Step::Folder { at: relative(path)? });
        }
        Ok(())
    }
}

/// The last steps before any sandbox's program, in the process that becomes it.
pub fn confine(cwd: &Path, processes: u32, open_files: u32) -> Result<Vec<Step<'static>>> {
    let enter = Step::ChangeFolder(text(cwd)?);
    Ok(vec![Step::DropCapabilities, enter, Step::Limits { processes, open_files }])
}

fn set(file: &str, value: &str) -> Result<Step<'static>> {
    Ok(Step::Set { file: text(file)?, value: text(value)? })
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
