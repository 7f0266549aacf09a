//! One line of the log.

use serde::{Deserialize, Serialize};

use super::actor::Actor;
use crate::redact::Counts;

pub const VERSION: u32 = 1;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// A call has ended
    #[default]
    Call,
    /// A tool is about to start
    Launch,
    /// A program in the shell has used a service
    Service,
    /// A call was refused, or a program or a request in it
    Refusal,
    /// A connection was refused
    RefusedHost,
    /// A script, an interactive shell or a harness is about to start
    Start,
    /// A person has approved or denied a write
    Approval,
    /// A person has changed a write's record
    Ledger,
    /// A person has changed the registry through wardsh
    Registry,
}

/// Of a launch, of any call, of a write that the gate did not launch, and of what a person did.
pub const VERDICTS: [&str; 17] = [
    "read",
    "write",
    "allowed",
    "refused",
    "not-found",
    "timed-out",
    "error",
    "abandoned",
    "dry-run",
    "skipped-duplicate",
    "unknown-outcome",
    "pending-approval",
    "denied",
    "approved",
    "resolved",
    "forgotten",
    "changed",
];

/// All its text is redacted.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Entry {
    pub version: u32,
    pub time: String,
    pub event: Event,
    #[serde(flatten)]
    pub actor: Actor,
    /// The same in all the lines about one call.
    pub call: String,
    pub workspace: String,
    pub argv: Vec<String>,
    pub verdict: String,
    pub tool: Option<String>,
    pub service: Option<String>,
    pub credential: Option<String>,
    /// The kind of sandbox in which the call ran.
    pub backend: Option<String>,
    /// The argument by which a write repeats an earlier one on purpose.
    pub again: Option<String>,
    pub exit_status: Option<u8>,
    pub duration_ms: Option<u64>,
    pub redactions: Counts,
    pub host: Option<String>,
    /// What a service was used for, or what a person decided on.
    pub request: Option<String>,
    pub reason: Option<String>,
    /// The change to the registry that would have allowed it.
    pub remedy: Option<String>,
}

impl Entry {
    /// As a shell would take it.
    pub fn command(&self) -> String {
        shlex::try_join(self.argv.iter().map(|word| &**word))
            .unwrap_or_else(|_| self.argv.join(" "))
    }
}
