//! Why a back end did not start a sandbox.

use crate::failure::Failure;

pub enum StartError {
    /// This machine does not allow the back end, so another may be tried.
    Denied(Failure),
    Failed(Failure),
}

impl From<Failure> for StartError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl StartError {
    /// For when there is no other back end to try.
    pub fn into_failure(self) -> Failure {
        match self {
            Self::Denied(failure) | Self::Failed(failure) => failure,
        }
    }
}
