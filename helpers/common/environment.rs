//! Reads a helper's variables. No error shows a value, since that may be a credential.

use super::failure::{Failure, Result};

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Result<Option<String>> {
    match std::env::var(name) {
        Ok(value) if value.is_empty() => Ok(None),
        Ok(value) => Ok(Some(value)),
        Err(std::env::VarError::NotPresent) => Ok(None),
        Err(_) => Err(Failure::new(format!("{name} is not valid UTF-8"))),
    }
}

pub fn required(name: &str) -> Result<String> {
    variable(name)?.ok_or_else(|| Failure::new(format!("{name} is not set")))
}
