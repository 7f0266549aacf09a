//! Keeps the end of a child from interrupting a call that waits for wardsh.
//!
//! A signal can interrupt a suspended call, and no program expects EINTR from `stat` or `rename`.
//! Shells get SIGCHLD all the time, so its handler is given `SA_RESTART`.

use nix::libc;

use super::seccomp_filter::{Filter, Rule};
use super::tracee::{Answer, Tracee};

const FLAGS_OFFSET: u64 = 8;

pub fn notify_of_handlers(filter: &mut Filter) {
    let rule = Rule::if_one_of(0, &[libc::SIGCHLD as u32], Rule::notify(), Rule::allow());
    filter.add(&[libc::SYS_rt_sigaction], rule);
}

/// For a tracee that is in `rt_sigaction`.
pub fn add_sa_restart(tracee: &Tracee) -> Answer {
    let action = tracee.syscall.args[1];
    let flags_address = action.wrapping_add(FLAGS_OFFSET);
    let mut bytes = [0; 8];
    if action != 0 && tracee.read_memory(flags_address, &mut bytes).is_ok() {
        let flags = u64::from_ne_bytes(bytes) | libc::SA_RESTART as u64;
        let _ = tracee.write_memory(flags_address, &flags.to_ne_bytes());
    }
    Answer::Continue
}
