//! What the streams of one call share: the values that the heuristics have found in any of them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::heuristics::Repeats;
use super::numbers::Numbers;

/// A clone refers to the same memory.
#[derive(Clone, Default)]
pub struct CallMemory(Arc<Mutex<Remembered>>);

#[derive(Default)]
pub(super) struct Remembered {
    pub repeats: Repeats,
    pub numbers: Numbers,
}

impl CallMemory {
    pub(super) fn lock(&self) -> MutexGuard<'_, Remembered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
