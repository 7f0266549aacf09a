//! Reads the text of a credential's source: variables, a file or a command's output.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use super::value::{MAX_BYTES, Value};
use super::{command, fields};
use crate::policy::{Grant, Source};

/// An error is the cause, for `Unavailable`.
pub async fn read_source(grant: &Grant) -> Result<Value, String> {
    let text = match &grant.source {
        Source::Env(names) if names.len() == 1 => variable(&names[0])?,
        Source::Env(names) => variables_as_json(names)?,
        Source::File(path) => {
            read_file(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?
        }
        Source::Command(source) => command::output(source, grant.timeout, |_| {}).await?,
    };
    match text.expose() {
        bytes if bytes.len() > MAX_BYTES => Err("it is over 1 MiB".into()),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Err("it is saved as UTF-16, and must be UTF-8".into())
        }
        bytes => Ok(Value::new(fields::without_bom(bytes).to_vec())),
    }
}

/// Reads a regular file. Of one that is too large for a credential, it reads one byte too many.
pub fn read_file(path: &Path) -> io::Result<Value> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let capacity = MAX_BYTES.min(metadata.len() as usize) + 64;
    let mut text = Value::new(Vec::with_capacity(capacity));
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(text.expose_mut())?;
    Ok(text)
}

fn variable(name: &str) -> Result<Value, String> {
    match std::env::var_os(name) {
        Some(value) => Ok(Value::new(value.into_vec())),
        None => Err(format!("the variable {name} is not set")),
    }
}

/// One JSON object with a field for each variable, so that keys are found in it as in a file.
fn variables_as_json(names: &[String]) -> Result<Value, String> {
    let values: Vec<Value> = names.iter().map(|name| variable(name)).collect::<Result<_, _>>()?;
    let mut object = BTreeMap::new();
    for (name, value) in names.iter().zip(&values) {
        let text = str::from_utf8(value.expose().trim_ascii())
            .map_err(|_| format!("the variable {name} is not UTF-8"))?;
        object.insert(name, text);
    }
    // At worst, each byte becomes an escape such as `\u0001`.
    let capacity = object.iter().map(|(name, text)| name.len() + 6 * text.len() + 8).sum();
    let mut json = Value::new(Vec::with_capacity(capacity));
    serde_json::to_writer(json.expose_mut(), &object).map_err(|cause| cause.to_string())?;
    Ok(json)
}
