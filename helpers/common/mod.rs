//! What every helper needs: arguments in, one bounded JSON object out, and an exit status that
//! tells the supervisor whether a write happened.

pub mod address;
pub mod bound;
pub mod http;
mod tls;
pub mod write;

use std::io::Write;
use std::process::ExitCode;

use serde_json::{Value, json};

pub type Result<T = Value> = std::result::Result<T, Failure>;

pub struct Failure {
    exit: Exit,
    pub message: String,
    /// Of the reply that caused it, unless that was a rate limit.
    pub status: Option<u16>,
    retry_after: Option<u64>,
}

#[derive(Clone, Copy)]
enum Exit {
    Failed = 1,
    Absent = 3,
    Unknown = 75,
}

impl Failure {
    /// Nothing was changed.
    pub fn new(message: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, message: message.into(), status: None, retry_after: None }
    }

    /// Marks the failure of a write that the server may have carried out all the same.
    pub fn unknown_if(self, may_have_landed: bool) -> Self {
        if !may_have_landed {
            return self;
        }
        // Cut first, so that a long message does not push the warning out.
        let message = format!("{}; the write may have happened", bound::cut(&self.message, 270));
        Self { exit: Exit::Unknown, message, ..self }
    }

    fn json(&self) -> Value {
        let mut error = json!({ "status": "error", "error": bound::cut(&self.message, 300) });
        if let Some(status) = self.status {
            error["httpStatus"] = status.into();
        }
        if let Some(seconds) = self.retry_after {
            error["retryAfterSeconds"] = seconds.into();
        }
        error
    }
}

pub fn main<Action: clap::Parser>(run: fn(Action) -> Result) -> ExitCode {
    let result = match Action::try_parse() {
        Ok(action) => run(action),
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => {
            let text = error.to_string();
            let cause = text.trim_start_matches("error:").split("\n\n").next().unwrap_or_default();
            let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
            Err(Failure::new(format!("{cause}; see --help")))
        }
    };
    let (output, exit) = match result {
        Ok(output) => (output, 0),
        Err(failure) => (failure.json(), failure.exit as u8),
    };
    // A closed stdout must not change the exit status, which says whether a write happened.
    let _ = writeln!(std::io::stdout(), "{}", bound::fit(output, bound::room()));
    ExitCode::from(exit)
}

/// An empty variable counts as unset. The error never shows a value, which may be a credential.
pub fn variable(name: &str) -> Result<Option<String>> {
    match std::env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(std::env::VarError::NotPresent) => Ok(None),
        Err(_) => Err(Failure::new(format!("{name} is not valid UTF-8"))),
    }
}

pub fn required(name: &str) -> Result<String> {
    variable(name)?.ok_or_else(|| Failure::new(format!("{name} is not set")))
}
