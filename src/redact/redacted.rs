//! The type of all text that is shown to the agent.

use serde::{Deserialize, Serialize};

/// Text that has been through the redactor. Other modules can cut it and join it, but cannot put
/// bytes of their own into it.
///
/// It is serialized only to travel from a supervisor to a shim, which knows no secret and passes it
/// on. Deserializing checks nothing, so no message that a supervisor receives may have this type.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Redacted(Vec<u8>);

impl Redacted {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// Keeps the bytes before `at`, and returns the others.
    pub fn split_off(&mut self, at: usize) -> Self {
        Self(self.0.split_off(at))
    }

    /// Adds `next` at the end.
    pub fn append(&mut self, mut next: Self) {
        self.0.append(&mut next.0);
    }

    /// Drops all but the last `length` bytes.
    pub fn keep_last(&mut self, length: usize) {
        self.0.drain(..self.0.len().saturating_sub(length));
    }
}
