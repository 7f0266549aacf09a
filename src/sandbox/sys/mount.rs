//! Namespaces and mount attributes.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::libc;
use rustix::io::Result;
use rustix::mount::MountAttrFlags;

use super::errno::check;

/// Whether a change also applies to the mounts below.
#[derive(Clone, Copy)]
pub enum Depth {
    OneMount,
    Recursive,
}

/// Moves this process into new mount and IPC namespaces, and optionally a new network namespace.
pub fn unshare(network: bool) -> Result<()> {
    let mut flags = libc::CLONE_NEWNS | libc::CLONE_NEWIPC;
    if network {
        flags |= libc::CLONE_NEWNET;
    }
    // SAFETY: the call takes no pointer, and these flags leave the descriptor table shared.
    check(unsafe { libc::unshare(flags) })?;
    Ok(())
}

/// Sets `flags` on a mount. It also makes the mount private, because whatever the host mounted
/// there later would otherwise appear in the sandbox without those flags.
pub fn restrict(mount: BorrowedFd, flags: MountAttrFlags, depth: Depth) -> Result<()> {
    #[repr(C)]
    struct MountAttr {
        set: u64,
        clear: u64,
        propagation: u64,
        user_namespace: u64,
    }
    let attr = MountAttr {
        set: flags.bits().into(),
        clear: 0,
        propagation: libc::MS_PRIVATE,
        user_namespace: 0,
    };
    let at_flags = match depth {
        Depth::OneMount => libc::AT_EMPTY_PATH,
        Depth::Recursive => libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
    };
    let fd = mount.as_raw_fd();
    let size = size_of::<MountAttr>();
    // SAFETY: the kernel reads an empty C string and `size` bytes of `attr`.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), at_flags, &raw const attr, size)
    })?;
    Ok(())
}
