//! Turns the number and the registers of a system call that names a file into its operation.
//!
//! A field named `address` or `buffer` points into the calling process's memory.

use std::path::PathBuf;

use nix::libc::{self, AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use rustix::io::{Errno, Result};

use super::tracee::{PATH_MAX, Tracee};

/// Some later calls take paths too, and are not decoded here.
pub const FIRST_UNKNOWN: u32 = 451;

#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: c_long = libc::SYS_renameat;
/// The libc crate does not name this call on ARM64.
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: c_long = 38;

/// A path, as `openat` and its relatives take it.
#[derive(Clone, Copy)]
pub struct PathArg {
    pub dirfd: i32,
    /// 0 stands for an empty path.
    pub address: u64,
    /// The call's `AT_*` flags.
    pub flags: i32,
}

pub enum FileOp {
    Open { flags: u32, mode: u32 },
    Stat { buffer: u64 },
    Statx { buffer: u64, mask: u32 },
    Access { mode: u32 },
    ReadLink { buffer: u64, size: u64 },
    MakeFolder { mode: u32 },
    MakeNode { mode: u32 },
    MakeSymlink { target_address: u64 },
    Link { existing: PathArg },
    Rename { to: PathArg, flags: u32 },
    Remove,
    Truncate { length: u64 },
    SetMode { mode: u32 },
    SetOwner { user: u32, group: u32 },
    SetTimes { address: u64 },
    ChangeFolder,
    Execute,
    MapCode,
}

impl PathArg {
    pub fn has_flag(self, flag: i32) -> bool {
        self.flags & flag != 0
    }

    /// Reads a path from the tracee's memory, and makes it absolute without following its symlinks.
    pub fn absolute(self, tracee: &Tracee) -> Result<PathBuf> {
        let mut path = PathBuf::new();
        if self.address != 0 {
            path = tracee.read_string(self.address)?.into();
        }
        if path.as_os_str().len() >= PATH_MAX {
            return Err(Errno::NAMETOOLONG);
        }
        if path.is_absolute() {
            return Ok(path);
        }
        let base_link = match self.dirfd {
            libc::AT_FDCWD => tracee.proc_path("cwd"),
            fd => tracee.proc_path(format_args!("fd/{fd}")),
        };
        if path.as_os_str().is_empty() {
            return if self.has_flag(libc::AT_EMPTY_PATH) {
                Ok(base_link)
            } else {
                Err(Errno::NOENT)
            };
        }
        let base = std::fs::read_link(base_link).map_err(|_| Errno::BADF)?;
        // The link of a pipe or a socket holds no path.
        if base.is_relative() {
            return Err(Errno::NOTDIR);
        }
        Ok(base.join(path))
    }

    fn with_flags(self, flags: i32) -> Self {
        Self { flags, ..self }
    }
}

pub fn decode(number: c_long, args: [u64; 6]) -> Option<(PathArg, FileOp)> {
    file_call(number, args).or_else(|| legacy_file_call(number, args))
}

fn file_call(number: c_long, args: [u64; 6]) -> Option<(PathArg, FileOp)> {
    use FileOp::*;
    let int = |index: usize| args[index] as u32;
    // Most of these calls begin with a folder and a path.
    let path = at(args[0], args[1]);
    let flagged = |index: usize| path.with_flags(args[index] as i32);
    Some(match number {
        libc::SYS_openat => (path, Open { flags: int(2), mode: int(3) }),
        libc::SYS_newfstatat => (flagged(3), Stat { buffer: args[2] }),
        libc::SYS_statx => (flagged(2), Statx { buffer: args[4], mask: int(3) }),
        libc::SYS_faccessat => (path, Access { mode: int(2) }),
        libc::SYS_faccessat2 => (flagged(3), Access { mode: int(2) }),
        libc::SYS_readlinkat => {
            (path.with_flags(AT_SYMLINK_NOFOLLOW), ReadLink { buffer: args[2], size: args[3] })
        }
        libc::SYS_mkdirat => (path, MakeFolder { mode: int(2) }),
        libc::SYS_mknodat => (path, MakeNode { mode: int(2) }),
        libc::SYS_symlinkat => (at(args[1], args[2]), MakeSymlink { target_address: args[0] }),
        libc::SYS_linkat => (at(args[2], args[3]), Link { existing: flagged(4) }),
        SYS_RENAMEAT => (path, Rename { to: at(args[2], args[3]), flags: 0 }),
        libc::SYS_renameat2 => (path, Rename { to: at(args[2], args[3]), flags: int(4) }),
        libc::SYS_unlinkat => (flagged(2), Remove),
        libc::SYS_truncate => (in_cwd(args[0]), Truncate { length: args[1] }),
        libc::SYS_fchmod => (open_file(args[0]), SetMode { mode: int(1) }),
        libc::SYS_fchmodat => (path, SetMode { mode: int(2) }),
        libc::SYS_fchown => (open_file(args[0]), SetOwner { user: int(1), group: int(2) }),
        libc::SYS_fchownat => (flagged(4), SetOwner { user: int(2), group: int(3) }),
        // With a null path, this is `futimens`.
        libc::SYS_utimensat if args[1] == 0 => (open_file(args[0]), SetTimes { address: args[2] }),
        libc::SYS_utimensat => (flagged(3), SetTimes { address: args[2] }),
        libc::SYS_chdir => (in_cwd(args[0]), ChangeFolder),
        libc::SYS_execve => (in_cwd(args[0]), Execute),
        // The filter sends this only for an executable mapping of a file.
        libc::SYS_mmap => (open_file(args[4]), MapCode),
        _ => return None,
    })
}

/// The calls from before `openat`, which newer architectures lack.
#[cfg(target_arch = "x86_64")]
fn legacy_file_call(number: c_long, args: [u64; 6]) -> Option<(PathArg, FileOp)> {
    use FileOp::*;
    const CREAT_FLAGS: u32 = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u32;
    let int = |index: usize| args[index] as u32;
    let path = in_cwd(args[0]);
    let link = path.with_flags(AT_SYMLINK_NOFOLLOW);
    Some(match number {
        libc::SYS_open => (path, Open { flags: int(1), mode: int(2) }),
        libc::SYS_creat => (path, Open { flags: CREAT_FLAGS, mode: int(1) }),
        libc::SYS_stat => (path, Stat { buffer: args[1] }),
        libc::SYS_lstat => (link, Stat { buffer: args[1] }),
        libc::SYS_access => (path, Access { mode: int(1) }),
        libc::SYS_readlink => (link, ReadLink { buffer: args[1], size: args[2] }),
        libc::SYS_mkdir => (path, MakeFolder { mode: int(1) }),
        libc::SYS_mknod => (path, MakeNode { mode: int(1) }),
        libc::SYS_symlink => (in_cwd(args[1]), MakeSymlink { target_address: args[0] }),
        libc::SYS_link => (in_cwd(args[1]), Link { existing: path }),
        libc::SYS_rename => (path, Rename { to: in_cwd(args[1]), flags: 0 }),
        libc::SYS_unlink => (path, Remove),
        libc::SYS_rmdir => (path.with_flags(libc::AT_REMOVEDIR), Remove),
        libc::SYS_chmod => (path, SetMode { mode: int(1) }),
        libc::SYS_chown => (path, SetOwner { user: int(1), group: int(2) }),
        libc::SYS_lchown => (link, SetOwner { user: int(1), group: int(2) }),
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn legacy_file_call(_: c_long, _: [u64; 6]) -> Option<(PathArg, FileOp)> {
    None
}

fn at(dirfd: u64, address: u64) -> PathArg {
    PathArg { dirfd: dirfd as i32, address, flags: 0 }
}

fn in_cwd(address: u64) -> PathArg {
    PathArg { dirfd: AT_FDCWD, address, flags: 0 }
}

fn open_file(fd: u64) -> PathArg {
    PathArg { dirfd: fd as i32, address: 0, flags: AT_EMPTY_PATH }
}
