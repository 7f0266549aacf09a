//! How a call went, in the forms that its caller is told.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::redaction::early_message;
use crate::failure::{Failure, Kind};
use crate::output::Cut;
use crate::redact::Counts;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum End {
    Exited(u8),
    Signalled(i32),
    Failed(Kind),
    /// Nothing ran: the shim is to run the shell command of that name.
    InCallersShell,
}

impl End {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Exited(code) => code,
            Self::Signalled(signal) => 128 + signal as u8,
            Self::Failed(kind) => kind as u8,
            Self::InCallersShell => Kind::Error as u8,
        }
    }
}

impl From<ExitStatus> for End {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or(Self::Exited(status.code().unwrap_or(1) as u8), Self::Signalled)
    }
}

/// Why the gate did not launch a write.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gated {
    DryRun,
    SkippedDuplicate,
    UnknownOutcome,
    PendingApproval,
    Denied,
}

/// How a call went. All its text is redacted.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub end: End,
    pub gated: Option<Gated>,
    pub command: String,
    /// wardsh's own lines for stderr.
    pub messages: Vec<String>,
    /// Whether the program's last line on stderr has no end, which those must then come after.
    pub ends_mid_line: bool,
    pub redactions: Counts,
    /// Of stdout, and of stderr.
    pub cuts: [Option<Cut>; 2],
}

impl Outcome {
    pub(super) fn new(end: End) -> Self {
        Self {
            end,
            gated: None,
            command: String::new(),
            messages: Vec::new(),
            ends_mid_line: false,
            redactions: Counts::new(),
            cuts: [None, None],
        }
    }

    /// For a failure that comes before there is a supervisor.
    pub fn failed(failure: &Failure) -> Self {
        Self {
            messages: vec![early_message(&failure.message)],
            ..Self::new(End::Failed(failure.kind))
        }
    }

    /// Both streams as text, with wardsh's own lines at the end of stderr.
    pub fn texts(&self, streams: &[Vec<u8>; 2]) -> [String; 2] {
        let [stdout, mut stderr] =
            streams.each_ref().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        if !self.messages.is_empty() {
            stderr = with_final_newline(&stderr) + &self.messages.concat();
        }
        [stdout, stderr]
    }

    pub fn report(&self, streams: &[Vec<u8>; 2]) -> Value {
        let status = match self.end {
            _ if self.gated.is_some() => json!(self.gated),
            End::Exited(0) => json!("ok"),
            End::Exited(_) | End::Signalled(_) => json!("failed"),
            End::Failed(kind) => json!(kind),
            End::InCallersShell => json!(Kind::Error),
        };
        let [stdout, stderr] = self.texts(streams);
        let [out, err] = &self.cuts;
        let truncated =
            (out.is_some() || err.is_some()).then(|| json!({ "stdout": out, "stderr": err }));
        json!({
            "status": status,
            "exitCode": self.end.exit_status(),
            "stdout": stdout,
            "stderr": stderr,
            "truncated": truncated,
            "redactions": self.redactions,
        })
    }
}

pub fn with_final_newline(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}
