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

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;

pub const ALLOW: sock_filter = answer(libc::SECCOMP_RET_ALLOW);
pub const REPORT: sock_filter = answer(libc::SECCOMP_RET_USER_NOTIF);

/// The first rule for a call decides.
pub struct Filter(Vec<sock_filter>);

impl Filter {
    /// What every sandbox has. Calls from `first_unknown` up do not exist.
    pub fn new(first_unknown: u32, more_ioctls: &[u32]) -> Self {
        let mut code =
            vec![load(ARCHITECTURE), jump(libc::BPF_JEQ, ARCH, 1, 0), fail(libc::ENOSYS)];
        code.extend([load(NUMBER), jump(libc::BPF_JGE, first_unknown, 0, 1), fail(libc::ENOSYS)]);
        let mut filter = Self(code);
        filter.on(NOT_PERMITTED, &[fail(libc::EPERM)]);
        filter.on(NOT_IMPLEMENTED, &[fail(libc::ENOSYS)]);
        filter.on(&[libc::SYS_execve], &[REPORT]);
        filter.on(&[libc::SYS_clone], &with_flag(0, libc::CLONE_NEWUSER, fail(libc::EPERM), ALLOW));
        filter.on(
            &[libc::SYS_ioctl],
            &choose(1, &[&FORBIDDEN_IOCTLS, more_ioctls].concat(), fail(libc::EPERM), ALLOW),
        );
        filter
    }

    /// Every way through `body` ends in an answer.
    pub fn on(&mut self, calls: &[libc::c_long], body: &[sock_filter]) {
        for &call in calls {
            self.0.push(jump(libc::BPF_JEQ, call as u32, 0, body.len() as u8));
            self.0.extend(body);
        }
    }

    pub fn finish(mut self) -> Vec<sock_filter> {
        self.0.push(ALLOW);
        self.0
    }
}

/// For a sandbox with namespaces.
pub fn filter(unix_sockets: bool, report_connections: bool) -> Vec<sock_filter> {
    let mut filter = Filter::new(X32, &[]);
    if report_connections {
        filter.on(&[libc::SYS_connect], &[REPORT]);
    }
    // Other families, such as vsock, are not confined by a network namespace.
    let mut families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|f| f as u32).to_vec();
    families.extend(unix_sockets.then_some(libc::AF_UNIX as u32));
    filter.on(&[libc::SYS_socket], &choose(0, &families, ALLOW, fail(libc::EAFNOSUPPORT)));
    filter.finish()
}

/// Answers `set` when the argument has `flag`, else `other`.
pub fn with_flag(index: u32, flag: i32, set: sock_filter, other: sock_filter) -> [sock_filter; 4] {
    [argument(index), jump(libc::BPF_JSET, flag as u32, 0, 1), set, other]
}

/// Loads its low half.
fn argument(index: u32) -> sock_filter {
    load(16 + 8 * index)
}

/// Answers `listed` when the argument is one of `values`, else `other`.
pub fn choose(
    index: u32,
    values: &[u32],
    listed: sock_filter,
    other: sock_filter,
) -> Vec<sock_filter> {
    let tests = values.iter().flat_map(|&value| [jump(libc::BPF_JEQ, value, 0, 1), listed]);
    [argument(index)].into_iter().chain(tests).chain([other]).collect()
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

const fn answer(k: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k }
}

pub fn fail(errno: i32) -> sock_filter {
    answer(libc::SECCOMP_RET_ERRNO | errno as u32)
}
