//! The messages between the supervisor and the session shell.

use serde::{Deserialize, Serialize};

use crate::sandbox::message::Slot;
use crate::sandbox::wire_path::WirePath;

/// Asks for a command to be run. It arrives on the session shell's stdin.
#[derive(Serialize, Deserialize)]
pub struct RunCommand {
    /// A file that holds the command.
    pub text: Slot,
    pub stdout: Slot,
    pub stderr: Slot,
    /// The socket for this command's other messages. Closing it kills the command's processes.
    pub socket: Slot,
}

/// Asks for a signal to be sent to every process of a command.
#[derive(Serialize, Deserialize)]
pub struct SendSignal(pub i32);

#[derive(Serialize, Deserialize)]
pub struct Finished {
    pub wait_status: i32,
    /// Where the next command will start.
    pub cwd: WirePath,
}
