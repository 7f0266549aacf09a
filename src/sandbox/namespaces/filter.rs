//! The seccomp filter of a sandbox with namespaces.

use nix::libc::{self, c_long, sock_filter};
use serde::{Deserialize, Serialize};

use crate::sandbox::file_calls::{self, FIRST_UNKNOWN};
use crate::sandbox::file_event::{WRITING_FLAGS, is_change};
use crate::sandbox::seccomp_filter::{FIRST_X32_NUMBER, Filter, Rule, without_notifications};
use crate::sandbox::sigchld;

/// What differs from one sandbox to the next.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settings {
    pub allow_unix: bool,
    /// Without a listener, the supervisor sees no call at all.
    pub has_listener: bool,
    /// Whether the supervisor sees each `connect`, so that it can name a host that it refuses.
    pub notify_connect: bool,
    /// Whether it sees each `bind`, so that it can publish the port.
    pub notify_bind: bool,
    /// Whether it sees each call that makes, moves or removes a file.
    pub notify_changes: bool,
}

pub fn assemble(settings: Settings) -> Vec<sock_filter> {
    let mut filter = Filter::new(FIRST_X32_NUMBER, &[]);
    if settings.notify_connect {
        filter.add(&[libc::SYS_connect], Rule::notify());
    }
    if settings.notify_bind {
        filter.add(&[libc::SYS_bind], Rule::notify());
    }
    if settings.notify_changes {
        notify_changes(&mut filter);
    }
    // A network namespace does not confine every family. vsock, for one, reaches the hypervisor.
    let mut families = vec![libc::AF_INET as u32, libc::AF_INET6 as u32, libc::AF_NETLINK as u32];
    if settings.allow_unix {
        families.push(libc::AF_UNIX as u32);
    }
    let only_those = Rule::if_one_of(0, &families, Rule::allow(), Rule::fail(libc::EAFNOSUPPORT));
    filter.add(&[libc::SYS_socket], only_those);
    if settings.has_listener { filter.finish() } else { without_notifications(filter.finish()) }
}

fn notify_changes(filter: &mut Filter) {
    sigchld::notify_of_handlers(filter);
    let if_writing = |index| Rule::if_flag(index, WRITING_FLAGS, Rule::notify(), Rule::allow());
    filter.add(&[libc::SYS_openat], if_writing(2));
    #[cfg(target_arch = "x86_64")]
    filter.add(&[libc::SYS_open], if_writing(1));
    for number in 0..c_long::from(FIRST_UNKNOWN) {
        if file_calls::decode(number, [0; 6]).is_some_and(|(_, op)| is_change(&op)) {
            filter.add(&[number], Rule::notify());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::bpf_interpreter::Verdict::{Allow, Fail, Notify};
    use crate::sandbox::bpf_interpreter::{check, check_common_rules};

    #[test]
    fn each_call_gets_its_verdict_under_every_setting() {
        let unsupported = Fail(libc::EAFNOSUPPORT);
        for (allow_unix, notify_connect, unix_socket, connect) in [
            (false, false, unsupported, Allow),
            (false, true, unsupported, Notify),
            (true, false, Allow, Allow),
            (true, true, Allow, Notify),
        ] {
            let filter = assemble(Settings {
                allow_unix,
                has_listener: true,
                notify_connect,
                notify_bind: notify_connect,
                notify_changes: notify_connect,
            });
            check_common_rules(&filter);
            check(
                &filter,
                &[
                    (libc::SYS_socket, &[libc::AF_INET.into()], Allow),
                    (libc::SYS_socket, &[libc::AF_INET6.into()], Allow),
                    (libc::SYS_socket, &[libc::AF_NETLINK.into()], Allow),
                    (libc::SYS_socket, &[libc::AF_UNIX.into()], unix_socket),
                    (libc::SYS_socket, &[libc::AF_VSOCK.into()], unsupported),
                    (libc::SYS_socket, &[libc::AF_PACKET.into()], unsupported),
                    (libc::SYS_socket, &[libc::AF_ALG.into()], unsupported),
                    (libc::SYS_socket, &[1 << 32 | i64::from(libc::AF_VSOCK)], unsupported),
                    (libc::SYS_connect, &[], connect),
                    (libc::SYS_bind, &[], connect),
                    (libc::SYS_openat, &[], Allow),
                    (libc::SYS_openat, &[0, 0, libc::O_CREAT.into()], connect),
                    (libc::SYS_renameat2, &[], connect),
                    (libc::SYS_kill, &[], Allow),
                    // A call that is newer than wardsh is left to the namespaces and Landlock.
                    (1000, &[], Allow),
                ],
            );
        }
    }
}
