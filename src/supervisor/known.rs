//! The values that a supervisor knows to be secret. Every stream is checked for all of them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::credential::{self, Value};
use crate::redact::Held;

const MAX_DOTENV_FILES: usize = 1000;

pub struct Known(Mutex<State>);

struct State {
    /// Read when there first is something to redact.
    unread: Vec<PathBuf>,
    learnt: Vec<Value>,
    held: Arc<Held>,
}

impl Known {
    pub fn new(dotenv_files: Vec<PathBuf>) -> Self {
        Self(Mutex::new(State { unread: dotenv_files, learnt: Vec::new(), held: Arc::default() }))
    }

    /// Returns false the first time that it meets a value which cannot be masked.
    pub fn learn<'a>(&self, name: &str, values: impl Iterator<Item = &'a Value>) -> bool {
        let (mut state, mut all_masked) = (self.state(), true);
        for value in values {
            if !state.learnt.contains(value) {
                state.learnt.push(value.clone());
                all_masked &= Arc::make_mut(&mut state.held).add(name, value);
            }
        }
        all_masked
    }

    pub fn held(&self) -> Arc<Held> {
        let mut state = self.state();
        for text in std::mem::take(&mut state.unread)
            .iter()
            .take(MAX_DOTENV_FILES)
            .flat_map(|file| credential::read_file(file))
        {
            Arc::make_mut(&mut state.held).add_dotenv(&text);
        }
        state.held.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
