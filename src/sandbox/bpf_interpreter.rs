//! For tests: runs a seccomp filter as the kernel would, and checks what every filter must do.

use nix::libc::{self, c_long, sock_filter};

use super::seccomp_filter::NATIVE_ARCH;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    Notify,
    Fail(i32),
}

/// A system call's number, its first arguments, and the verdict that it must get.
pub type Case<'a> = (c_long, &'a [i64], Verdict);

#[track_caller]
pub fn check(filter: &[sock_filter], cases: &[Case]) {
    for &(number, args, expected) in cases {
        assert_eq!(run(filter, NATIVE_ARCH, number, args), expected, "call {number}{args:?}");
    }
}

/// The rules of `Filter::new`, which nothing that a back end adds may undo.
#[track_caller]
pub fn check_common_rules(filter: &[sock_filter]) {
    use Verdict::{Allow, Fail, Notify};
    const HIGH_BIT: i64 = 1 << 32;
    const X32: c_long = 0x4000_0000;
    let denied = Fail(libc::EPERM);
    let missing = Fail(libc::ENOSYS);
    check(
        filter,
        &[
            (libc::SYS_read, &[], Allow),
            (libc::SYS_getpid, &[], Allow),
            (libc::SYS_execve, &[], Notify),
            (libc::SYS_execveat, &[], Allow),
            (libc::SYS_unshare, &[], denied),
            (libc::SYS_setns, &[], denied),
            (libc::SYS_keyctl, &[], denied),
            (libc::SYS_add_key, &[], denied),
            (libc::SYS_request_key, &[], denied),
            (libc::SYS_bpf, &[], denied),
            (libc::SYS_perf_event_open, &[], denied),
            (libc::SYS_userfaultfd, &[], denied),
            (libc::SYS_syslog, &[], denied),
            (libc::SYS_open_by_handle_at, &[], denied),
            (libc::SYS_clone3, &[], missing),
            (libc::SYS_io_uring_setup, &[], missing),
            (libc::SYS_clone, &[libc::SIGCHLD.into()], Allow),
            (libc::SYS_clone, &[(libc::CLONE_VM | libc::CLONE_THREAD).into()], Allow),
            (libc::SYS_clone, &[(libc::CLONE_NEWUSER | libc::SIGCHLD).into()], denied),
            (libc::SYS_ioctl, &[0, libc::TCGETS as i64], Allow),
            (libc::SYS_ioctl, &[libc::TIOCSTI as i64, libc::TCGETS as i64], Allow),
            (libc::SYS_ioctl, &[0, libc::TIOCSTI as i64], denied),
            (libc::SYS_ioctl, &[0, libc::TIOCLINUX as i64], denied),
            // The kernel ignores the high half of the request, so the filter must too.
            (libc::SYS_ioctl, &[0, HIGH_BIT | libc::TIOCSTI as i64], denied),
            (X32 | libc::SYS_read, &[], missing),
            (X32 | libc::SYS_unshare, &[], missing),
            (-1, &[], missing),
        ],
    );

    const I386: u32 = 0x4000_0003;
    const ARM: u32 = 0x4000_0028;
    for arch in [I386, ARM] {
        for number in 0..512 {
            assert_eq!(run(filter, arch, number, &[]), missing, "call {number} of {arch:#x}");
        }
    }
    assert!(filter.len() <= libc::BPF_MAXINSNS as usize);
}

fn run(filter: &[sock_filter], arch: u32, number: c_long, args: &[i64]) -> Verdict {
    const LOAD: u32 = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
    const RETURN: u32 = libc::BPF_RET | libc::BPF_K;
    const IF_EQUAL: u32 = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
    const IF_AT_LEAST: u32 = libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K;
    const IF_ANY_BIT: u32 = libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K;

    // `struct seccomp_data`: the number, the architecture, the instruction pointer, six arguments.
    let mut data = Vec::new();
    data.extend((number as i32).to_ne_bytes());
    data.extend(arch.to_ne_bytes());
    data.extend(0u64.to_ne_bytes());
    data.extend(args.iter().flat_map(|arg| arg.to_ne_bytes()));
    data.resize(size_of::<libc::seccomp_data>(), 0);

    let mut accumulator = 0;
    let mut counter = 0;
    loop {
        let sock_filter { code, jt, jf, k } = filter[counter];
        counter += 1;
        let holds = match u32::from(code) {
            LOAD => {
                accumulator = u32::from_ne_bytes(*data[k as usize..].first_chunk().unwrap());
                continue;
            }
            RETURN => return verdict(k),
            IF_EQUAL => accumulator == k,
            IF_AT_LEAST => accumulator >= k,
            IF_ANY_BIT => accumulator & k != 0,
            other => panic!("unknown instruction {other:#x}"),
        };
        counter += usize::from(if holds { jt } else { jf });
    }
}

fn verdict(returned: u32) -> Verdict {
    match returned & libc::SECCOMP_RET_ACTION_FULL {
        libc::SECCOMP_RET_ALLOW => Verdict::Allow,
        libc::SECCOMP_RET_USER_NOTIF => Verdict::Notify,
        libc::SECCOMP_RET_ERRNO => Verdict::Fail((returned & libc::SECCOMP_RET_DATA) as i32),
        other => panic!("unknown action {other:#x}"),
    }
}
