//! The registry's small values. Each checks itself as it is read, so an error carries its line.

use std::fmt;
use std::ops::Deref;

use schemars::JsonSchema;
use serde::de::{self, Deserialize, Deserializer};

/// Defines a string that `$check` accepts. The check's error says how to write it instead.
macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;
            fn try_from(text: String) -> Result<Self, String> {
                let check: fn(&str) -> Result<(), String> = $check;
                ensure(!text.contains('\0'), "remove the NUL character")
                    .and_then(|()| check(&text))
                    .map_err(|fix| format!("{text:?} is not valid here: {fix}"))?;
                Ok(Self(text))
            }
        }

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

fn ensure(holds: bool, fix: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fix.to_owned()) }
}

checked_string!(
    /// A tool's or a credential's name. A tool's becomes a file name on the shell's PATH.
    Name,
    name
);

checked_string!(
    /// The name of an environment variable.
    Variable,
    variable
);

checked_string!(
    /// A path, or a program's name. It may start with `~` or `$NAME`.
    Location,
    location
);

checked_string!(
    /// A gitignore-style pattern.
    PathPattern,
    |text| location(text).and(glob(text))
);

checked_string!(
    /// A branch such as `agent/*`, or a whole ref such as `refs/tags/*`.
    BranchPattern,
    |text| {
        let is_one_word = !text.is_empty() && !text.contains(char::is_whitespace);
        ensure(is_one_word, "give one branch or pattern, with no space").and(glob(text))
    }
);

checked_string!(
    /// Leading words and options, as in `pr list` or `config --list`.
    Rule,
    |text| {
        ensure(!text.trim().is_empty(), "give the leading words, or \"*\" for any")?;
        text.split_whitespace().try_for_each(glob)
    }
);

fn name(text: &str) -> Result<(), String> {
    let is_allowed =
        |c: char| c.is_alphanumeric() || unicode_ident::is_xid_continue(c) || "-_.+".contains(c);
    ensure(
        text.starts_with(char::is_alphanumeric) && text.len() <= 64 && text.chars().all(is_allowed),
        "a name starts with a letter or digit, goes on with those or - _ . +, and has at most 64 bytes",
    )
}

fn variable(text: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
    ensure(
        text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_allowed),
        "a variable's name has only the letters A to Z, digits and _",
    )
}

fn location(text: &str) -> Result<(), String> {
    ensure(
        !text.is_empty() && text == text.trim(),
        "give a name or a path, with no space around it",
    )?;
    ensure(
        !text.starts_with('~') || text == "~" || text.starts_with("~/"),
        "write ~/ or the full path",
    )
}

fn glob(text: &str) -> Result<(), String> {
    glob::Pattern::new(text)
        .map(drop)
        .map_err(|error| format!("{}; write [*] or [[] for the character itself", error.msg))
}

/// A length of time, such as `"90s"` or `"10m"`.
#[derive(Clone, Copy, Debug, serde::Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Period(pub std::time::Duration);

impl TryFrom<String> for Period {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        match humantime::parse_duration(&text) {
            Ok(period) if !period.is_zero() => Ok(Self(period)),
            _ => Err(format!(
                "{text:?} is not a length of time: write it like \"30s\", \"10m\" or \"2h\""
            )),
        }
    }
}

/// When the same write may run again.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("examples" = ["never", "always", "1h"]))]
pub enum Repeat {
    #[default]
    Never,
    After(std::time::Duration),
    Always,
}

impl TryFrom<String> for Repeat {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        match &*text {
            "never" => Ok(Self::Never),
            "always" => Ok(Self::Always),
            _ => Period::try_from(text)
                .map(|period| Self::After(period.0))
                .or(Err("write \"never\", \"always\" or a time such as \"1h\"")),
        }
    }
}

/// How many writes may be launched in any one period, such as `"20/1h"`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("examples" = ["20/1h"]))]
pub struct Budget {
    pub writes: std::num::NonZeroU32,
    pub period: std::time::Duration,
}

impl TryFrom<String> for Budget {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            let (writes, period) = text.split_once('/')?;
            let period = Period::try_from(period.trim().to_owned()).ok()?;
            Some(Self { writes: writes.trim().parse().ok()?, period: period.0 })
        };
        parse().ok_or_else(|| {
            format!("{text:?} is not a budget: write a number and a time, like \"20/1h\"")
        })
    }
}

/// A regular expression.
#[derive(Clone, Debug, serde::Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Pattern(pub regex::bytes::Regex);

impl Pattern {
    /// This only parses `text`. Compiling it would slow every call down.
    pub fn is_well_formed(text: &str) -> bool {
        regex_syntax::ast::parse::Parser::new().parse(text).is_ok()
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        // With Unicode, `\w{36}` alone would take longer to compile than a whole call.
        let compiled = regex::bytes::RegexBuilder::new(&text).unicode(!text.is_ascii()).build();
        compiled.map(Self).map_err(|error| {
            // The lines before the last one quote the pattern.
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("mend this regular expression: {reason}")
        })
    }
}

/// A key that takes one string or a list of them.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(untagged, inline)]
pub enum OneOrList<T> {
    One(T),
    List(Vec<T>),
}

impl<T> Default for OneOrList<T> {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl<T> Deref for OneOrList<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::List(list) => list,
        }
    }
}

// An untagged enum would swallow the item's own error message.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(std::marker::PhantomData<T>);
        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = OneOrList<T>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                T::deserialize(de::value::StrDeserializer::new(text)).map(OneOrList::One)
            }
            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(OneOrList::List)
            }
        }
        deserializer.deserialize_any(Visitor(std::marker::PhantomData))
    }
}
