//! Makes mounts, in pid1, both while the sandbox is built and while it runs.
//!
//! The agent can change files meanwhile, so no path here is resolved through a symlink.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{
    self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatVfsMountFlags, StatxAttributes,
    StatxFlags,
};
use rustix::io::{Errno, Result};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};
use serde::{Deserialize, Serialize};

use crate::policy::{Access, Protection};
use crate::sandbox::requests::Requests;
use crate::sandbox::sys;
use crate::sandbox::sys::mount::Depth;
use crate::sandbox::wire_guards::{WireGuards, WireSubstitution};
use crate::sandbox::wire_path::below_root;

/// A new file system that belongs to one sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Filesystem {
    Devpts,
    Proc,
    /// An empty folder in memory. Unless `code` is set, it is mounted `noexec`.
    Scratch {
        code: bool,
    },
}

impl Filesystem {
    /// Returns a mount that is not attached anywhere yet.
    pub fn create(self) -> Result<OwnedFd> {
        match self {
            Self::Devpts => new_mount("devpts", &[("ptmxmode", "666")], NO_PROGRAMS),
            // `ptraceable` hides pid1. The mount is read-only because root needs no capability to
            // write to much of /proc/sys.
            Self::Proc => new_mount("proc", &[("hidepid", "ptraceable")], flags_for(Access::DATA)),
            Self::Scratch { code } => {
                let flags = flags_for(Access { code, ..Access::ALL });
                new_mount("tmpfs", &[("mode", "700"), ("size", "25%")], flags)
            }
        }
    }
}

const NO_PROGRAMS: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NOEXEC);

/// The two trees in the sandbox's mount namespace. Only pid1 holds these descriptors.
pub struct Roots {
    /// The namespace's copy of the host's tree, which the sandbox's root covers.
    host: OwnedFd,
    pub sandbox: OwnedFd,
    /// Each mount, by its path in the sandbox. A path in one is resolved from
    /// there, because the agent can move the folders above it that lie in its home folder.
    anchors: BTreeMap<PathBuf, OwnedFd>,
}

impl Roots {
    /// Mounts an empty root over `/`.
    pub fn create() -> Result<Self> {
        let host = fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let sandbox = new_mount("tmpfs", &[("mode", "755")], NO_PROGRAMS)?;
        mount::move_mount(&sandbox, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        Ok(Self { host, sandbox, anchors: BTreeMap::new() })
    }

    pub fn mount(&mut self, tree: OwnedFd, at: &Path) -> Result<()> {
        attach(&tree, &self.open(at)?)?;
        self.anchors.insert(at.to_owned(), tree);
        Ok(())
    }

    /// Opens exactly the sandbox's entry at `path`.
    pub fn open(&self, path: &Path) -> Result<OwnedFd> {
        let Some((top, anchor)) =
            path.ancestors().find_map(|level| self.anchors.get_key_value(level))
        else {
            return open_exactly(self.sandbox.as_fd(), below_root(path));
        };
        match path.strip_prefix(top) {
            Ok(rest) if top != path => open_exactly(anchor.as_fd(), rest),
            _ => rustix::io::fcntl_dupfd_cloexec(anchor, 0),
        }
    }

    /// Opens the folder in which the sandbox's `path` is to be created, and returns the last name too.
    pub fn open_parent<'a>(&self, path: &'a Path) -> Result<(OwnedFd, &'a OsStr)> {
        let folder = self.open(path.parent().ok_or(Errno::INVAL)?)?;
        Ok((folder, path.file_name().ok_or(Errno::INVAL)?))
    }

    pub fn protect(&self, path: &Path, protection: Protection) -> Result<()> {
        self.mount_on(&self.entry_for(path, protection)?, protection)
    }

    /// Mounts the copy, unless it is in place.
    pub fn substitute(
        &self,
        WireSubstitution { at, source, access }: &WireSubstitution,
    ) -> Result<()> {
        let (entry, copy) = (self.open(at)?, self.open_on_host(source)?);
        let (there, wanted) = (fs::fstat(&entry)?, fs::fstat(&copy)?);
        if (there.st_dev, there.st_ino) == (wanted.st_dev, wanted.st_ino) {
            return Ok(());
        }
        attach(&clone_tree(&copy, flags_for(*access))?, &entry)
    }

    fn ensure_protected(&self, path: &Path, protection: Protection) -> Result<()> {
        let entry = self.entry_for(path, protection)?;
        if is_in_place(&entry, protection)? {
            return Ok(());
        }
        self.mount_on(&entry, protection)
    }

    /// A mount point cannot be renamed, wherever in the namespace the mount is. So that mount goes
    /// into the host's tree, out of sight, and files still move freely in and out of the folder.
    fn entry_for(&self, path: &Path, protection: Protection) -> Result<OwnedFd> {
        if protection == Protection::NoRename { self.open_on_host(path) } else { self.open(path) }
    }

    fn open_on_host(&self, path: &Path) -> Result<OwnedFd> {
        open_exactly(self.host.as_fd(), below_root(path))
    }

    fn mount_on(&self, entry: &OwnedFd, protection: Protection) -> Result<()> {
        let data = flags_for(Access::DATA);
        let mount = match protection {
            Protection::NoRename | Protection::ReadOnly => {
                clone_tree(entry, flags_for(Access::CODE))?
            }
            // The cover is a device on a `nodev` mount. Opening it fails, and git does not record it.
            Protection::CoveredFile => {
                clone_tree(&self.open_on_host(Path::new("/dev/null"))?, data)?
            }
            // The cover is a folder that nobody may enter.
            Protection::CoveredFolder => new_mount("tmpfs", &[("mode", "0")], data)?,
        };
        attach(&mount, entry)
    }
}

impl Requests for Roots {
    /// A guard is lost when its file is replaced from outside the sandbox, as an editor does when it
    /// saves.
    fn guard(&self, guards: &WireGuards) -> Result<()> {
        let unless_gone = |path: &Path, done: Result<()>| match done {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if self.open(path).is_err() => Ok(()),
            other => other,
        };
        for (path, protection) in &guards.protections {
            unless_gone(path, self.ensure_protected(path, *protection))?;
        }
        guards.substitutions.iter().try_for_each(|one| unless_gone(&one.at, self.substitute(one)))
    }

    fn changeable_entry(&self, path: &Path) -> Result<(OwnedFd, OsString)> {
        let (folder, name) = self.open_parent(path)?;
        if fs::fstatvfs(&folder)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
            return Err(Errno::ROFS);
        }
        let status = fs::statx(&folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::TYPE)?;
        if status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
            return Err(Errno::BUSY);
        }
        Ok((folder, name.to_owned()))
    }

    fn servers(&self, port: u16) -> Vec<SocketAddr> {
        vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
    }
}

fn is_in_place(entry: &OwnedFd, protection: Protection) -> Result<bool> {
    let status = fs::statx(entry, "", AtFlags::EMPTY_PATH, StatxFlags::TYPE | StatxFlags::MODE)?;
    if !status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
        return Ok(false);
    }
    let is_read_only = fs::fstatvfs(entry)?.f_flag.contains(StatVfsMountFlags::RDONLY);
    let is_device = FileType::from_raw_mode(status.stx_mode.into()) == FileType::CharacterDevice;
    Ok(match protection {
        Protection::NoRename => true,
        Protection::ReadOnly => is_read_only,
        Protection::CoveredFile => is_read_only && is_device,
        Protection::CoveredFolder => is_read_only && status.stx_mode & 0o777 == 0,
    })
}

pub fn flags_for(access: Access) -> MountAttrFlags {
    let mut flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    flags.set(MountAttrFlags::MOUNT_ATTR_RDONLY, !access.write);
    flags.set(MountAttrFlags::MOUNT_ATTR_NOEXEC, !access.code);
    flags
}

/// Opens exactly the entry that the spec names. It fails if a folder on the way has become a symlink.
pub fn open_exactly(base: BorrowedFd, path: &Path) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(base, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Returns a copy of the mounts at and below `entry`, with `flags` set on all of them.
pub fn clone_tree(entry: &OwnedFd, flags: MountAttrFlags) -> Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let tree = mount::open_tree(entry, "", how)?;
    sys::mount::restrict(tree.as_fd(), flags, Depth::Recursive)?;
    Ok(tree)
}

pub fn attach(tree: &OwnedFd, on: &OwnedFd) -> Result<()> {
    let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, "", on, "", how)
}

fn new_mount(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (name, value) in options {
        mount::fsconfig_set_string(&context, *name, *value)?;
    }
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)
}
