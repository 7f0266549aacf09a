//! Finds, reads and checks `tools.toml`.

mod action;
pub mod catalogue;
mod check;
mod hosts;
pub mod listing;
mod preset;
mod schema;
mod values;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

pub use self::action::*;
use self::check::Fault;
pub use self::hosts::*;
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
    source(file).and_then(|(origin, text)| parse(&origin, &text))
}

/// What messages call it, and its text.
pub fn source(file: Option<&Path>) -> Result<(String, String)> {
    let Some(file) = file else { return Ok(("the built-in registry".into(), BUILT_IN.into())) };
    let mut text = String::new();
    File::open(file)
        .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_string(&mut text))
        .cannot(format_args!("read the registry {}", file.display()))?;
    if text.len() as u64 > MAX_BYTES {
        return Err(Failure::error(format!(
            "the registry {} is over 4 MiB; shorten it",
            file.display()
        )));
    }
    Ok((file.display().to_string(), text))
}

fn parse(origin: &str, text: &str) -> Result<Registry> {
    // Only the message: toml's own rendering quotes the line, where a token may be pasted.
    let fault = |error: toml::de::Error| Fault {
        at: error.span().map_or(0, |span| span.start),
        message: error
            .message()
            .replace("unknown field", "unknown key")
            .replace("missing field", "add the key")
            .replace("expected i64", "expected a number without quotes"),
    };
    let read = || {
        let mut table = DeTable::parse(text).map_err(fault)?;
        preset::apply(table.get_mut())?;
        let registry = Registry::deserialize(Deserializer::from(table)).map_err(fault)?;
        check::check(&registry, text).map(|()| registry)
    };
    read().map_err(|Fault { at, message }| {
        let line = text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1;
        Failure::error(format!("{origin}:{line}: {message}"))
    })
}
