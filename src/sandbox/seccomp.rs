//! The system call filter. It closes the ways round the mounts, the namespaces and Landlock, and
//! reports each `execve` to the supervisor.
//!
//! It is assembled here because seccompiler has neither that report nor a guard against x32.

use nix::libc::{self, sock_filter};

#[cfg(target_arch = "x86_64")]
const ARCH: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCH: u32 = 0xC000_00B7;
/// Calls from here up are x32's: the same functions under other numbers.
const X32: u32 = 0x4000_0000;

const NOT_PERMITTED: &[libc::c_long] = &[
    // A new user namespace would hand back every capability.
    libc::SYS_unshare,
    libc::SYS_setns,
    // Key rings are shared with the host, and Kerberos and others keep secrets there.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // These look into the kernel or other processes, or open a file without its path.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    libc::SYS_open_by_handle_at,
];

/// Their arguments lie in memory, out of a filter's sight. Programs fall back on older calls.
const NOT_IMPLEMENTED: &[libc::c_long] = &[libc::SYS_clone3, libc::SYS_io_uring_setup];

/// These type into a terminal.
const FORBIDDEN_IOCTLS: [u32; 2] = [libc::TIOCSTI as u32, libc::TIOCLINUX as u32];

/// Offsets in `seccomp_data`. An argument's offset is that of its low half.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;
const SECOND_ARGUMENT: u32 = 24;

pub fn filter(unix_sockets: bool, report_connections: bool) -> Vec<sock_filter> {
    let allow = answer(libc::SECCOMP_RET_ALLOW);
    let mut code = vec![load(ARCHITECTURE), jump(libc::BPF_JEQ, ARCH, 1, 0), fail(libc::ENOSYS)];
    code.extend([load(NUMBER), jump(libc::BPF_JGE, X32, 0, 1), fail(libc::ENOSYS)]);

    let mut on = |call: libc::c_long, body: &[sock_filter]| {
        code.push(jump(libc::BPF_JEQ, call as u32, 0, body.len() as u8));
        code.extend(body);
    };
    NOT_PERMITTED.iter().for_each(|&call| on(call, &[fail(libc::EPERM)]));
    NOT_IMPLEMENTED.iter().for_each(|&call| on(call, &[fail(libc::ENOSYS)]));
    on(libc::SYS_execve, &[answer(libc::SECCOMP_RET_USER_NOTIF)]);

    if report_connections {
        on(libc::SYS_connect, &[answer(libc::SECCOMP_RET_USER_NOTIF)]);
    }

    let new_user = jump(libc::BPF_JSET, libc::CLONE_NEWUSER as u32, 0, 1);
    on(libc::SYS_clone, &[load(FIRST_ARGUMENT), new_user, fail(libc::EPERM), allow]);
    on(libc::SYS_ioctl, &choose(SECOND_ARGUMENT, &FORBIDDEN_IOCTLS, fail(libc::EPERM), allow));

    // Other families, such as vsock, are not confined by a network namespace.
    let mut families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|f| f as u32).to_vec();
    families.extend(unix_sockets.then_some(libc::AF_UNIX as u32));
    on(libc::SYS_socket, &choose(FIRST_ARGUMENT, &families, allow, fail(libc::EAFNOSUPPORT)));

    code.push(allow);
    code
}

/// Answers `listed` when the argument is one of `values`, else `other`.
fn choose(
    argument: u32,
    values: &[u32],
    listed: sock_filter,
    other: sock_filter,
) -> Vec<sock_filter> {
    let tests = values.iter().flat_map(|&value| [jump(libc::BPF_JEQ, value, 0, 1), listed]);
    [load(argument)].into_iter().chain(tests).chain([other]).collect()
}

fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: (libc::BPF_JMP | test | libc::BPF_K) as u16, jt, jf, k }
}

fn answer(k: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k }
}

fn fail(errno: i32) -> sock_filter {
    answer(libc::SECCOMP_RET_ERRNO | errno as u32)
}
