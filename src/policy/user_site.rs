//! Keeps the user's own Python packages apart from those that the shell installs.

use std::ffi::OsStr;
use std::path::Path;

use super::facts::HostFacts;

/// Where `pip install --user` goes if the user's own packages take the usual place, `~/.local`.
pub const SECOND_PYTHON_BASE: &str = ".local/python";

/// The folders with the user's own `pip install --user` packages, such as `~/.local/lib/python3.13`.
/// They are read-only.
pub fn user_site_folders(facts: &HostFacts) -> Vec<&Path> {
    let lib = facts.machine.home.join(".local/lib");
    let visible = facts.installed.view.readable.iter().map(|folder| folder.as_path());
    let is_pythons = |name: &OsStr| name.as_encoded_bytes().starts_with(b"python");
    visible
        .filter(|folder| folder.parent() == Some(&lib))
        .filter(|folder| folder.file_name().is_some_and(is_pythons))
        .collect()
}
