//! Assembles seccomp filters, and has the rules that every sandbox gets. Those close the ways round
//! the mounts, the namespaces and Landlock, and report each `execve` to the supervisor.
//!
//! seccompiler is not used, because it has neither user notifications nor a guard against x32.

use nix::libc::{self, c_long, sock_filter};

/// `AUDIT_ARCH_X86_64`.
#[cfg(target_arch = "x86_64")]
pub const NATIVE_ARCH: u32 = 0xC000_003E;
/// `AUDIT_ARCH_AARCH64`.
#[cfg(target_arch = "aarch64")]
pub const NATIVE_ARCH: u32 = 0xC000_00B7;

/// The x32 ABI has the same calls under numbers from here up, which no rule would match.
pub const FIRST_X32_NUMBER: u32 = 0x4000_0000;

const NOT_PERMITTED: &[c_long] = &[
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

/// A filter cannot check these, because their arguments are in memory. On ENOSYS, programs fall
/// back on older calls.
const NOT_IMPLEMENTED: &[c_long] = &[libc::SYS_clone3, libc::SYS_io_uring_setup];

/// These inject input into a terminal.
const TERMINAL_INJECTION: [u32; 2] = [libc::TIOCSTI as u32, libc::TIOCLINUX as u32];

// Offsets in `struct seccomp_data`.
const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;
const ARGS_OFFSET: u32 = 16;

/// What happens to a system call. A condition sees only the low 32 bits of an argument, so use it
/// where the kernel ignores the rest, or where the rest can only matter to the caller itself.
#[derive(Clone)]
pub struct Rule(Vec<sock_filter>);

impl Rule {
    pub fn allow() -> Self {
        Self(vec![ret(libc::SECCOMP_RET_ALLOW)])
    }

    /// Suspends the call until the holder of the listener has answered.
    pub fn notify() -> Self {
        Self(vec![ret(libc::SECCOMP_RET_USER_NOTIF)])
    }

    pub fn fail(errno: i32) -> Self {
        Self(vec![ret(libc::SECCOMP_RET_ERRNO | errno as u32)])
    }

    /// Returns 0 without carrying the call out.
    pub fn ignore() -> Self {
        Self::fail(0)
    }

    /// Applies `then` if the argument at `index` has the bit `flag`.
    pub fn if_flag(index: u32, flag: i32, then: Self, otherwise: Self) -> Self {
        let mut code = vec![load_argument(index)];
        code.extend(when(libc::BPF_JSET, flag as u32, &then));
        code.extend(otherwise.0);
        Self(code)
    }

    /// Applies `then` if the argument at `index` is one of `values`.
    pub fn if_one_of(index: u32, values: &[u32], then: Self, otherwise: Self) -> Self {
        let mut code = vec![load_argument(index)];
        for &value in values {
            code.extend(when(libc::BPF_JEQ, value, &then));
        }
        code.extend(otherwise.0);
        Self(code)
    }
}

/// A filter under construction. The first rule for a call decides, and a call without one is allowed.
pub struct Filter(Vec<sock_filter>);

impl Filter {
    /// Starts with the rules of every sandbox. Calls numbered from `first_unknown` up, and those of
    /// another architecture, fail with ENOSYS. `forbidden_ioctls` are denied beside the usual ones.
    pub fn new(first_unknown: u32, forbidden_ioctls: &[u32]) -> Self {
        let missing = Rule::fail(libc::ENOSYS);
        let denied = Rule::fail(libc::EPERM);

        let mut code = vec![load(ARCH_OFFSET)];
        code.push(jump(libc::BPF_JEQ, NATIVE_ARCH, missing.0.len(), 0));
        code.extend(&missing.0);
        code.push(load(NUMBER_OFFSET));
        code.extend(when(libc::BPF_JGE, first_unknown, &missing));

        let mut filter = Self(code);
        filter.add(NOT_PERMITTED, denied.clone());
        filter.add(NOT_IMPLEMENTED, missing);
        filter.add(&[libc::SYS_execve], Rule::notify());
        filter.add(
            &[libc::SYS_clone],
            Rule::if_flag(0, libc::CLONE_NEWUSER, denied.clone(), Rule::allow()),
        );
        let ioctls = [&TERMINAL_INJECTION, forbidden_ioctls].concat();
        filter.add(&[libc::SYS_ioctl], Rule::if_one_of(1, &ioctls, denied, Rule::allow()));
        filter
    }

    pub fn add(&mut self, calls: &[c_long], rule: Rule) {
        for &call in calls {
            self.0.extend(when(libc::BPF_JEQ, call as u32, &rule));
        }
    }

    pub fn finish(mut self) -> Vec<sock_filter> {
        self.0.extend(Rule::allow().0);
        self.0
    }
}

/// Lets each call go on that `filter` would report.
pub fn without_notifications(mut filter: Vec<sock_filter>) -> Vec<sock_filter> {
    let notify = ret(libc::SECCOMP_RET_USER_NOTIF);
    for step in filter.iter_mut().filter(|step| (step.code, step.k) == (notify.code, notify.k)) {
        *step = ret(libc::SECCOMP_RET_ALLOW);
    }
    filter
}

/// Code that applies `rule` if the loaded value passes the test. Every path through a rule returns,
/// so the code that follows still has the same value loaded.
fn when(test: u32, operand: u32, rule: &Rule) -> Vec<sock_filter> {
    let mut code = vec![jump(test, operand, 0, rule.0.len())];
    code.extend(&rule.0);
    code
}

/// Loads the low half of an argument. Both supported architectures are little-endian.
fn load_argument(index: u32) -> sock_filter {
    load(ARGS_OFFSET + 8 * index)
}

fn load(offset: u32) -> sock_filter {
    let code = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
    sock_filter { code: code as u16, jt: 0, jf: 0, k: offset }
}

fn jump(test: u32, operand: u32, skip_if_true: usize, skip_if_false: usize) -> sock_filter {
    // The rules are fixed in the source, and the unit tests build every filter.
    let distance = |skip| u8::try_from(skip).expect("a rule has fewer than 256 instructions");
    let code = libc::BPF_JMP | test | libc::BPF_K;
    sock_filter {
        code: code as u16,
        jt: distance(skip_if_true),
        jf: distance(skip_if_false),
        k: operand,
    }
}

fn ret(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}
