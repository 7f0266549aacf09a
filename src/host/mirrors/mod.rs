//! The settings of the user's package managers, as the shell gets them.
//!
//! No file is copied. Each is written anew from an allow-list of keys, and each URL is rebuilt
//! without its login, so that a token stays behind even if wardsh does not recognise it.

mod cargo;
mod go;
mod maven;
mod node;
mod python;
mod reader;
mod ruby;
mod url;

pub use self::cargo::CONFIG as CARGO_CONFIG;
pub use self::reader::Mirrors;
use self::reader::Reader;
pub use self::url::Url;
use super::prepare::home_files::HomeFile;
use crate::policy::{self, HostFacts, Machine, SECOND_PYTHON_BASE};
use crate::registry::Registry;

/// Reads the user's and the system's settings, and never a workspace's.
pub fn read(machine: &Machine, has_downloads: bool) -> Mirrors {
    let mut reader = Reader::new(machine);
    python::pip(&mut reader);
    python::uv(&mut reader);
    node::npm(&mut reader, has_downloads);
    node::yarn(&mut reader, has_downloads);
    node::yarn_berry(&mut reader, has_downloads);
    cargo::config(&mut reader);
    go::env(&mut reader);
    maven::settings(&mut reader);
    ruby::gemrc(&mut reader);
    reader.found
}

pub(super) fn home_files(registry: &Registry, facts: &HostFacts) -> Vec<HomeFile> {
    let mut files = read(&facts.machine, !registry.shell.downloads.is_empty()).files;
    for folder in policy::user_site_folders(facts) {
        let version = folder.file_name().unwrap_or_default().display();
        let site = serde_json::json!(folder.join("site-packages").to_string_lossy());
        files.push(HomeFile {
            name: format!("{SECOND_PYTHON_BASE}/lib/{version}/site-packages/user.pth").into(),
            text: format!("import site; site.addsitedir({site})\n").into(),
        });
    }
    files
}
