//! The values that a supervisor knows to be secret. Every stream is checked for all of them.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::{Mode, OFlags};
use zeroize::Zeroizing;

use crate::credential::Value;
use crate::policy::HeldFile;
use crate::redact::Held;

#[derive(Default)]
pub struct Known(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each file that has been read, with its version then.
    noted: HashMap<PathBuf, (u64, i64, i64)>,
    learnt: Vec<Value>,
    held: Arc<Held>,
}

impl Known {
    /// Reads them before the call starts, since it may move or delete one and then print its value.
    pub fn note(&self, files: Vec<HeldFile>) {
        let mut state = self.state();
        for file in files {
            if state.noted.get(&file.path) == Some(&file.version) {
                continue;
            }
            // It is gone, or closed to us, and so to the sandbox.
            let Ok(bytes) = read(&file) else { continue };
            let text = decode(&bytes);
            let is_wide = bytes.contains(&0);
            let held = Arc::make_mut(&mut state.held);
            match file.hint {
                None => held.add_dotenv(&text, is_wide),
                Some(hint) => {
                    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
                    held.add_sensitive(&name, &text, hint, is_wide);
                }
            }
            state.noted.insert(file.path, file.version);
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
        self.state().held.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read(file: &HeldFile) -> std::io::Result<Zeroizing<Vec<u8>>> {
    // Another call may have put a named pipe in its place.
    let opened = rustix::fs::open(&file.path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    // Room for all of it, so that growing leaves no copy behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(file.size as usize + 64));
    std::fs::File::from(opened).take(file.size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// As UTF-8, without a byte order mark.
fn decode(bytes: &[u8]) -> Value {
    let mut text = match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.into_owned().into_bytes(),
        None => bytes.to_vec(),
    };
    // UTF-16 may have no mark, as where PowerShell's `>>` has added it to a file in UTF-8.
    text.retain(|&byte| byte != 0);
    Value::new(text)
}
