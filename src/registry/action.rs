//! A tool's named actions and their typed parameters.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::values::{Name, Pattern, Repeat};

/// The argument that confirms a write. It never reaches a program.
pub const CONFIRM: &str = "--confirm";
/// How the argument starts that runs a recorded write once more. Nor does this reach a program.
pub const AGAIN: &str = "--again=";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
// A preset may bring the keys that are required.
#[schemars(extend("required" = []))]
pub struct Action {
    /// What it does.
    pub description: String,
    /// A write is a dry run until `--confirm`.
    pub effect: Effect,
    /// The program's arguments, with `{name}` for a parameter. By default the action's name.
    pub args: Option<Vec<String>>,
    /// Arguments that make the program print what the write would do.
    pub preview: Option<Vec<String>>,
    /// Arguments that make it find out whether the write happened: exit 0 if so, 3 if not.
    pub check: Option<Vec<String>>,
    /// Whether it gets its caller's input.
    #[serde(default)]
    pub stdin: bool,
    /// By default the tool's.
    pub repeat: Option<Repeat>,
    /// Whether a person must approve it. By default the tool's.
    pub approval: Option<bool>,
    /// Each is given as `--name value`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<Name, Param>")]
    pub params: BTreeMap<Name, Spanned<Param>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    #[default]
    Read,
    Write,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Param {
    /// By default a string.
    #[serde(rename = "type", default)]
    pub kind: Type,
    /// What it is for.
    #[serde(default)]
    pub description: String,
    /// Whether a call must give it.
    #[serde(default)]
    pub required: bool,
    /// The value if a call does not.
    pub default: Option<Value>,
    /// A regular expression that all of a string or path must match.
    pub pattern: Option<String>,
    /// In characters.
    pub min_length: Option<usize>,
    /// In characters.
    pub max_length: Option<usize>,
    /// For an integer.
    pub min: Option<i64>,
    /// For an integer.
    pub max: Option<i64>,
    /// For a choice.
    #[serde(default)]
    pub choices: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    #[default]
    String,
    Integer,
    Boolean,
    Choice,
    Path,
}

impl Param {
    /// Checks a value, and returns it in its one spelling, so that `007` and `7` are the same write.
    /// An error completes "it must …".
    pub fn accept(&self, text: &str) -> Result<String, String> {
        match self.kind {
            Type::Boolean if text != "true" && text != "false" => Err("be true or false".into()),
            Type::Choice if !self.choices.iter().any(|choice| choice == text) => {
                Err(format!("be one of {}", self.choices.join(", ")))
            }
            Type::Boolean | Type::Choice => Ok(text.to_owned()),
            Type::Integer => self.accept_integer(text),
            Type::String | Type::Path => self.accept_text(text),
        }
    }

    /// The `pattern`, anchored at both ends.
    pub fn whole_pattern(&self) -> Option<String> {
        self.pattern.as_ref().map(|pattern| format!("^(?:{pattern})$"))
    }

    /// The `default`, as a call would write it.
    pub fn default_text(&self) -> Option<String> {
        match self.default.as_ref()? {
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    fn accept_integer(&self, text: &str) -> Result<String, String> {
        let number: i64 = text.parse().map_err(|_| "be a whole number")?;
        match (self.min, self.max) {
            (Some(min), _) if number < min => Err(format!("be at least {min}")),
            (_, Some(max)) if number > max => Err(format!("be at most {max}")),
            _ => Ok(number.to_string()),
        }
    }

    fn accept_text(&self, text: &str) -> Result<String, String> {
        let length = text.chars().count();
        let min = self.min_length.unwrap_or(if self.kind == Type::Path { 1 } else { 0 });
        if length < min {
            return Err(format!("have at least {min} characters"));
        }
        if let Some(max) = self.max_length
            && length > max
        {
            return Err(format!("have at most {max} characters, not {length}"));
        }
        if let Some(pattern) = self.whole_pattern()
            && !Pattern::try_from(pattern.clone())?.0.is_match(text.as_bytes())
        {
            return Err(format!("match {pattern}"));
        }
        Ok(text.to_owned())
    }

    /// How a call gives it, as in `--repo TEXT`.
    fn usage(&self, name: &str) -> String {
        match self.kind {
            Type::Boolean => format!("--{name}"),
            Type::Integer => format!("--{name} N"),
            Type::String => format!("--{name} TEXT"),
            Type::Path => format!("--{name} PATH"),
            Type::Choice => format!("--{name} {}", self.choices.join("|")),
        }
    }
}

impl Action {
    /// Its options, the required ones first, as in `--repo TEXT [--all]`.
    pub fn usage(&self) -> String {
        let mut required = Vec::new();
        let mut optional = Vec::new();
        for (name, param) in &self.params {
            let param = param.as_ref();
            if param.required {
                required.push(param.usage(name));
            } else {
                optional.push(format!("[{}]", param.usage(name)));
            }
        }
        if self.effect == Effect::Write {
            optional.push(format!("[{CONFIRM}]"));
        }
        [required, optional].concat().join(" ")
    }
}
