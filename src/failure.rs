//! Why a call did not run, and the exit status that says so.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Failure>;

const REFUSED: &str = "refused: ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    TimedOut = 124,
    /// wardsh itself failed, or the registry is invalid.
    Error = 125,
    Refused = 126,
    NotFound = 127,
}

/// A model reads the message and acts on it: say what was tried, why it failed and what to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
    #[serde(skip)]
    pub rule: Option<Box<RuleRef>>,
}

/// The entry of the registry that a verdict rests on, or whose absence it rests on.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleRef {
    /// The tables, then the key.
    pub key: Vec<String>,
    pub entry: String,
    /// If it is absent, the entries that the list has, which may be a default's or a preset's.
    pub present: Option<Vec<String>>,
}

impl RuleRef {
    pub fn listed(key: &[&str], entry: impl fmt::Display) -> Self {
        Self {
            key: key.iter().map(ToString::to_string).collect(),
            entry: entry.to_string(),
            present: None,
        }
    }

    pub fn missing(
        key: &[&str],
        present: impl IntoIterator<Item: fmt::Display>,
        entry: impl fmt::Display,
    ) -> Self {
        let present = present.into_iter().map(|entry| entry.to_string()).collect();
        Self { present: Some(present), ..Self::listed(key, entry) }
    }

    /// The change to the registry that would allow what was refused.
    pub fn remedy(&self) -> String {
        if self.present.is_some() { format!("set {self}") } else { format!("remove {self}") }
    }
}

/// As the registry would have it: alone if it is listed, else at the end of the whole list.
impl fmt::Display for RuleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, tables) = self.key.split_last().ok_or(fmt::Error)?;
        let tables: Vec<_> =
            tables.iter().map(|table| toml_edit::Key::new(table).to_string()).collect();
        if self.entry.is_empty() {
            return write!(f, "[{}.{}]", tables.join("."), toml_edit::Key::new(key));
        }
        let entries = self.present.iter().flatten().chain([&self.entry]);
        let entries: Vec<_> = entries.map(|entry| serde_json::json!(entry).to_string()).collect();
        write!(f, "[{}] {key} = [{}]", tables.join("."), entries.join(", "))
    }
}

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), rule: None }
    }

    pub fn on(self, rule: RuleRef) -> Self {
        Self { rule: Some(rule.into()), ..self }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Kind::Error, message)
    }

    pub fn refused(message: impl fmt::Display) -> Self {
        Self::new(Kind::Refused, format!("{REFUSED}{message}"))
    }

    /// The message, without the word that `refused` puts before it.
    pub fn reason(&self) -> &str {
        self.message.strip_prefix(REFUSED).unwrap_or(&self.message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Kind::NotFound, message)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wardsh: {}", self.message)
    }
}

/// Turns a system error into "cannot ATTEMPT: CAUSE".
pub trait Cannot<T> {
    fn cannot(self, attempt: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Cannot<T> for std::result::Result<T, E> {
    fn cannot(self, attempt: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Failure::error(format!("cannot {attempt}: {cause}")))
    }
}
