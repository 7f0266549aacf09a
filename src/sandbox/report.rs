//! What a sandbox's monitor tells the supervisor over the control socket, and the one reply.

use std::io;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::message::Slot;
use super::sys::child::ChildError;

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Hands over something that could only be opened inside the sandbox. These come before `Ready`.
    Descriptor { purpose: Purpose, fd: Slot },
    /// The child is confined, and becomes the program once the supervisor has replied.
    Ready { seccomp_listener: Slot },
    /// The program has ended, and no other process is left in the sandbox.
    Exited(Exit),
    /// The monitor gives up. This can come in place of `Ready` or of `Exited`.
    Failed(Fault),
}

#[derive(Serialize, Deserialize)]
pub struct Exit {
    pub wait_status: i32,
    /// Whether other processes were still running, and had to be killed.
    pub has_left_processes: bool,
}

/// The supervisor's reply to `Ready`. To say no, it closes the socket.
#[derive(Serialize, Deserialize)]
pub enum ReadyReply {
    RunProgram,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Purpose {
    /// The listening socket for shims.
    Shims,
    /// The gateway's DNS socket.
    NameServer,
    /// One of the gateway's listening sockets.
    GatewayPort,
    /// A writable view of the folder that holds the sandbox's own files.
    OwnFiles,
}

/// In each variant, `attempt` completes the sentence "cannot …".
#[derive(Serialize, Deserialize)]
pub enum Fault {
    /// The machine does not allow this back end.
    Denied { attempt: String, errno: i32 },
    /// The sandbox could not be built.
    Setup { attempt: String, errno: i32 },
    /// The child could not confine itself, or could not become the program.
    Child(ChildError),
    /// The monitor itself failed.
    Monitor { errno: i32 },
}

impl From<io::Error> for Fault {
    fn from(cause: io::Error) -> Self {
        Self::Monitor { errno: errno_of(&cause) }
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Monitor { errno: errno.raw_os_error() }
    }
}

impl From<ChildError> for Fault {
    fn from(error: ChildError) -> Self {
        Self::Child(error)
    }
}

/// The number that stands for `error` in a message.
pub fn errno_of(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(Errno::IO.raw_os_error())
}
