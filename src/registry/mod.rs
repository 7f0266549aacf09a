//! Finds, reads and checks `tools.toml`.

mod action;
pub mod catalogue;
mod check;
mod fault;
mod hosts;
pub mod listing;
mod parse;
mod preset;
mod schema;
pub mod starter;
mod values;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

pub use self::action::*;
pub use self::fault::{Fault, line_at};
pub use self::hosts::*;
pub use self::parse::{Parsed, parse, without_pasted_values};
pub use self::schema::*;
pub use self::values::*;
use crate::failure::{Cannot, Failure, Result};

const BUILT_IN: &str = include_str!("../../tools.toml");
const MAX_BYTES: u64 = 4 << 20;

/// The registry's file: the one named, else the first in a config folder. `None` is the built-in
/// one. The working directory is never searched, because the agent controls it.
pub fn find(named: Option<PathBuf>, config_folders: &[PathBuf]) -> Option<PathBuf> {
    // A file that is there but broken must fail the call, not give way to the next.
    let absent = |file: &PathBuf| {
        file.symlink_metadata().is_err_and(|e| e.kind() == std::io::ErrorKind::NotFound)
    };
    named.or_else(|| {
        config_folders.iter().map(|folder| folder.join("tools.toml")).find(|file| !absent(file))
    })
}

pub fn load(file: Option<&Path>) -> Result<Registry> {
    let text = read(file)?;
    match parse(&text, 1) {
        Parsed { registry: Some(registry), faults } if faults.is_empty() => Ok(registry),
        // Not the line itself, where a token may be pasted.
        Parsed { faults, .. } => Err(Failure::error(format!(
            "{}:{}: {}. `wardsh check` shows every error",
            origin(file),
            line_at(&text, faults[0].span.start),
            faults[0].sentence(),
        ))),
    }
}

/// What messages call it.
pub fn origin(file: Option<&Path>) -> String {
    file.map_or("the built-in registry".into(), |file| file.display().to_string())
}

/// The text that spans count in: UTF-8, with no byte order mark and no CRLF.
pub fn read(file: Option<&Path>) -> Result<String> {
    let Some(file) = file else { return Ok(BUILT_IN.into()) };
    let (name, mut bytes) = (file.display(), Vec::new());
    // Opening one waits for a writer. The pipe of `<(...)` has its writer, and no path to resolve.
    if file.canonicalize().and_then(std::fs::metadata).is_ok_and(|it| it.file_type().is_fifo()) {
        return Err(Failure::error(format!("the registry {name} is a FIFO; name a regular file")));
    }
    File::open(file)
        .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .cannot(format_args!("read the registry {name}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Failure::error(format!("the registry {name} is over 4 MiB; shorten it")));
    }
    // A byte order mark makes this read UTF-16, which Windows PowerShell writes.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
        None => Ok(text.replace("\r\n", "\n")),
        Some(at) => Err(Failure::error(format!(
            "{name}:{}: this is not UTF-8 text; save the registry as UTF-8",
            line_at(&text, at)
        ))),
    }
}
