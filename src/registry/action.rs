//! A tool's named actions and their typed parameters.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use super::values::{Name, Pattern, Repeat};

/// The argument that confirms a write. It never reaches a program.
pub const CONFIRM: &str = "--confirm";

#[derive(Debug, Deserialize, JsonSchema)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
}

#[derive(Debug, Deserialize, JsonSchema)]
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
    /// The value in its one spelling, so that `007` and `7` are the same write. An error completes
    /// "it must …".
    pub fn accept(&self, text: &str) -> Result<String, String> {
        let ensure = |holds: bool, otherwise: String| if holds { Ok(()) } else { Err(otherwise) };
        match self.kind {
            Type::Boolean => ensure(text == "true" || text == "false", "be true or false".into())?,
            Type::Choice => ensure(
                self.choices.iter().any(|choice| choice == text),
                format!("be one of {}", self.choices.join(", ")),
            )?,
            Type::Integer => {
                let number: i64 = text.parse().map_err(|_| "be a whole number")?;
                self.min
                    .map_or(Ok(()), |min| ensure(number >= min, format!("be at least {min}")))?;
                self.max
                    .map_or(Ok(()), |max| ensure(number <= max, format!("be at most {max}")))?;
                return Ok(number.to_string());
            }
            Type::String | Type::Path => {
                let length = text.chars().count();
                let least = self.min_length.unwrap_or(usize::from(self.kind == Type::Path));
                ensure(length >= least, format!("have at least {least} characters"))?;
                self.max_length.map_or(Ok(()), |most| {
                    ensure(length <= most, format!("have at most {most} characters, not {length}"))
                })?;
                if let Some(whole) = self.whole_pattern() {
                    ensure(
                        Pattern::try_from(whole.clone())?.0.is_match(text.as_bytes()),
                        format!("match {whole}"),
                    )?;
                }
            }
        }
        Ok(text.to_owned())
    }

    pub fn whole_pattern(&self) -> Option<String> {
        self.pattern.as_ref().map(|pattern| format!("^(?:{pattern})$"))
    }

    pub fn default_text(&self) -> Option<String> {
        self.default
            .as_ref()
            .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    pub(super) fn check(&self, name: &str) -> Result<(), String> {
        let is_text = matches!(self.kind, Type::String | Type::Path);
        let has_text_limits =
            self.pattern.is_some() || self.min_length.is_some() || self.max_length.is_some();
        let is_typed = |default: &Value| match self.kind {
            Type::Integer => default.is_i64(),
            Type::Boolean => default.is_boolean(),
            _ => default.is_string(),
        };
        let faults = [
            (
                name == "confirm" || name == "help" || name == "stdin",
                "that name is taken; choose another",
            ),
            (
                has_text_limits && !is_text,
                "`pattern` and the lengths go with type = \"string\" or \"path\"",
            ),
            (
                self.min.or(self.max).is_some() && self.kind != Type::Integer,
                "`min` and `max` go with type = \"integer\"",
            ),
            (
                self.choices.is_empty() == (self.kind == Type::Choice),
                "`choices` and type = \"choice\" go together",
            ),
            (self.required && self.default.is_some(), "it is either `required` or has a `default`"),
            (!self.default.as_ref().is_none_or(is_typed), "give a `default` of its type"),
        ];
        if let Some((_, fix)) = faults.iter().find(|(is_fault, _)| *is_fault) {
            return Err((*fix).into());
        }
        if !self.pattern.as_deref().is_none_or(Pattern::is_well_formed) {
            return Err("its `pattern` is no regular expression; mend it".into());
        }
        self.default_text().map_or(Ok(()), |text| {
            self.accept(&text).map(drop).map_err(|rule| format!("its `default` must {rule}"))
        })
    }
}

impl Action {
    pub(super) fn check(&self) -> Result<(), String> {
        let gates = self.repeat.is_some() || self.approval == Some(true);
        if self.effect == Effect::Read && (self.preview.is_some() || self.check.is_some() || gates)
        {
            return Err(
                "`preview`, `check`, `repeat` and `approval` go with effect = \"write\"; remove them".into()
            );
        }
        if [&self.preview, &self.check].iter().any(|other| other.is_some() && **other == self.args)
        {
            return Err(
                "its `preview` or `check` would be the write itself; give other arguments".into()
            );
        }
        // Without its value, the option would swallow the next argument.
        for [option, value] in [&self.args, &self.preview, &self.check]
            .into_iter()
            .flatten()
            .flat_map(|args| args.array_windows())
        {
            let param = value
                .strip_prefix('{')
                .and_then(|rest| self.params.get(rest.strip_suffix('}')?))
                .map(Spanned::get_ref);
            let may_be_absent = param.is_some_and(|param| {
                !param.required && param.default.is_none() && param.kind != Type::Boolean
            });
            if may_be_absent && option.starts_with('-') && option != "--" && !option.contains('=') {
                return Err(format!(
                    "{value} is optional, so write it as one argument: \"{option}={value}\""
                ));
            }
        }
        Ok(())
    }

    /// Its options, as in `--repo TEXT [--all]`.
    pub fn usage(&self) -> String {
        let one = |(name, param): (&Name, &Spanned<Param>)| {
            let param = param.as_ref();
            let option = match param.kind {
                Type::Boolean => format!("--{name}"),
                Type::Integer => format!("--{name} N"),
                Type::String => format!("--{name} TEXT"),
                Type::Path => format!("--{name} PATH"),
                Type::Choice => format!("--{name} {}", param.choices.join("|")),
            };
            (!param.required, if param.required { option } else { format!("[{option}]") })
        };
        let mut options: Vec<_> = self.params.iter().map(one).collect();
        options.sort_by_key(|(is_optional, _)| *is_optional);
        let confirm = (self.effect == Effect::Write).then(|| format!("[{CONFIRM}]"));
        options.into_iter().map(|(_, option)| option).chain(confirm).collect::<Vec<_>>().join(" ")
    }
}
