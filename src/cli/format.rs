//! The forms in which `wardsh run` can report a call as a whole.

use crate::supervisor::{Outcome, with_final_newline};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// One object with the status, exit code, both streams, what was cut and what was redacted
    Json,
    /// The command, exit code, stdout and stderr as text
    Transcript,
}

impl Format {
    pub fn render(self, outcome: &Outcome, streams: &[Vec<u8>; 2]) -> String {
        match self {
            Self::Json => format!("{}\n", outcome.report(streams)),
            Self::Transcript => {
                let [stdout, stderr] = outcome.texts(streams).map(|text| with_final_newline(&text));
                let command = &outcome.command;
                let code = outcome.end.exit_status();
                format!("command: {command}\nexit code: {code}\nstdout:\n{stdout}stderr:\n{stderr}")
            }
        }
    }
}
