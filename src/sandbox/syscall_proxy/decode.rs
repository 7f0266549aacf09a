//! Turns a system call's number and registers into the operation that it asks for.
//!
//! The filter sends the proxy every call that is decoded here. A field named `address` or `buffer`
//! points into the calling process's memory.

use nix::libc::{self, AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};

/// As a target of `kill`, every process that the caller may signal.
pub const EVERY_PROCESS: i32 = -1;

#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: c_long = libc::SYS_renameat;
/// The libc crate does not name this call on ARM64.
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: c_long = 38;

pub enum Op {
    File(PathArg, FileOp),
    CreateSocket(NewSocket),
    Connect,
    Bind,
    Listen,
    SetSigchldAction {
        address: u64,
    },
    /// `target` is as `kill` takes it: a process, or a group if it is negative.
    ActOnProcess {
        target: i32,
    },
}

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

/// The arguments of `socket` or `socketpair`.
pub struct NewSocket {
    pub family: i32,
    /// The type, with flags such as `SOCK_CLOEXEC`.
    pub type_and_flags: i32,
    pub protocol: i32,
    pub is_pair: bool,
}

impl PathArg {
    pub fn has_flag(self, flag: i32) -> bool {
        self.flags & flag != 0
    }

    fn with_flags(self, flags: i32) -> Self {
        Self { flags, ..self }
    }
}

/// Returns `None` for a call that the proxy has nothing to do with.
pub fn decode(number: c_long, args: [u64; 6]) -> Option<Op> {
    if let Some((path, op)) = file_call(number, args).or_else(|| legacy_file_call(number, args)) {
        return Some(Op::File(path, op));
    }
    socket_call(number, args).or_else(|| process_call(number, args))
}

fn socket_call(number: c_long, args: [u64; 6]) -> Option<Op> {
    Some(match number {
        libc::SYS_socket | libc::SYS_socketpair => Op::CreateSocket(NewSocket {
            family: args[0] as i32,
            type_and_flags: args[1] as i32,
            protocol: args[2] as i32,
            is_pair: number == libc::SYS_socketpair,
        }),
        libc::SYS_connect => Op::Connect,
        libc::SYS_bind => Op::Bind,
        libc::SYS_listen => Op::Listen,
        _ => return None,
    })
}

fn process_call(number: c_long, args: [u64; 6]) -> Option<Op> {
    const IOPRIO_WHO_PROCESS: i32 = 1;
    const IOPRIO_WHO_PGRP: i32 = 2;
    const PRIO_PROCESS: i32 = 0;
    const PRIO_PGRP: i32 = 1;
    let target = match number {
        // The filter sends this only for SIGCHLD.
        libc::SYS_rt_sigaction => return Some(Op::SetSigchldAction { address: args[1] }),
        libc::SYS_kill
        | libc::SYS_tkill
        | libc::SYS_tgkill
        | libc::SYS_rt_sigqueueinfo
        | libc::SYS_rt_tgsigqueueinfo
        | libc::SYS_prlimit64
        | libc::SYS_sched_setparam
        | libc::SYS_sched_setscheduler
        | libc::SYS_sched_setaffinity
        | libc::SYS_sched_setattr => args[0] as i32,
        // The filter sends this only for F_SETOWN, which names the receiver of SIGIO.
        libc::SYS_fcntl => args[2] as i32,
        libc::SYS_setpriority | libc::SYS_ioprio_set => match (number, args[0] as i32) {
            (libc::SYS_setpriority, PRIO_PROCESS) | (libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS) => {
                args[1] as i32
            }
            (libc::SYS_setpriority, PRIO_PGRP) | (libc::SYS_ioprio_set, IOPRIO_WHO_PGRP) => {
                (args[1] as i32).wrapping_neg()
            }
            // The only other choice is every process of a user.
            _ => EVERY_PROCESS,
        },
        _ => return None,
    };
    Some(Op::ActOnProcess { target })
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
