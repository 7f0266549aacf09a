//! Receives a sandbox's notifications, and passes on those that concern the supervisor.
//!
//! A build changes thousands of files, so this has a thread of its own, which lets each call that
//! names no watched file go on at once.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, PoisonError, RwLock};

use nix::libc;
use rustix::io::Errno;

use crate::policy::WatchedNames;
use crate::sandbox::file_event::{is_change, is_watched};
use crate::sandbox::tracee::{self, Answer};
use crate::sandbox::{file_calls, message, sigchld};

/// The thread ends when no process is left in the sandbox.
pub fn start(
    listener: OwnedFd,
    relay: OwnedFd,
    watched: Arc<RwLock<Option<WatchedNames>>>,
) -> io::Result<()> {
    let serve = move || {
        tracee::each(Arc::new(listener), |tracee| {
            if tracee.syscall.number == libc::SYS_rt_sigaction {
                tracee.answer(Ok(sigchld::add_sa_restart(tracee)));
            } else if let Some((path, op)) =
                file_calls::decode(tracee.syscall.number, tracee.syscall.args)
                && is_change(&op)
                && !is_watched(
                    tracee,
                    path,
                    &op,
                    watched.read().unwrap_or_else(PoisonError::into_inner).as_ref(),
                )
            {
                tracee.answer(Ok(Answer::Continue));
            } else if message::send(&relay, &tracee.syscall).is_err() {
                tracee.answer(Err(Errno::PIPE));
            }
        });
    };
    std::thread::Builder::new().spawn(serve).map(drop)
}
