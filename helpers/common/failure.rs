//! Why a helper failed, and whether its write may have happened all the same.

use serde_json::{Value, json};

use super::bound::cut;

const MAX_MESSAGE: usize = 300;
const MAY_HAVE_HAPPENED: &str = "; the write may have happened";

pub type Result<T = Value> = std::result::Result<T, Failure>;

pub struct Failure {
    exit: Exit,
    pub message: String,
    /// The HTTP status of the reply that caused it, unless that was a rate limit.
    pub status: Option<u16>,
    retry_after_seconds: Option<u64>,
}

/// The supervisor decides by this status whether a write may be tried again.
#[derive(Clone, Copy)]
enum Exit {
    Failed = 1,
    Absent = 3,
    Unknown = 75,
}

impl Failure {
    /// A failure after which nothing has changed.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            exit: Exit::Failed,
            message: message.into(),
            status: None,
            retry_after_seconds: None,
        }
    }

    pub fn of_reply(status: u16, why: &str) -> Self {
        Self { status: Some(status), ..Self::new(format!("HTTP {status}: {why}")) }
    }

    pub fn rate_limited(seconds: u64) -> Self {
        let message = format!("rate limit reached; try again in {seconds} s");
        Self { retry_after_seconds: Some(seconds), ..Self::new(message) }
    }

    /// The answer to `--check` when the server does not have the write.
    pub fn absent() -> Self {
        Self { exit: Exit::Absent, ..Self::new("the write did not happen") }
    }

    /// Marks the failure of a write that the server may have carried out all the same.
    pub fn unknown_if(self, may_have_landed: bool) -> Self {
        if !may_have_landed {
            return self;
        }
        // The message is cut first, so that a long one does not push the warning out.
        let message =
            cut(&self.message, MAX_MESSAGE - MAY_HAVE_HAPPENED.len() - 1) + MAY_HAVE_HAPPENED;
        Self { exit: Exit::Unknown, message, ..self }
    }

    pub(super) fn exit_status(&self) -> u8 {
        self.exit as u8
    }

    pub(super) fn json(&self) -> Value {
        let mut error = json!({ "status": "error", "error": cut(&self.message, MAX_MESSAGE) });
        if let Some(status) = self.status {
            error["httpStatus"] = status.into();
        }
        if let Some(seconds) = self.retry_after_seconds {
            error["retryAfterSeconds"] = seconds.into();
        }
        error
    }
}
