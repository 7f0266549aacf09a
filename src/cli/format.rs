//! The forms in which `wardsh run` can report a call as a whole.

use serde_json::json;

use crate::failure::Kind;
use crate::supervisor::{End, Outcome};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// One object with the status, exit code, both streams, what was cut and what was redacted
    Json,
    /// The command, exit code, stdout and stderr as text
    Transcript,
}

impl Format {
    pub fn render(self, outcome: &Outcome, [stdout, stderr]: &[Vec<u8>; 2]) -> String {
        let stdout = String::from_utf8_lossy(stdout);
        let mut stderr = String::from_utf8_lossy(stderr).into_owned();
        if !outcome.messages.is_empty() {
            stderr = ended(&stderr) + &outcome.messages.concat();
        }
        let (command, code) = (&outcome.command, outcome.end.exit_status());
        if let Self::Transcript = self {
            return format!(
                "command: {command}\nexit code: {code}\nstdout:\n{}stderr:\n{}",
                ended(&stdout),
                ended(&stderr)
            );
        }
        let status = match outcome.end {
            _ if outcome.gated.is_some() => json!(outcome.gated),
            End::Exited(0) => json!("ok"),
            End::Exited(_) | End::Signalled(_) => json!("failed"),
            End::Failed(kind) => json!(kind),
            End::InShell => json!(Kind::Error),
        };
        let [out, err] = &outcome.cuts;
        let truncated =
            (out.is_some() || err.is_some()).then(|| json!({ "stdout": out, "stderr": err }));
        let report = json!({
            "status": status,
            "exitCode": code,
            "stdout": stdout,
            "stderr": stderr,
            "truncated": truncated,
            "redactions": outcome.redactions,
        });
        format!("{report}\n")
    }
}

fn ended(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}
