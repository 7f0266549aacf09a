//! Checks a call of a typed action, and builds its program's arguments. A value is only ever text.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::again::Again;
use crate::registry::{AGAIN, Action, CONFIRM, Type};

pub struct Bound<'a> {
    action: &'a Action,
    /// By name, with the defaults, so that order and spelling make no difference.
    pub values: BTreeMap<&'a str, String>,
    pub confirmed: bool,
    pub again: Again,
}

/// Reads `--name value`, `--name=value` and `--flag`.
pub fn bind<'a>(action: &'a Action, args: &[OsString]) -> Result<Bound<'a>, String> {
    let mut bound =
        Bound { action, values: BTreeMap::new(), confirmed: false, again: Again::default() };
    let mut args = args.iter().map(|arg| arg.to_str().ok_or("an argument is not UTF-8"));
    while let Some(arg) = args.next().transpose()? {
        if arg == CONFIRM {
            bound.confirmed = true;
            continue;
        }
        if arg.starts_with(AGAIN) {
            match bound.again.add(arg) {
                Ok(()) => continue,
                Err(_) if action.params.contains_key("again") => {}
                Err(fault) => return Err(fault),
            }
        }
        let (option, joined) =
            arg.split_once('=').map_or((arg, None), |(option, value)| (option, Some(value)));
        let known = option.strip_prefix("--").and_then(|name| action.params.get_key_value(name));
        let (name, param) = known.ok_or_else(|| format!("it takes no `{option}`"))?;
        let text = match (joined, param.as_ref().kind) {
            (Some(text), _) => text,
            (None, Type::Boolean) => "true",
            // Whatever comes next is the value, even `--confirm`.
            (None, _) => args.next().ok_or_else(|| format!("{option} needs a value"))??,
        };
        let value = param.as_ref().accept(text).map_err(|rule| format!("{option} must {rule}"))?;
        if bound.values.insert(name, value).is_some() {
            return Err(format!("{option} is given twice"));
        }
    }
    for (name, param) in action.params.iter().map(|(name, param)| (&**name, param.as_ref())) {
        let default = param
            .default_text()
            .or_else(|| (param.kind == Type::Boolean && !param.required).then(|| "false".into()));
        match default {
            _ if bound.values.contains_key(name) => {}
            Some(default) => drop(bound.values.insert(name, default)),
            None if param.required => return Err(format!("--{name} is required")),
            None => {}
        }
    }
    Ok(bound)
}

impl Bound<'_> {
    /// Fills `template` in. A parameter that it does not mention goes in as `--name=value`.
    pub fn argv(&self, template: &[String]) -> Result<Vec<OsString>, String> {
        let is_mentioned =
            |name: &str| template.iter().any(|element| element.contains(&format!("{{{name}}}")));
        let (options, operands) = template.split_at(
            template.iter().position(|element| element == "--").unwrap_or(template.len()),
        );
        let mut argv = Vec::new();
        for element in options {
            match self.fill(element) {
                Some(filled)
                    if filled.starts_with('-')
                        && !element.starts_with('-')
                        && self.flag(element).is_none() =>
                {
                    return Err(format!("the value for {element} must not start with a dash"));
                }
                filled => argv.extend(filled),
            }
        }
        for (name, value) in self.values.iter().filter(|(name, _)| !is_mentioned(name)) {
            argv.extend(
                self.flag(&format!("{{{name}}}"))
                    .unwrap_or_else(|| Some(format!("--{name}={value}"))),
            );
        }
        argv.extend(operands.iter().filter_map(|element| self.fill(element)));
        Ok(argv.into_iter().map(Into::into).collect())
    }

    /// If `element` is just a boolean: `--name`, or nothing when that is false.
    fn flag(&self, element: &str) -> Option<Option<String>> {
        let (name, param) =
            self.action.params.get_key_value(element.strip_prefix('{')?.strip_suffix('}')?)?;
        (param.as_ref().kind == Type::Boolean)
            .then(|| (self.values[&**name] == "true").then(|| format!("--{name}")))
    }

    /// In one pass, so that a value's own braces stay as they are. `None` if a parameter is absent.
    fn fill(&self, element: &str) -> Option<String> {
        if let Some(flag) = self.flag(element) {
            return flag;
        }
        let mut pieces = element.split('{');
        let mut filled = pieces.next()?.to_owned();
        for piece in pieces {
            match piece.split_once('}').filter(|(name, _)| self.action.params.contains_key(*name)) {
                Some((name, rest)) => filled.extend([self.values.get(name)?, rest]),
                None => filled.extend(["{", piece]),
            }
        }
        Some(filled)
    }
}
