//! One call on its way through the pipeline.

use std::sync::Arc;

use rustix::process::Signal;

use super::audit_writer::AuditWriter;
use super::caller::Caller;
use super::handler::Handler;
use super::outcome::Outcome;
use crate::failure::{Failure, Result};
use crate::redact::CallMemory;

pub struct ActiveCall {
    pub caller: Caller,
    /// Whether its output goes to the agent, rather than back into a shell.
    pub goes_to_agent: bool,
    /// The values that have been masked in its streams.
    pub memory: CallMemory,
    /// What the caller will be told.
    pub outcome: Outcome,
    /// The lines of its output that say that a file could not be used.
    pub error_lines: Vec<String>,
    pub audit: AuditWriter,
    /// Takes the calls that its sandbox makes in turn.
    pub handler: Arc<dyn Handler>,
    /// A signal that came while no program was there to take it.
    pub interrupted_by: Option<Signal>,
}

impl ActiveCall {
    /// Adds a line of wardsh's own to the end of stderr.
    pub fn say(&mut self, message: impl Into<String>) {
        self.outcome.messages.push(message.into());
    }

    pub async fn unless_signalled<T>(
        &mut self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            done = work => done,
            Some(signal) = self.caller.signals.recv() => {
                self.interrupted_by = Some(signal);
                Err(Failure::error("interrupted"))
            }
        }
    }
}
