//! The seccomp filter of a sandbox under the syscall proxy.

use nix::libc::{self, c_long, sock_filter};
use serde::{Deserialize, Serialize};

use super::decode::decode;
use crate::sandbox::file_calls::FIRST_UNKNOWN;
use crate::sandbox::seccomp_filter::{Filter, Rule};
use crate::sandbox::sigchld;

// Each of these could have SIGIO sent to a process outside, and has its argument in memory.
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
const F_SETOWN_EX: u32 = 15;

const NOT_IMPLEMENTED: &[c_long] = &[
    // Programs fall back on calls that the proxy decodes.
    libc::SYS_openat2,
    libc::SYS_pidfd_send_signal,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
    // These reach objects that the whole machine shares.
    libc::SYS_fanotify_init,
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

/// Whether the proxy checks each file that is mapped as code, as a `noexec` mount would. Without
/// that check, the loader runs a program that Landlock would not start.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum MappedCode {
    Checked,
    Unchecked,
}

/// A call that is too new for the proxy to decode fails, as on an older kernel.
pub fn assemble(mapped_code: MappedCode) -> Vec<sock_filter> {
    let mut filter = Filter::new(FIRST_UNKNOWN, &[FIOSETOWN, SIOCSPGRP]);
    deny_what_cannot_be_proxied(&mut filter);
    notify_by_argument(&mut filter, mapped_code);
    for number in 0..c_long::from(FIRST_UNKNOWN) {
        if decode(number, [0; 6]).is_some() {
            filter.add(&[number], Rule::notify());
        }
    }
    filter.finish()
}

fn deny_what_cannot_be_proxied(filter: &mut Filter) {
    filter.add(NOT_IMPLEMENTED, Rule::fail(libc::ENOSYS));

    // Extended attributes include access control lists, and Landlock does not cover them.
    let unsupported = Rule::fail(libc::EOPNOTSUPP);
    let xattr_calls: Vec<_> = (libc::SYS_setxattr..=libc::SYS_fremovexattr).collect();
    filter.add(&xattr_calls, unsupported.clone());

    // TCP Fast Open connects without a call to `connect`.
    let no_fast_open =
        |index| Rule::if_flag(index, libc::MSG_FASTOPEN, unsupported.clone(), Rule::allow());
    filter.add(&[libc::SYS_sendto, libc::SYS_sendmmsg], no_fast_open(3));
    filter.add(&[libc::SYS_sendmsg], no_fast_open(2));

    // The proxy cannot read the arguments of an undumpable process. No core is dumped either way.
    let set_dumpable = [libc::PR_SET_DUMPABLE as u32];
    filter
        .add(&[libc::SYS_prctl], Rule::if_one_of(0, &set_dumpable, Rule::ignore(), Rule::allow()));
}

/// The calls that concern the proxy only with certain arguments.
fn notify_by_argument(filter: &mut Filter, mapped_code: MappedCode) {
    let set_owner = Rule::if_one_of(1, &[libc::F_SETOWN as u32], Rule::notify(), Rule::allow());
    let fcntl = Rule::if_one_of(1, &[F_SETOWN_EX], Rule::fail(libc::EPERM), set_owner);
    filter.add(&[libc::SYS_fcntl], fcntl);

    sigchld::notify_of_handlers(filter);

    // With AT_EMPTY_PATH, these are how libc calls `fstat`.
    let unless_fstat =
        |index| Rule::if_flag(index, libc::AT_EMPTY_PATH, Rule::allow(), Rule::notify());
    filter.add(&[libc::SYS_newfstatat], unless_fstat(3));
    filter.add(&[libc::SYS_statx], unless_fstat(2));

    // Process 0 is the caller itself.
    filter.add(&[libc::SYS_prlimit64], Rule::if_one_of(0, &[0], Rule::allow(), Rule::notify()));

    let mmap = match mapped_code {
        MappedCode::Unchecked => Rule::allow(),
        MappedCode::Checked => {
            let of_file = Rule::if_flag(3, libc::MAP_ANONYMOUS, Rule::allow(), Rule::notify());
            Rule::if_flag(2, libc::PROT_EXEC, of_file, Rule::allow())
        }
    };
    filter.add(&[libc::SYS_mmap], mmap);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::bpf_interpreter::Verdict::{Allow, Fail, Notify};
    use crate::sandbox::bpf_interpreter::{check, check_common_rules};

    #[test]
    fn each_call_gets_its_verdict_under_both_settings() {
        let denied = Fail(libc::EPERM);
        let missing = Fail(libc::ENOSYS);
        let unsupported = Fail(libc::EOPNOTSUPP);
        let fast_open = libc::MSG_FASTOPEN.into();
        let empty_path = libc::AT_EMPTY_PATH.into();
        let code = (libc::PROT_READ | libc::PROT_EXEC).into();
        let private = libc::MAP_PRIVATE.into();
        for (mapped_code, code_from_file) in
            [(MappedCode::Checked, Notify), (MappedCode::Unchecked, Allow)]
        {
            let filter = assemble(mapped_code);
            check_common_rules(&filter);
            check(
                &filter,
                &[
                    (libc::SYS_newfstatat, &[], Notify),
                    (libc::SYS_newfstatat, &[3, 0, 0, empty_path], Allow),
                    (libc::SYS_statx, &[], Notify),
                    (libc::SYS_statx, &[3, 0, empty_path], Allow),
                    (libc::SYS_openat2, &[], missing),
                    (libc::SYS_setxattr, &[], unsupported),
                    (libc::SYS_getxattr, &[], unsupported),
                    (libc::SYS_fremovexattr, &[], unsupported),
                    (libc::SYS_mmap, &[0, 0, code, private], code_from_file),
                    (libc::SYS_mmap, &[0, 0, code, libc::MAP_ANONYMOUS.into()], Allow),
                    (libc::SYS_mmap, &[0, 0, libc::PROT_READ.into(), private], Allow),
                    (libc::SYS_sendto, &[], Allow),
                    (libc::SYS_sendto, &[3, 0, 0, fast_open], unsupported),
                    (libc::SYS_sendmmsg, &[3, 0, 0, fast_open], unsupported),
                    (libc::SYS_sendmsg, &[], Allow),
                    (libc::SYS_sendmsg, &[3, 0, fast_open], unsupported),
                    (libc::SYS_pidfd_send_signal, &[], missing),
                    (libc::SYS_prlimit64, &[0], Allow),
                    (libc::SYS_prlimit64, &[7], Notify),
                    (libc::SYS_fcntl, &[3, libc::F_GETFL.into()], Allow),
                    (libc::SYS_fcntl, &[3, libc::F_SETOWN.into()], Notify),
                    (libc::SYS_fcntl, &[3, F_SETOWN_EX.into()], denied),
                    (libc::SYS_ioctl, &[3, FIOSETOWN.into()], denied),
                    (libc::SYS_ioctl, &[3, SIOCSPGRP.into()], denied),
                    (libc::SYS_rt_sigaction, &[libc::SIGCHLD.into()], Notify),
                    (libc::SYS_rt_sigaction, &[libc::SIGINT.into()], Allow),
                    (libc::SYS_prctl, &[libc::PR_SET_DUMPABLE.into()], Fail(0)),
                    (libc::SYS_prctl, &[libc::PR_SET_NAME.into()], Allow),
                    (libc::SYS_shmget, &[], missing),
                    (libc::SYS_mq_open, &[], missing),
                    // The child makes this call before the proxy has begun to answer.
                    (libc::SYS_close_range, &[], Allow),
                    // `fchmodat2` and `setxattrat` take paths, and are newer than the proxy's table.
                    (452, &[], missing),
                    (463, &[], missing),
                ],
            );
        }
    }

    #[test]
    fn every_call_that_names_a_file_a_socket_or_a_process_goes_to_the_proxy() {
        use libc::*;
        #[rustfmt::skip]
        let everywhere = [
            SYS_openat, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_mkdirat, SYS_mknodat,
            SYS_symlinkat, SYS_linkat, SYS_renameat2, SYS_unlinkat, SYS_truncate, SYS_fchmod,
            SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_chdir, SYS_socket,
            SYS_socketpair, SYS_connect, SYS_bind, SYS_getsockname, SYS_kill, SYS_tkill, SYS_tgkill,
            SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_sched_setparam, SYS_sched_setscheduler,
            SYS_sched_setaffinity, SYS_sched_setattr, SYS_setpriority, SYS_ioprio_set,
        ];
        #[cfg(target_arch = "x86_64")]
        #[rustfmt::skip]
        let legacy = [
            SYS_open, SYS_creat, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_mknod,
            SYS_symlink, SYS_link, SYS_rename, SYS_renameat, SYS_unlink, SYS_rmdir, SYS_chmod,
            SYS_chown, SYS_lchown,
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let legacy = [];

        let filter = assemble(MappedCode::Unchecked);
        for number in everywhere.into_iter().chain(legacy) {
            check(&filter, &[(number, &[], Notify)]);
        }
    }
}
