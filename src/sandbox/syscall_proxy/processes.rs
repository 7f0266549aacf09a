//! Keeps the sandbox from the machine's other processes, as a PID namespace would.

use std::fmt::Display;

use rustix::fs;
use rustix::io::{Errno, Result};
use rustix::process;

use super::decode::EVERY_PROCESS;
use super::reply::Reply;
use crate::sandbox::process_tree;

/// Whether the process or thread `id` belongs to the sandbox. Call this on a thread that is under
/// Landlock, which lets it look only into the sandbox's processes and into the proxy itself.
pub fn is_in_sandbox(id: impl Display) -> bool {
    let folder = format!("/proc/{id}");
    // A process that has ended, but has not been reaped, has no program.
    let program = fs::readlink(format!("{folder}/exe"), Vec::new());
    let may_inspect = matches!(program, Ok(_) | Err(Errno::NOENT));
    may_inspect && fs::lstat(folder).is_ok() && !is_proxy_thread(id)
}

/// Lets a call such as `kill` go ahead if its target is in the sandbox. The target is in a
/// register, so it cannot change after the check.
pub fn check_target(target: i32) -> Result<Reply> {
    let is_allowed = match target {
        // This is the caller itself, or its own group.
        0 => true,
        EVERY_PROCESS => false,
        1.. => is_in_sandbox(target),
        _ => is_group_in_sandbox(target.wrapping_neg()),
    };
    if is_allowed { Ok(Reply::CONTINUE) } else { Err(Errno::SRCH) }
}

fn is_proxy_thread(id: impl Display) -> bool {
    fs::lstat(format!("/proc/self/task/{id}")).is_ok()
}

/// A group lies within one session, and the sandbox shares no session with the host. So if one
/// member is in the sandbox, all are.
fn is_group_in_sandbox(group: i32) -> bool {
    process_tree::descendants(process::getpid())
        .into_iter()
        .any(|member| process::getpgid(Some(member)).is_ok_and(|id| id.as_raw_pid() == group))
}
