//! Turns text into a registry, or into all that is wrong with it.
//!
//! serde stops at its first error. To find the others, the entry at fault is corrected or set
//! aside, and the table is read again. A fault that only follows from an earlier one is left out.

use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::check::check;
use super::fault::{Fault, line_at};
use super::preset;
use super::schema::Registry;
use super::toml_error::{TypeError, syntax_fault};

/// The span of a fault in the registry as a whole.
const ROOT: Range<usize> = 0..0;

/// It has a registry, or a fault, or both.
#[derive(Clone, Debug)]
pub struct Parsed {
    /// If there are faults, this is only what could be read, and must not be used for a call.
    pub registry: Option<Registry>,
    /// In the order of the text.
    pub faults: Vec<Fault>,
}

/// Gives up after `max_faults` faults in the text's syntax or types.
pub fn parse(text: &str, max_faults: usize) -> Parsed {
    let (root, errors) = DeTable::parse_recoverable(text);
    let syntax_faults = errors.iter().take(max_faults).map(|error| syntax_fault(error, text));
    let mut report = Report::new(text, syntax_faults.collect());
    if report.faults.len() >= max_faults {
        return Parsed { registry: None, faults: report.faults };
    }

    let mut root = root.into_inner();
    for fault in preset::apply(&mut root) {
        report.add(fault);
    }
    let registry = deserialize(root, max_faults, &mut report);
    // After an error in the syntax, keys may be missing or in the wrong table.
    if let Some(registry) = &registry
        && report.broken_lines.is_empty()
    {
        for fault in check(registry, text) {
            report.add(fault);
        }
    }
    report.faults.sort_by_key(|fault| fault.span.start);
    Parsed { registry, faults: report.faults }
}

/// Reads `root` up to `attempts` times, each time without what was at fault the time before.
fn deserialize(mut root: DeTable, attempts: usize, report: &mut Report) -> Option<Registry> {
    for attempt in 1..=attempts {
        // An ordinary call makes one attempt, and should not pay for a copy.
        let table = if attempt == attempts { std::mem::take(&mut root) } else { root.clone() };
        let mut error = match Registry::deserialize(Deserializer::from(Spanned::new(ROOT, table))) {
            Ok(registry) => return Some(registry),
            Err(error) => TypeError::new(&error),
        };
        let set_aside = set_aside(&mut root, &mut error, std::slice::from_ref(&ROOT));
        report.add(error.fault);
        report.set_aside.push(set_aside?);
    }
    None
}

/// The faults so far, and what it takes to tell a new fault from a consequence of those.
struct Report<'a> {
    text: &'a str,
    faults: Vec<Fault>,
    /// The numbers of the lines that are not valid TOML.
    broken_lines: Vec<usize>,
    set_aside: Vec<SetAside>,
}

/// A key that was taken out of its table, or that lost an item of its list.
struct SetAside {
    key: String,
    /// The spans of the tables around it, in which it may now seem to be missing.
    tables: Vec<Range<usize>>,
}

impl<'a> Report<'a> {
    /// Keeps only the first syntax fault of each line.
    fn new(text: &'a str, mut faults: Vec<Fault>) -> Self {
        faults.sort_by_key(|fault| fault.span.start);
        faults.dedup_by_key(|fault| line_at(text, fault.span.start));
        let broken_lines = faults.iter().map(|fault| line_at(text, fault.span.start)).collect();
        Self { text, faults, broken_lines, set_aside: Vec::new() }
    }

    fn add(&mut self, fault: Fault) {
        if !self.follows_from_syntax(&fault) && !self.follows_from_setting_aside(&fault) {
            self.faults.push(fault);
        }
    }

    /// Any key that is missing may have been on a broken line.
    fn follows_from_syntax(&self, fault: &Fault) -> bool {
        if self.broken_lines.is_empty() {
            return false;
        }
        let line = line_at(self.text, fault.span.start);
        !fault.missing_keys.is_empty() || self.broken_lines.contains(&line)
    }

    fn follows_from_setting_aside(&self, fault: &Fault) -> bool {
        self.set_aside.iter().any(|SetAside { key, tables }| {
            tables.contains(&fault.span) && fault.missing_keys.contains(key)
        })
    }
}

/// Finds the entry that `error` is about, and takes it out. A misspelt key gets the suggested name
/// instead, so that its value is checked too. `tables` are the spans of `table` and those around it.
fn set_aside(
    table: &mut DeTable,
    error: &mut TypeError,
    tables: &[Range<usize>],
) -> Option<SetAside> {
    // Look in the innermost table first: one with no header of its own has the span of its key.
    for (_, value) in table.iter_mut() {
        let tables = [tables, &[value.span()]].concat();
        if let DeValue::Table(inner) = value.get_mut()
            && let Some(found) = set_aside(inner, error, &tables)
        {
            return Some(found);
        }
    }
    let span = &error.fault.span;
    let has_fault = |value: Range<usize>| value.start <= span.start && span.end <= value.end;
    let (key, _) =
        table.iter().find(|(key, value)| key.span() == *span || has_fault(value.span()))?;
    let (key, mut value) = table.remove_entry(&key.clone())?;
    let name = key.get_ref().to_string();

    if error.is_unknown_key {
        if let Some(meant) = &error.fault.suggestion {
            table.entry(Spanned::new(key.span(), meant.clone().into())).or_insert(value);
        }
        return Some(SetAside { key: name, tables: Vec::new() });
    }
    // Of a list, only the item at fault is taken out.
    if let DeValue::Array(items) = value.get_mut()
        && let Some(span) = items.iter().find(|item| is_at_fault(item, error)).map(Spanned::span)
    {
        *items = items.iter().filter(|item| item.span() != span).cloned().collect();
        error.fault.span = span;
        table.insert(key, value);
    }
    Some(SetAside { key: name, tables: tables.to_vec() })
}

fn is_at_fault(item: &Spanned<DeValue>, error: &TypeError) -> bool {
    item.span() == error.fault.span || item.get_ref().as_str().is_some_and(|it| error.is_about(it))
}
