//! Makes mounts, in pid1, both while the sandbox is built and while it runs.
//!
//! The agent can change files meanwhile, so no path here is resolved through a symlink.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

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
use crate::sandbox::sys;
use crate::sandbox::sys::mount::Depth;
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
                let flags = flags_for(Access { write: true, code });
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
}

impl Roots {
    /// Mounts an empty root over `/`.
    pub fn create() -> Result<Self> {
        let host = fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let sandbox = new_mount("tmpfs", &[("mode", "755")], NO_PROGRAMS)?;
        mount::move_mount(&sandbox, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        Ok(Self { host, sandbox })
    }

    pub fn protect(&self, path: &Path, protection: Protection) -> Result<()> {
        let tree = self.tree_for(protection);
        let path = below_root(path);
        let data = flags_for(Access::DATA);
        let mount = match protection {
            Protection::NoRename | Protection::ReadOnly => {
                clone_tree(tree, path, flags_for(Access::CODE))?
            }
            // The cover is a device on a `nodev` mount. Opening it fails, and git does not record it.
            Protection::CoveredFile => clone_tree(self.host.as_fd(), Path::new("dev/null"), data)?,
            // The cover is a folder that nobody may enter.
            Protection::CoveredFolder => new_mount("tmpfs", &[("mode", "0")], data)?,
        };
        attach(mount, tree, path)
    }

    /// Applies `protection` unless it is in place. A protection is lost when its file is replaced from outside
    /// the sandbox, as an editor does when it saves.
    pub fn ensure_protected(&self, path: &Path, protection: Protection) -> Result<()> {
        let entry = match open_exactly(self.tree_for(protection), below_root(path)) {
            // The file has gone since the scan.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()),
            other => other?,
        };
        if is_in_place(&entry, protection)? {
            return Ok(());
        }
        self.protect(path, protection)
    }

    /// A mount point cannot be renamed, wherever in the namespace the mount is. So a pin is mounted
    /// in the host's tree, out of sight, and files still move freely in and out of a pinned folder.
    fn tree_for(&self, protection: Protection) -> BorrowedFd<'_> {
        if protection == Protection::NoRename { self.host.as_fd() } else { self.sandbox.as_fd() }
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

/// Opens the folder in which the sandbox's `path` is to be created, and returns the last name too.
/// Other sandboxes write to the same `/tmp`, and an absolute symlink there would lead to the host.
pub fn open_parent<'a>(root: BorrowedFd, path: &'a Path) -> Result<(OwnedFd, &'a OsStr)> {
    let parent = path.parent().ok_or(Errno::INVAL)?;
    let name = path.file_name().ok_or(Errno::INVAL)?;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder =
        fs::openat2(root, below_root(parent), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    Ok((folder, name))
}

/// Returns a copy of the mounts at and below `path`, with `flags` set on all of them.
pub fn clone_tree(base: BorrowedFd, path: &Path, flags: MountAttrFlags) -> Result<OwnedFd> {
    let how =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = mount::open_tree(open_exactly(base, path)?, "", how)?;
    sys::mount::restrict(tree.as_fd(), flags, Depth::Recursive)?;
    Ok(tree)
}

pub fn attach(tree: OwnedFd, base: BorrowedFd, path: &Path) -> Result<()> {
    let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, "", open_exactly(base, path)?, "", how)
}

fn new_mount(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (name, value) in options {
        mount::fsconfig_set_string(&context, *name, *value)?;
    }
    mount::fsconfig_create(&context)?;
    mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)
}
