//! Signal dispositions.

use std::{mem, ptr};

use nix::libc;
use rustix::process::{self, Signal};

/// Makes `signal` harmless to this process. Unlike ignoring it, this is not inherited over `exec`.
pub fn survive(signal: Signal) {
    extern "C" fn do_nothing(_: i32) {}
    // SAFETY: a handler that does nothing is safe to run at any point.
    unsafe { libc::signal(signal.as_raw(), do_nothing as *const () as libc::sighandler_t) };
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { mem::zeroed() };
    // SAFETY: with no new action, the call only writes the current one to `action`.
    let returned = unsafe { libc::sigaction(signal, ptr::null(), &mut action) };
    returned == 0 && action.sa_sigaction == libc::SIG_IGN
}

/// Ends this process by `signal`, so that its parent sees the status of the program that it ran.
pub fn die_by(signal: i32) {
    restore_default_actions();
    if let Some(signal) = Signal::from_named_raw(signal) {
        let _ = process::kill_process(process::getpid(), signal);
    }
}

/// Gives every standard signal its default action. It does not allocate.
pub(super) fn restore_default_actions() {
    for signal in 1..32 {
        // SAFETY: this installs no handler. It fails, harmlessly, for SIGKILL and SIGSTOP.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}
