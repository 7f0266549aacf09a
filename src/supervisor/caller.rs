//! The caller's end of a call.

use std::os::fd::{OwnedFd, RawFd};

use rustix::process::Signal;
use tokio::sync::mpsc;

use crate::redact::Redacted;

/// Dropping the receiver closes the program's pipe, as a reader that leaves does. An empty text
/// means that the program wrote something which is being held back, and gives the receiver a chance
/// to see that its own reader has left.
pub type Sink = mpsc::Sender<Redacted>;

pub struct Caller {
    /// What the program may read, by descriptor number.
    pub inputs: Vec<(RawFd, OwnedFd)>,
    pub stdout: Sink,
    /// `None` sends it to `stdout`, in order.
    pub stderr: Option<Sink>,
    pub signals: mpsc::Receiver<Signal>,
    /// Whether the outcome is to have the command, redacted.
    pub wants_command: bool,
}

impl Caller {
    /// For a sandbox that has the terminal, and so needs no stream.
    pub fn with_signals_only(signals: mpsc::Receiver<Signal>) -> Self {
        let (stdout, _) = mpsc::channel(1);
        Self { inputs: Vec::new(), stdout, stderr: None, signals, wants_command: false }
    }
}
