//! Turns text into a registry, or into all that is wrong with it.
//!
//! serde stops at its first error. So the entry at fault is mended or taken out, and it reads again.

use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer, Error};

use super::{Fault, Registry, check, line_at, preset};

/// The span of a fault in the registry as a whole.
const ROOT: Range<usize> = 0..0;

/// It has a registry, or a fault, or both.
pub struct Parsed {
    /// With faults, it is only what could be read, and must not be used for a call.
    pub registry: Option<Registry>,
    /// In the order of the text.
    pub faults: Vec<Fault>,
}

/// A key that was taken out for its bad value, and the tables that it was in.
struct Gap {
    key: String,
    within: Vec<Range<usize>>,
}

impl Gap {
    /// Whether `fault` only says that the key is missing.
    fn explains(&self, fault: &Fault) -> bool {
        let mut words = fault.message.split(|c: char| !c.is_alphanumeric() && c != '_');
        self.within.contains(&fault.span) && words.any(|word| word == self.key)
    }
}

/// Gives up at the `most`th fault in the text's syntax or types.
pub fn parse(text: &str, most: usize) -> Parsed {
    let (root, errors) = DeTable::parse_recoverable(text);
    // After a slip in the syntax, the rest of its line is noise, and so is a key that is missing.
    let mut faults: Vec<_> = errors.iter().take(most).map(|error| syntax(error, text)).collect();
    faults.sort_by_key(|fault| fault.span.start);
    faults.dedup_by_key(|fault| line_at(text, fault.span.start));
    if faults.len() >= most {
        return Parsed { registry: None, faults };
    }
    let broken: Vec<_> = faults.iter().map(|fault| line_at(text, fault.span.start)).collect();
    let is_new = |fault: &Fault, gaps: &[Gap]| {
        let is_echo = || {
            fault.message.starts_with("add the key")
                || broken.contains(&line_at(text, fault.span.start))
        };
        !gaps.iter().any(|gap| gap.explains(fault)) && (broken.is_empty() || !is_echo())
    };

    let (mut root, mut gaps) = (root.into_inner(), Vec::new());
    faults.extend(preset::apply(&mut root).into_iter().filter(|fault| is_new(fault, &[])));
    let mut registry = None;
    for left in (0..most).rev() {
        let table = if left == 0 { std::mem::take(&mut root) } else { root.clone() };
        let mut fault = match Registry::deserialize(Deserializer::from(Spanned::new(ROOT, table))) {
            Ok(read) => {
                registry = Some(read);
                break;
            }
            Err(error) => mistyped(&error),
        };
        let gap = mend(&mut root, &mut fault, std::slice::from_ref(&ROOT));
        faults.extend(Some(fault).filter(|fault| is_new(fault, &gaps)));
        let Some(gap) = gap else { break };
        gaps.push(gap);
    }
    // After a slip in the syntax, keys may be missing or in the wrong table.
    if let Some(registry) = registry.as_ref().filter(|_| broken.is_empty()) {
        faults
            .extend(check::check(registry, text).into_iter().filter(|fault| is_new(fault, &gaps)));
    }
    faults.sort_by_key(|fault| fault.span.start);
    Parsed { registry, faults }
}

/// `text` with stars for each string that stands under `credentials` where no source is named:
/// someone has probably pasted the value itself there. Every other byte keeps its place.
pub fn without_pasted_values(text: &str) -> String {
    let (root, mut text) = (DeTable::parse_recoverable(text).0.into_inner(), text.to_owned());
    let credentials = root.get("credentials").and_then(|all| all.get_ref().as_table());
    for credential in credentials.iter().flat_map(|all| all.values()) {
        let keys = credential.get_ref().as_table().into_iter().flatten();
        let is_known = |key: &str| {
            ["env", "file", "command", "key", "section", "cache", "timeout"].contains(&key)
        };
        let strays = keys.filter(|(key, _)| !is_known(key.get_ref())).map(|(_, value)| value);
        for span in
            strays.chain([credential]).filter(|value| value.get_ref().is_str()).map(Spanned::span)
        {
            let Some(value) = text.get(span.clone()) else { continue };
            let star = |byte| if b"\n\"'".contains(&byte) { byte as char } else { '*' };
            text.replace_range(span, &value.bytes().map(star).collect::<String>());
        }
    }
    text
}

fn syntax(error: &Error, text: &str) -> Fault {
    let span = error.span().unwrap_or(0..0);
    let (before, after) = text.split_at(text.floor_char_boundary(span.start));
    let line = [before.rsplit('\n').next(), after.split('\n').next()].into_iter().flatten();
    // What a word processor, a web page or another keyboard puts for TOML's own signs.
    let is_look_alike = |c: &char| {
        matches!(c, '\u{2018}'..='\u{201f}' | '\u{ff01}'..='\u{ff5e}' | '«' | '»' | '\u{200b}' | '\u{feff}')
            || c.is_whitespace() && !c.is_ascii()
    };
    let message = error.message();
    match line.flat_map(str::chars).find(is_look_alike) {
        Some(c) => Fault::new(
            span,
            format!(
                "{message}; this line has U+{:04X}, so retype it with plain quotes, signs and spaces",
                c as u32
            ),
        ),
        None if message.contains("unquoted key") => {
            Fault::new(span, format!("{message}; put a name with other characters in quotes"))
        }
        None => Fault::new(span, message),
    }
}

/// serde's error in the registry's words.
fn mistyped(error: &Error) -> Fault {
    let message = error
        .message()
        .replace("unknown field", "unknown key")
        .replace("unknown variant", "unknown value")
        .replace("missing field", "add the key")
        .replace("expected i64", "expected a number without quotes")
        .replace("expected a nonzero u32", "expected a nonzero number without quotes")
        .replace("expected a sequence", "expected a list in [ ]");
    // A string where none belongs may be a pasted token, and the agent reads this message.
    let message = match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid type: string") => {
            format!("invalid type: string, expected {expected}")
        }
        _ => message,
    };
    let message = match message.split_once("expected struct") {
        Some((found, _)) => format!("{found}expected a table, as in {{ key = \"value\" }}"),
        None => message,
    };
    let fault = Fault::new(error.span().unwrap_or(0..0), &message);
    // As in "unknown key `a`, expected `b` or `c`".
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next().filter(|_| message.starts_with("unknown")) {
        Some(written) => fault.suggest(written, quoted),
        None => fault,
    }
}

/// Finds the entry that `fault` is about. A misspelt key gets the suggested name, so that its value
/// is checked too. Anything else is taken out.
fn mend(table: &mut DeTable, fault: &mut Fault, within: &[Range<usize>]) -> Option<Gap> {
    let gap = |key: &str| Some(Gap { key: key.into(), within: within.into() });
    // The innermost first: a table with no header of its own has the span of its key.
    for (_, value) in table.iter_mut() {
        let within = [within, &[value.span()]].concat();
        if let DeValue::Table(inner) = value.get_mut()
            && let Some(gap) = mend(inner, fault, &within)
        {
            return Some(gap);
        }
    }
    let is_at = |span: Range<usize>| span.start <= fault.span.start && fault.span.end <= span.end;
    let (key, _) =
        table.iter().find(|(key, value)| key.span() == fault.span || is_at(value.span()))?;
    let (key, mut value) = table.remove_entry(&key.clone())?;
    if fault.message.starts_with("unknown key") {
        if let Some(meant) = &fault.suggestion {
            table.entry(Spanned::new(key.span(), meant.clone().into())).or_insert(value);
        }
        return Some(Gap { key: key.into_inner().into(), within: Vec::new() });
    }
    // Of a list, only the item. A check of one is reported for the whole list, but quotes it.
    if let DeValue::Array(items) = value.get_mut()
        && let Some(span) = items.iter().find(|item| is_about(fault, item)).map(Spanned::span)
    {
        *items = items.iter().filter(|item| item.span() != span).cloned().collect();
        fault.span = span;
        table.insert(key.clone(), value);
    }
    gap(key.get_ref())
}

fn is_about(fault: &Fault, item: &Spanned<DeValue>) -> bool {
    let is_quoted = |text| fault.message.starts_with(&format!("{text:?}"));
    item.span() == fault.span || item.get_ref().as_str().is_some_and(is_quoted)
}
