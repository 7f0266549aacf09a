//! Reads a credential when a tool needs it. With the redactor, the only code that sees a value.
//!
//! No error from here quotes anything that was read.

pub mod command;
pub mod fields;
mod injection;
mod keys;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use zeroize::Zeroizing;

pub use self::injection::{Injection, Placeholder};
use crate::failure::{Failure, Result};
use crate::registry::{Credential, Inject};

const MAX_BYTES: usize = 1 << 20;
pub const ASK_THE_OPERATOR: &str = "Ask the operator to mend it";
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
    pub section: Option<String>,
    pub cache: Option<Duration>,
    pub timeout: Option<Duration>,
    pub inject: Inject,
    pub user: String,
}

impl Grant {
    /// For wardsh's own use. A tool's grant also says how the value is injected.
    pub fn new(name: &str, credential: &Credential, source: Source) -> Self {
        Self {
            name: name.to_owned(),
            source,
            key: credential.key.clone(),
            section: credential.section.clone(),
            cache: credential.cache.map(|period| period.0),
            timeout: credential.timeout.map(|period| period.0),
            inject: Inject::default(),
            user: String::new(),
        }
    }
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

/// Reads credentials, and keeps those that the registry says to keep.
#[derive(Default)]
pub struct Vault {
    kept: Mutex<HashMap<String, (Instant, Value)>>,
}

impl Vault {
    pub async fn load(&self, grant: &Grant) -> Result<Injection> {
        let injection = self.text(grant).await.and_then(|text| Injection::new(grant, &text));
        injection.map_err(|cause| {
            Failure::error(format!(
                "the credential `{}` is not available: {cause}. {ASK_THE_OPERATOR}",
                grant.name
            ))
        })
    }

    /// The value alone, for wardsh's own use.
    pub async fn value(&self, grant: &Grant) -> Result<Value> {
        Ok(self.load(grant).await?.secrets.into_iter().next().unwrap_or(Value::new(Vec::new())))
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
    let text = match &grant.source {
        Source::Env(names) if names.len() == 1 => variable(&names[0])?,
        Source::Env(names) => variables_as_json(names)?,
        Source::File(path) => {
            read_file(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?
        }
        Source::Command { program, args, path } => {
            command::output(program, args, path, grant.timeout, |_| {}).await?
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

fn variable(name: &str) -> std::result::Result<Value, String> {
    let value = std::env::var_os(name).ok_or_else(|| format!("the variable {name} is not set"))?;
    Ok(Value::new(value.into_vec()))
}

fn variables_as_json(names: &[String]) -> std::result::Result<Value, String> {
    let values: Vec<_> =
        names.iter().map(|name| variable(name)).collect::<std::result::Result<_, _>>()?;
    let mut object = BTreeMap::new();
    for (name, value) in names.iter().zip(&values) {
        let text = str::from_utf8(value.expose().trim_ascii())
            .map_err(|_| format!("the variable {name} is not UTF-8"))?;
        object.insert(name, text);
    }
    // Room for all of it, so that growing leaves no copy behind.
    let size = object.iter().map(|(name, text)| name.len() + 6 * text.len() + 8).sum();
    let mut json = Value::new(Vec::with_capacity(size));
    serde_json::to_writer(&mut *json.0, &object).map_err(|cause| cause.to_string())?;
    Ok(json)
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
