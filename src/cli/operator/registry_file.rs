//! The registry's file, for the commands that change it.

use std::path::PathBuf;

use serde_json::Value;

use crate::cli::options::Options;
use crate::config_file;
use crate::dirs::Dirs;
use crate::failure::{Cannot, Result};
use crate::registry::{self, Registry};

pub struct RegistryFile {
    /// While the built-in registry is in use, this does not exist yet.
    pub path: PathBuf,
    pub text: String,
    pub keys: Value,
    pub registry: Registry,
}

impl RegistryFile {
    pub fn open(options: &Options, dirs: &Dirs) -> Result<Self> {
        let found = registry::find(options.registry(), &dirs.config);
        let registry = registry::load(found.as_deref())?;
        let path = found.clone().unwrap_or_else(|| dirs.config[0].join("tools.toml"));
        let path = std::path::absolute(path).cannot("find the registry")?;
        let attempt = format!("read {}", path.display());
        // As it is saved, with its line endings. One in UTF-16 is written back in UTF-8.
        let text = std::fs::read_to_string(&path).or_else(|_| registry::read(found.as_deref()))?;
        let keys = config_file::parse(&path.with_extension("toml"), &text).cannot(attempt)?;
        Ok(Self { path, text, keys, registry })
    }

    /// The text with `keys` in it, and with its comments. It is checked to be a valid registry.
    pub fn text_with(&self, keys: &Value) -> Result<(String, Registry)> {
        let text = config_file::rewritten(&self.path.with_extension("toml"), &self.text, keys)
            .cannot(format_args!("change {}", self.path.display()))?;
        let registry = registry::from_text(text.trim_start_matches('\u{feff}'), Some(&self.path))?;
        Ok((text, registry))
    }
}

/// Adds `entry` to a key that holds one entry or a list, unless it is there.
pub fn add_to_list(list: &mut Value, entry: &str) {
    let mut entries = match list.take() {
        Value::Array(entries) => entries,
        Value::Null => Vec::new(),
        one => vec![one],
    };
    if !entries.iter().any(|listed| listed == entry) {
        entries.push(entry.into());
    }
    *list = entries.into();
}
