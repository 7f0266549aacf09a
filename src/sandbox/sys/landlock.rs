//! Landlock's three system calls.
//!
//! The landlock crate is not used, because a ruleset is filled by two processes and the crate
//! cannot adopt one from a descriptor. The supervisor adds the host's files, pid1 adds the paths
//! that exist only in the sandbox, and a forked child that must not allocate enforces the result.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::LazyLock;

use nix::libc;
use rustix::io::Result;

use super::errno::check;

const CREATE_RULESET_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;

/// The kernel's Landlock ABI version, or 0 if it has no Landlock.
pub fn abi() -> u32 {
    static ABI: LazyLock<u32> = LazyLock::new(|| {
        // SAFETY: with this flag the kernel reads no memory.
        let version = unsafe {
            libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, CREATE_RULESET_VERSION)
        };
        u32::try_from(version).unwrap_or(0)
    });
    *ABI
}

pub fn create_ruleset(handled_access_fs: u64, scoped: u64) -> Result<OwnedFd> {
    #[repr(C)]
    struct RulesetAttr {
        handled_access_fs: u64,
        handled_access_net: u64,
        scoped: u64,
    }
    let attr = RulesetAttr { handled_access_fs, handled_access_net: 0, scoped };
    let size = size_of::<RulesetAttr>();
    // SAFETY: the kernel reads `size` bytes of `attr`.
    let fd = check(unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, &raw const attr, size, 0u32)
    })?;
    // SAFETY: the kernel has just created this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

pub fn add_rule(ruleset: BorrowedFd, beneath: BorrowedFd, allowed_access: u64) -> Result<()> {
    #[repr(C, packed)]
    struct PathBeneathAttr {
        allowed_access: u64,
        parent_fd: RawFd,
    }
    let rule = PathBeneathAttr { allowed_access, parent_fd: beneath.as_raw_fd() };
    let fd = ruleset.as_raw_fd();
    // SAFETY: for this type of rule the kernel reads one `PathBeneathAttr`.
    check(unsafe {
        libc::syscall(libc::SYS_landlock_add_rule, fd, RULE_PATH_BENEATH, &raw const rule, 0u32)
    })?;
    Ok(())
}

/// Enforces `ruleset` on the calling thread and its future children. It does not allocate.
pub fn restrict_self(ruleset: BorrowedFd) -> Result<()> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0u32) })?;
    Ok(())
}
