//! Why a credential could not be read.

use std::fmt;

use crate::failure::Failure;

/// What an agent should do about it.
const ADVICE: &str = "Ask the operator to fix it";

/// Its text has no advice, because that depends on who reads it.
#[derive(Clone, Debug)]
pub struct Unavailable {
    /// The credential's name in the registry.
    pub name: String,
    /// This never quotes what was read.
    pub cause: String,
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the credential `{}` is not available: {}", self.name, self.cause)
    }
}

impl Unavailable {
    /// The failure of a call, with advice for the agent that made it.
    pub fn for_agent(self) -> Failure {
        Failure::error(format!("{self}. {ADVICE}"))
    }
}
