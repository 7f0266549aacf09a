//! The values that a supervisor knows to be secret. Every stream is checked for all of them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::{Mode, OFlags};
use zeroize::Zeroizing;

use crate::credential::Value;
use crate::host::FileToMask;
use crate::redact::KnownSecrets;

const MAX_NEIGHBOURS: usize = 1000;

#[derive(Default)]
pub struct SecretStore(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each file that has been read, with its version then.
    files: HashMap<PathBuf, (u64, i64, i64)>,
    credentials: Vec<Value>,
    known: Arc<KnownSecrets>,
}

impl SecretStore {
    /// Reads them before the call starts, since it may move or delete one and then print its value.
    pub fn learn_files(&self, files: &[FileToMask]) {
        let mut state = self.state();
        for file in files {
            if state.files.get(&file.path) == Some(&file.version) {
                continue;
            }
            // It is gone, or closed to us, and so to the sandbox.
            let Ok(bytes) = read(file) else { continue };
            let text = decode(&bytes);
            let is_wide = bytes.contains(&0);
            let known = Arc::make_mut(&mut state.known);
            match file.hint {
                None => known.add_dotenv(&text, is_wide, &neighbours(&file.path)),
                Some(hint) => {
                    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
                    known.add_sensitive(&name, &text, hint, is_wide);
                }
            }
            state.files.insert(file.path.clone(), file.version);
        }
    }

    /// Returns false the first time that it meets a value which cannot be masked.
    pub fn learn(&self, name: &str, values: &[Value]) -> bool {
        let mut state = self.state();
        let mut all_masked = true;
        for value in values {
            if !state.credentials.contains(value) {
                state.credentials.push(value.clone());
                all_masked &= Arc::make_mut(&mut state.known).add(name, value);
            }
        }
        all_masked
    }

    pub fn known(&self) -> Arc<KnownSecrets> {
        self.state().known.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read(file: &FileToMask) -> std::io::Result<Zeroizing<Vec<u8>>> {
    // Another call may have put a named pipe in its place.
    let opened = rustix::fs::open(&file.path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    // Room for all of it, so that growing leaves no copy behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(file.size as usize + 64));
    std::fs::File::from(opened).take(file.size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The names of the folders above `file`, and of what is beside it.
fn neighbours(file: &Path) -> Vec<OsString> {
    let folder = file.parent().unwrap_or(file);
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    folder.iter().map(OsString::from).chain(entries.take(MAX_NEIGHBOURS)).collect()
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
