//! A path in a message between processes.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// serde refuses a `PathBuf` that is not UTF-8, but a secret file may have any name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WirePath(OsString);

impl WirePath {
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(path.as_ref().into())
    }
}

impl Deref for WirePath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

/// An absolute path of the sandbox, made relative to the sandbox's root.
pub fn below_root(path: &Path) -> &Path {
    match path.strip_prefix("/") {
        Ok(rest) if rest.as_os_str().is_empty() => Path::new("."),
        Ok(rest) => rest,
        Err(_) => path,
    }
}
