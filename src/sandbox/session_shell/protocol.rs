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
    /// Where to run it, if not where the last command ended.
    pub cwd: Option<WirePath>,
    /// Shell code that exports more variables, from now on.
    pub exports: Vec<u8>,
}

/// Asks for a signal to be sent to every process of a command.
#[derive(Serialize, Deserialize)]
pub struct SendSignal(pub i32);

#[derive(Serialize, Deserialize)]
pub struct Finished {
    pub wait_status: i32,
    /// Where the next command will start.
    pub cwd: WirePath,
    /// Shell code that exports the variables which commands have set.
    pub exports: Vec<u8>,
}
