//! Reads a credential when a tool needs it. With the redactor, the only code that sees a value.
//!
//! No error from here quotes anything that was read.

mod command;
pub mod fields;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use zeroize::Zeroizing;

use crate::failure::{Failure, Result};
use crate::registry::Inject;

const MAX_BYTES: usize = 1 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Wiped when dropped. It has no `Debug`, `Display` or `Serialize`, so it cannot be printed.
#[derive(Clone, PartialEq)]
pub struct Value(Zeroizing<Vec<u8>>);

impl Value {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Zeroizing::new(bytes))
    }

    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

/// Leave to give one credential to one tool.
pub struct Grant {
    pub name: String,
    pub source: Source,
    pub key: Option<String>,
    pub cache: Option<Duration>,
    pub timeout: Option<Duration>,
    pub inject: Inject,
}

pub enum Source {
    /// Several variables are the fields of one credential.
    Env(Vec<String>),
    File(PathBuf),
    /// `path` is a PATH with no folder that the agent can write to.
    Command {
        program: PathBuf,
        args: Vec<String>,
        path: OsString,
    },
}

/// A credential in the form that its tool takes.
#[derive(Default)]
pub struct Injection {
    variables: Vec<(String, Value)>,
    /// The variable that names the file, and the file's contents.
    file: Option<(String, Value)>,
}

impl Injection {
    pub fn variables<'a>(
        &'a self,
        file_path: &'a str,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let file = self.file.iter().map(|(name, _)| (name.as_bytes(), file_path.as_bytes()));
        self.variables.iter().map(|(name, value)| (name.as_bytes(), value.expose())).chain(file)
    }

    pub fn file(&self) -> Option<&[u8]> {
        self.file.as_ref().map(|(_, value)| value.expose())
    }

    /// What the redactor must know.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.variables.iter().chain(&self.file).map(|(_, value)| value)
    }
}

/// Reads credentials, and keeps those that the registry says to keep.
#[derive(Default)]
pub struct Vault {
    kept: Mutex<HashMap<String, (Instant, Value)>>,
}

impl Vault {
    pub async fn load(&self, grant: &Grant) -> Result<Injection> {
        let injection = self.text(grant).await.and_then(|text| inject(grant, &text));
        injection.map_err(|cause| {
            Failure::error(format!(
                "the credential `{}` is not available: {cause}. Ask the operator to mend it",
                grant.name
            ))
        })
    }

    async fn text(&self, grant: &Grant) -> std::result::Result<Value, String> {
        let Some(period) = grant.cache else { return read(grant).await };
        // Locked throughout, so that concurrent calls ask a slow vault once.
        let mut kept = self.kept.lock().await;
        if let Some((_, text)) = kept.get(&grant.name).filter(|(since, _)| since.elapsed() < period)
        {
            return Ok(text.clone());
        }
        let text = read(grant).await?;
        kept.insert(grant.name.clone(), (Instant::now(), text.clone()));
        Ok(text)
    }
}

async fn read(grant: &Grant) -> std::result::Result<Value, String> {
    let variable = |name: &String| {
        let value =
            std::env::var_os(name).ok_or_else(|| format!("the variable {name} is not set"))?;
        Ok::<_, String>(Value::new(value.into_vec()))
    };
    let text = match &grant.source {
        Source::Env(names) if names.len() == 1 => variable(&names[0])?,
        Source::Env(names) => fields::join(
            &names
                .iter()
                .map(|name| Ok((name, variable(name)?)))
                .collect::<std::result::Result<Vec<_>, String>>()?,
        ),
        Source::File(path) => {
            read_file(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?
        }
        Source::Command { program, args, path } => {
            command::output(program, args, path, grant.timeout).await?
        }
    };
    match text.expose() {
        bytes if bytes.len() > MAX_BYTES => Err("it is over 1 MiB".into()),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Err("it is saved as UTF-16, and must be UTF-8".into())
        }
        bytes => Ok(Value::new(bytes.strip_prefix(BOM).unwrap_or(bytes).to_vec())),
    }
}

pub fn read_file(path: &std::path::Path) -> std::io::Result<Value> {
    let size = path.metadata().and_then(|file| {
        if file.is_file() {
            Ok(file.len())
        } else {
            Err(std::io::Error::other("it is not a regular file"))
        }
    })?;
    // Room for all of it, so that growing leaves no copy behind.
    let mut text = Value::new(Vec::with_capacity(MAX_BYTES.min(size as usize) + 64));
    std::fs::File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut text.0)?;
    Ok(text)
}

fn inject(grant: &Grant, text: &Value) -> std::result::Result<Injection, String> {
    let field = |text: &Value, key: &str| {
        let found = fields::parse(text.expose()).into_iter().rfind(|(name, _)| name == key);
        found.map(|(_, value)| value).ok_or_else(|| format!("it has no well-formed key {key}"))
    };
    let value = grant.key.as_ref().map_or_else(|| Ok(text.clone()), |key| field(text, key))?;
    let for_variable = |value: &Value| match value.expose().trim_ascii() {
        [] => Err("it is empty".to_owned()),
        bytes if bytes.contains(&0) => {
            Err("it holds a NUL byte, which no variable can; inject it as a file".into())
        }
        bytes => Ok(Value::new(bytes.to_vec())),
    };
    let mut injection = Injection::default();
    for (name, key) in &grant.inject.fields {
        injection.variables.push((name.to_string(), for_variable(&field(&value, key)?)?));
    }
    if let Some(name) = &grant.inject.env {
        injection.variables.push((name.to_string(), for_variable(&value)?));
    }
    if let Some(name) = &grant.inject.file {
        if value.expose().trim_ascii().is_empty() {
            return Err("it is empty".into());
        }
        injection.file = Some((name.to_string(), value));
    }
    Ok(injection)
}
