//! Makes mounts, while a sandbox is built and while it runs. Nothing here allocates.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{
    self, AtFlags, FileType, Mode, OFlags, ResolveFlags, StatVfsMountFlags, StatxAttributes,
    StatxFlags,
};
use rustix::io::{Errno, Result};
use rustix::mount::{self, MountAttrFlags, MoveMountFlags, OpenTreeFlags};

use super::{Access, Guard, sys};

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Filesystem {
    Root,
    Terminals,
    Processes,
    Scratch {
        code: bool,
    },
    /// A folder that nobody can enter.
    Closed,
}

impl Filesystem {
    pub fn make(self) -> Result<OwnedFd> {
        let plain = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        let (kind, options, flags): (_, &[_], _) = match self {
            Self::Root => (c"tmpfs", &[(c"mode", c"755")], plain),
            Self::Terminals => (c"devpts", &[(c"ptmxmode", c"666")], plain),
            // `ptraceable` hides the first process, a copy of the supervisor. Read-only, because
            // root needs no capability to write much of /proc/sys.
            Self::Processes => (c"proc", &[(c"hidepid", c"ptraceable")], flags(Access::DATA)),
            Self::Scratch { code } => {
                let options = &[(c"mode", c"700"), (c"size", c"25%")];
                (c"tmpfs", options, flags(Access { write: true, code }))
            }
            Self::Closed => (c"tmpfs", &[(c"mode", c"0")], flags(Access::DATA)),
        };
        let context = mount::fsopen(kind, mount::FsOpenFlags::empty())?;
        for (name, value) in options {
            mount::fsconfig_set_string(&context, *name, *value)?;
        }
        mount::fsconfig_create(&context)?;
        mount::fsmount(&context, mount::FsMountFlags::empty(), flags)
    }
}

/// Both are in the sandbox's mount namespace. Only its first process holds them.
pub struct Roots {
    pub host: OwnedFd,
    pub new: OwnedFd,
}

impl Roots {
    pub fn guard(&self, guard: Guard, at: &CStr) -> Result<()> {
        let base = self.base(guard);
        let cover = match guard {
            Guard::Pinned | Guard::Frozen => copy(base, at, flags(Access::CODE)),
            // A device on a `nodev` mount: opening it fails, and git cannot record it.
            Guard::HiddenFile => copy(self.host.as_fd(), c"dev/null", flags(Access::DATA)),
            Guard::HiddenFolder => Filesystem::Closed.make(),
        };
        attach(cover?, base, at)
    }

    /// Like `guard`, unless it is there already. Replacing a file from outside removes its guard.
    pub fn renew(&self, guard: Guard, at: &CStr) -> Result<()> {
        let entry = match exactly(self.base(guard), at) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()), // gone meanwhile
            entry => entry?,
        };
        let found =
            fs::statx(&entry, c"", AtFlags::EMPTY_PATH, StatxFlags::TYPE | StatxFlags::MODE)?;
        let is_mount = found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        let is_sealed =
            is_mount && fs::fstatvfs(&entry)?.f_flag.contains(StatVfsMountFlags::RDONLY);
        let holds = match guard {
            Guard::Pinned => is_mount,
            Guard::Frozen => is_sealed,
            Guard::HiddenFile => {
                is_sealed
                    && FileType::from_raw_mode(found.stx_mode.into()) == FileType::CharacterDevice
            }
            Guard::HiddenFolder => is_sealed && found.stx_mode & 0o777 == 0,
        };
        if holds { Ok(()) } else { self.guard(guard, at) }
    }

    /// A mount point cannot be moved, wherever in the namespace the mount is. So a pin goes into
    /// the host's tree, out of sight, and files still move freely in and out of a pinned folder.
    fn base(&self, guard: Guard) -> BorrowedFd<'_> {
        if guard == Guard::Pinned { self.host.as_fd() } else { self.new.as_fd() }
    }
}

pub fn flags(access: Access) -> MountAttrFlags {
    let mut flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    flags.set(MountAttrFlags::MOUNT_ATTR_RDONLY, !access.write);
    flags.set(MountAttrFlags::MOUNT_ATTR_NOEXEC, !access.code);
    flags
}

/// Opens the very entry that the plan names. A symlink put in since then leads nowhere.
pub fn exactly(base: BorrowedFd, path: &CStr) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(base, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Has `make` add the last name of `path` to the very folder that the rest names. Other sandboxes
/// write to the same /tmp, and an absolute link there would lead to the host's files.
pub fn create<T>(
    root: BorrowedFd,
    path: &CStr,
    make: impl FnOnce(BorrowedFd, &CStr) -> Result<T>,
) -> Result<T> {
    let Some(slash) = path.to_bytes().iter().rposition(|&byte| byte == b'/') else {
        return make(root, path);
    };
    let mut folder = [0; 4096];
    folder.get_mut(..=slash).ok_or(Errno::NAMETOOLONG)?.copy_from_slice(&path.to_bytes()[..=slash]);
    let folder = CStr::from_bytes_until_nul(&folder).map_err(|_| Errno::NAMETOOLONG)?;
    make(exactly(root, folder)?.as_fd(), &path[slash + 1..])
}

pub fn copy(base: BorrowedFd, path: &CStr, flags: MountAttrFlags) -> Result<OwnedFd> {
    let how =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH;
    let tree = mount::open_tree(exactly(base, path)?, c"", how)?;
    sys::restrict_mount(tree.as_fd(), flags, true)?;
    Ok(tree)
}

pub fn attach(tree: OwnedFd, root: BorrowedFd, at: &CStr) -> Result<()> {
    let how = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(tree, c"", exactly(root, at)?, c"", how)
}
