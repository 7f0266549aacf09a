//! The values that a supervisor knows to be secret. Every stream is checked for all of them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use crate::credential::{self, Value};
use crate::redact::Held;

const MAX_DOTENV_FILES: usize = 1000;

#[derive(Default)]
pub struct Known(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each dotenv file, with when it was last changed.
    noted: HashMap<PathBuf, Option<SystemTime>>,
    /// Read when there first is something to redact.
    unread: Vec<PathBuf>,
    learnt: Vec<Value>,
    held: Arc<Held>,
}

impl Known {
    pub fn note(&self, dotenv_files: Vec<PathBuf>) {
        let mut state = self.state();
        for file in dotenv_files.into_iter().take(MAX_DOTENV_FILES) {
            let changed = file.metadata().and_then(|file| file.modified()).ok();
            if state.noted.insert(file.clone(), changed) != Some(changed) {
                state.unread.push(file);
            }
        }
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
        for text in
            std::mem::take(&mut state.unread).iter().flat_map(|file| credential::read_file(file))
        {
            Arc::make_mut(&mut state.held).add_dotenv(&text);
        }
        state.held.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
