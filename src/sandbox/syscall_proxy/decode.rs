//! Turns a system call's number and registers into the operation that it asks for.
//!
//! The filter sends the proxy every call that is decoded here.

use nix::libc::{self, c_long};

use crate::sandbox::file_calls::{self, FileOp, PathArg};

/// As a target of `kill`, every process that the caller may signal.
pub const EVERY_PROCESS: i32 = -1;

pub enum Op {
    File(PathArg, FileOp),
    CreateSocket(NewSocket),
    Connect,
    Bind,
    GetSocketName,
    SetSigchldAction,
    /// `target` is as `kill` takes it: a process, or a group if it is negative.
    ActOnProcess {
        target: i32,
    },
}

/// The arguments of `socket` or `socketpair`.
pub struct NewSocket {
    pub family: i32,
    /// The type, with flags such as `SOCK_CLOEXEC`.
    pub type_and_flags: i32,
    pub protocol: i32,
    pub is_pair: bool,
}

/// Returns `None` for a call that the proxy has nothing to do with.
pub fn decode(number: c_long, args: [u64; 6]) -> Option<Op> {
    if let Some((path, op)) = file_calls::decode(number, args) {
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
        libc::SYS_getsockname => Op::GetSocketName,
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
        libc::SYS_rt_sigaction => return Some(Op::SetSigchldAction),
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
