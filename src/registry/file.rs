//! Finds the registry's file, and reads it.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::fault::line_at;
use super::parse::{Parsed, parse};
use super::preset::BUILT_IN_REGISTRY;
use super::schema::Registry;
use crate::failure::{Cannot, Failure, Result};

const MAX_BYTES: u64 = 4 << 20;
/// The one registry that can be enforced.
pub const SYSTEM_FILE: &str = "/etc/wardsh/tools.toml";

/// The registry's file: the system's if that is enforced, or the one that is `named`, or else the
/// first in a config folder. `None` means the built-in registry. The working directory is never
/// searched, because the agent controls it.
pub fn find(named: Option<PathBuf>, config_folders: &[PathBuf]) -> Option<PathBuf> {
    // A file that is there but broken must fail the call, and not give way to the next one.
    let is_absent = |file: &PathBuf| {
        file.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    };
    let system = PathBuf::from(SYSTEM_FILE);
    if !is_absent(&system) && may_be_enforced(&system) {
        return Some(system);
    }
    let mut candidates = config_folders.iter().map(|folder| folder.join("tools.toml"));
    named.or_else(|| candidates.find(|file| !is_absent(file)))
}

/// Breaking the file must not switch its `enforce` off.
fn may_be_enforced(file: &Path) -> bool {
    let Ok(text) = read(Some(file)) else { return true };
    text.contains("enforce")
        && toml::from_str::<toml::Table>(&text).map_or(true, |keys| {
            keys.get("enforce").is_some_and(|value| value.as_bool() != Some(false))
        })
}

/// Reads and parses the registry. Any fault in it is an error.
pub fn load(file: Option<&Path>) -> Result<Registry> {
    let registry = from_text(&read(file)?, file)?;
    if registry.enforce && file != Some(Path::new(SYSTEM_FILE)) {
        return Err(Failure::error(format!(
            "{} has `enforce`, which holds only in {SYSTEM_FILE}. Move the file there, or remove that line",
            origin(file)
        )));
    }
    Ok(registry)
}

/// `file` is for messages.
pub fn from_text(text: &str, file: Option<&Path>) -> Result<Registry> {
    match parse(text, 1) {
        Parsed { registry: Some(registry), faults } if faults.is_empty() => Ok(registry),
        // The agent reads this. It does not quote the line, where a token may have been pasted.
        Parsed { faults, .. } => Err(Failure::error(format!(
            "{}:{}: {}. `wardsh check` shows every error",
            origin(file),
            line_at(text, faults[0].span.start),
            faults[0].sentence(),
        ))),
    }
}

/// What messages call the registry.
pub fn origin(file: Option<&Path>) -> String {
    file.map_or("the built-in registry".into(), |file| file.display().to_string())
}

/// The registry's text in UTF-8, with no byte order mark and no CRLF. Spans are offsets into this.
pub fn read(file: Option<&Path>) -> Result<String> {
    let Some(file) = file else { return Ok(BUILT_IN_REGISTRY.into()) };
    let name = file.display();
    if is_named_pipe(file) {
        return Err(Failure::error(format!("the registry {name} is a FIFO; name a regular file")));
    }
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .cannot(format_args!("read the registry {name}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Failure::error(format!("the registry {name} is over 4 MiB; shorten it")));
    }
    // After a byte order mark this also reads UTF-16, which Windows PowerShell writes.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) = text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
        return Err(Failure::error(format!(
            "{name}:{}: this is not UTF-8 text; save the registry as UTF-8",
            line_at(&text, at)
        )));
    }
    Ok(text.replace("\r\n", "\n"))
}

/// Opening a named pipe would wait for a writer. The pipe of a shell's `<(...)` does not count: it
/// has its writer already, and no path that resolves.
fn is_named_pipe(file: &Path) -> bool {
    file.canonicalize().and_then(std::fs::metadata).is_ok_and(|file| file.file_type().is_fifo())
}
