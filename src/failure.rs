//! Why a call did not run, and the exit status that says so.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    TimedOut = 124,
    /// wardsh itself failed, or the registry is invalid.
    Error = 125,
    Refused = 126,
    NotFound = 127,
}

/// A model reads the message and acts on it: say what was tried, why it failed and what to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
}

impl Failure {
    pub fn error(message: impl Into<String>) -> Self {
        Self { kind: Kind::Error, message: message.into() }
    }

    pub fn refused(message: impl fmt::Display) -> Self {
        Self { kind: Kind::Refused, message: format!("refused: {message}") }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self { kind: Kind::NotFound, message: message.into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wardsh: {}", self.message)
    }
}

/// Turns a system error into "cannot ATTEMPT: CAUSE".
pub trait Cannot<T> {
    fn cannot(self, attempt: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Cannot<T> for std::result::Result<T, E> {
    fn cannot(self, attempt: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Failure::error(format!("cannot {attempt}: {cause}")))
    }
}
