//! Why a connection or a request did not get through. The agent is shown the text.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// The gateway's rules do not allow it.
    Refused(String),
    /// It was allowed, but the host could not be reached or did not take it, or its reply could not be passed on.
    Failed(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => write!(f, "refused: {reason}"),
            Self::Failed(cause) => f.write_str(cause),
        }
    }
}
