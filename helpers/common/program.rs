//! Runs a helper: parses its arguments, prints its answer, and chooses its exit status.

use std::io::Write;
use std::process::ExitCode;

use serde_json::Value;

use super::bound;
use super::failure::{Failure, Result};

pub fn main<Action: clap::Parser>(run: fn(Action) -> Result) -> ExitCode {
    let result = match Action::try_parse() {
        Ok(action) => run(action),
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => Err(usage_failure(&error)),
    };
    match result {
        Ok(output) => {
            print(output);
            ExitCode::SUCCESS
        }
        Err(failure) => {
            print(failure.json());
            ExitCode::from(failure.exit_status())
        }
    }
}

fn print(output: Value) {
    // A closed stdout must not change the exit status, which says whether a write happened.
    let _ = writeln!(std::io::stdout(), "{}", bound::fit(output, bound::room()));
}

/// The first paragraph of clap's message, on one line.
fn usage_failure(error: &clap::Error) -> Failure {
    let text = error.to_string();
    let paragraph = text.trim_start_matches("error:").split("\n\n").next().unwrap_or_default();
    let words: Vec<_> = paragraph.split_whitespace().collect();
    Failure::new(format!("{}; see --help", words.join(" ")))
}
