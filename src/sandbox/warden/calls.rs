//! Which system calls go to the warden, and what their arguments mean.

use nix::libc::{self, AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long, sock_filter};

use crate::sandbox::seccomp::{ALLOW, Filter, REPORT, choose, fail, with_flag};

/// Later calls, some of which take paths, are not known here and so do not exist.
const FIRST_UNKNOWN: u32 = 451;

/// FIOSETOWN and SIOCSPGRP, which could have SIGIO sent to a process outside.
const SET_OWNER: [u32; 2] = [0x8901, 0x8902];

/// A folder's descriptor, the address of a path, and `AT_` flags.
#[derive(Clone, Copy)]
pub struct At(pub i32, pub u64, pub i32);

pub enum Op {
    File(At, FileOp),
    Socket,
    Pair,
    Connect,
    Bind,
    Listen,
    /// It sets the action for SIGCHLD, which is at this address.
    WatchChildren(u64),
    /// It acts on this process, or on this group if that is negative.
    Process(i32),
}

/// A `u64` is an address or a size.
pub enum FileOp {
    Open {
        flags: u32,
        mode: u32,
    },
    Stat {
        into: u64,
        mask: Option<u32>,
    },
    Access(u32),
    ReadLink {
        into: u64,
        size: u64,
    },
    MakeFolder(u32),
    MakeNode(u32),
    MakeSymlink(u64),
    Link(At),
    Rename(At, u32),
    Remove,
    Truncate(u64),
    SetMode(u32),
    SetOwner(u32, u32),
    SetTimes(u64),
    Enter,
    Start,
    /// As code.
    Map,
}

pub fn decode(number: c_long, [a, b, c, d, e, _]: [u64; 6]) -> Option<Op> {
    use FileOp::*;
    let at = |flags: u64| At(a as i32, b, flags as i32);
    let path = |address: u64| At(AT_FDCWD, address, 0);
    let open_file = |fd: u64| At(fd as i32, 0, AT_EMPTY_PATH);
    let (place, op) = match number {
        libc::SYS_socket => return Some(Op::Socket),
        libc::SYS_socketpair => return Some(Op::Pair),
        libc::SYS_connect => return Some(Op::Connect),
        libc::SYS_listen => return Some(Op::Listen),
        libc::SYS_bind => return Some(Op::Bind),
        libc::SYS_rt_sigaction => return Some(Op::WatchChildren(b)),
        libc::SYS_kill
        | libc::SYS_tkill
        | libc::SYS_tgkill
        | libc::SYS_rt_sigqueueinfo
        | libc::SYS_rt_tgsigqueueinfo
        | libc::SYS_prlimit64
        | libc::SYS_sched_setparam
        | libc::SYS_sched_setscheduler
        | libc::SYS_sched_setaffinity
        | libc::SYS_sched_setattr => {
            return Some(Op::Process(a as i32));
        }
        // F_SETOWN, which names who gets SIGIO.
        libc::SYS_fcntl => return Some(Op::Process(c as i32)),
        libc::SYS_setpriority | libc::SYS_ioprio_set => {
            let kind = (a as i32).wrapping_sub((number == libc::SYS_ioprio_set).into());
            return Some(Op::Process(
                *[b as i32, (b as i32).wrapping_neg()].get(kind as usize).unwrap_or(&-1),
            ));
        }
        libc::SYS_openat => (at(0), Open { flags: c as u32, mode: d as u32 }),
        libc::SYS_newfstatat => (at(d), Stat { into: c, mask: None }),
        libc::SYS_statx => (at(c), Stat { into: e, mask: Some(d as u32) }),
        libc::SYS_faccessat => (at(0), Access(c as u32)),
        libc::SYS_faccessat2 => (at(d), Access(c as u32)),
        libc::SYS_readlinkat => (at(AT_SYMLINK_NOFOLLOW as u64), ReadLink { into: c, size: d }),
        libc::SYS_mkdirat => (at(0), MakeFolder(c as u32)),
        libc::SYS_mknodat => (at(0), MakeNode(c as u32)),
        libc::SYS_symlinkat => (At(b as i32, c, 0), MakeSymlink(a)),
        libc::SYS_linkat => (At(c as i32, d, 0), Link(at(e))),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_renameat => (at(0), Rename(At(c as i32, d, 0), 0)),
        #[cfg(target_arch = "aarch64")]
        38 => (at(0), Rename(At(c as i32, d, 0), 0)),
        libc::SYS_renameat2 => (at(0), Rename(At(c as i32, d, 0), e as u32)),
        libc::SYS_unlinkat => (at(c), Remove),
        libc::SYS_truncate => (path(a), Truncate(b)),
        libc::SYS_fchmod => (open_file(a), SetMode(b as u32)),
        libc::SYS_fchmodat => (at(0), SetMode(c as u32)),
        libc::SYS_fchown => (open_file(a), SetOwner(b as u32, c as u32)),
        libc::SYS_fchownat => (at(e), SetOwner(c as u32, d as u32)),
        libc::SYS_utimensat => (if b == 0 { open_file(a) } else { at(d) }, SetTimes(c)),
        libc::SYS_chdir => (path(a), Enter),
        libc::SYS_execve => (path(a), Start),
        libc::SYS_mmap => (open_file(e), Map),
        #[cfg(target_arch = "x86_64")]
        older => {
            let (link, folder) =
                (At(AT_FDCWD, a, AT_SYMLINK_NOFOLLOW), At(AT_FDCWD, a, libc::AT_REMOVEDIR));
            let create = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u32;
            match older {
                libc::SYS_open => (path(a), Open { flags: b as u32, mode: c as u32 }),
                libc::SYS_creat => (path(a), Open { flags: create, mode: b as u32 }),
                libc::SYS_stat => (path(a), Stat { into: b, mask: None }),
                libc::SYS_lstat => (link, Stat { into: b, mask: None }),
                libc::SYS_access => (path(a), Access(b as u32)),
                libc::SYS_readlink => (link, ReadLink { into: b, size: c }),
                libc::SYS_mkdir => (path(a), MakeFolder(b as u32)),
                libc::SYS_mknod => (path(a), MakeNode(b as u32)),
                libc::SYS_symlink => (path(b), MakeSymlink(a)),
                libc::SYS_link => (path(b), Link(path(a))),
                libc::SYS_rename => (path(a), Rename(path(b), 0)),
                libc::SYS_unlink => (path(a), Remove),
                libc::SYS_rmdir => (folder, Remove),
                libc::SYS_chmod => (path(a), SetMode(b as u32)),
                libc::SYS_chown => (path(a), SetOwner(b as u32, c as u32)),
                libc::SYS_lchown => (link, SetOwner(b as u32, c as u32)),
                _ => return None,
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    };
    Some(Op::File(place, op))
}

/// Programs do without these. All but the first few reach objects that the whole machine shares.
const ABSENT: &[c_long] = &[
    libc::SYS_openat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
    libc::SYS_fanotify_init,
    libc::SYS_pidfd_send_signal,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

pub fn filter(is_tool: bool) -> Vec<sock_filter> {
    let mut filter = Filter::new(FIRST_UNKNOWN, &SET_OWNER);
    filter.on(ABSENT, &[fail(libc::ENOSYS)]);
    // Extended attributes, which include access lists. Landlock does not cover them.
    filter.on(
        &Vec::from_iter(libc::SYS_setxattr..=libc::SYS_fremovexattr),
        &[fail(libc::EOPNOTSUPP)],
    );
    // The warden must be able to read each process's arguments. No core is dumped either way.
    filter.on(&[libc::SYS_prctl], &choose(0, &[libc::PR_SET_DUMPABLE as u32], fail(0), ALLOW));
    // F_SETOWN_EX is F_SETOWN with its argument out of sight.
    let mut owners = choose(1, &[15], fail(libc::EPERM), ALLOW);
    owners.splice(owners.len() - 1.., choose(1, &[libc::F_SETOWN as u32], REPORT, ALLOW));
    filter.on(&[libc::SYS_fcntl], &owners);
    filter.on(&[libc::SYS_rt_sigaction], &choose(0, &[libc::SIGCHLD as u32], REPORT, ALLOW));
    // This would connect without `connect`.
    let no_fast_open = |index| with_flag(index, libc::MSG_FASTOPEN, fail(libc::EOPNOTSUPP), ALLOW);
    filter.on(&[libc::SYS_sendto, libc::SYS_sendmmsg], &no_fast_open(3));
    filter.on(&[libc::SYS_sendmsg], &no_fast_open(2));
    // The common cases that need no check: `fstat`, a process's own limits, and memory.
    filter.on(&[libc::SYS_newfstatat], &with_flag(3, AT_EMPTY_PATH, ALLOW, REPORT));
    filter.on(&[libc::SYS_statx], &with_flag(2, AT_EMPTY_PATH, ALLOW, REPORT));
    filter.on(&[libc::SYS_prlimit64], &choose(0, &[0], ALLOW, REPORT));
    let of_file = with_flag(3, libc::MAP_ANONYMOUS, ALLOW, if is_tool { REPORT } else { ALLOW });
    let [load, test, ..] = with_flag(2, libc::PROT_EXEC, ALLOW, ALLOW);
    filter.on(
        &[libc::SYS_mmap],
        &[&[load, sock_filter { jt: 1, jf: 0, ..test }, ALLOW][..], &of_file].concat(),
    );

    let known = (0..FIRST_UNKNOWN.into()).filter(|&number| decode(number, [0; 6]).is_some());
    filter.on(&known.collect::<Vec<_>>(), &[REPORT]);
    filter.finish()
}
