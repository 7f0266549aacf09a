//! dotenv text, read as python-dotenv reads it, with the backticks and `NAME: value` of Node's.

use std::collections::HashMap;

use memchr::memmem;

use super::entry::Entry;
use super::ini;
use super::text::{self, Line};
use crate::credential::value::Value;

/// The most that all references together may expand to. Each line could double a value.
const MAX_EXPANDED: usize = 1 << 20;
const UNCLOSED_QUOTE: &str = "has a quote that is not closed";

struct Assignment {
    entry: Entry,
    line: usize,
    /// How many more lines a quoted value takes up.
    further_lines: usize,
    /// Whether it is in single quotes or backticks, where `${` is only text.
    is_literal: bool,
}

#[derive(Default)]
struct File {
    assignments: Vec<Assignment>,
    has_sections: bool,
}

/// The entries, with each `${NAME}` expanded. `None` if the text has a section's header, and so is INI.
pub fn parse(text: &[u8]) -> Option<Vec<Entry>> {
    let file = read(text);
    if file.has_sections {
        return None;
    }
    let mut entries: Vec<Entry> = Vec::new();
    let mut latest: HashMap<String, usize> = HashMap::new();
    let mut room = MAX_EXPANDED;
    for Assignment { mut entry, line, is_literal, .. } in file.assignments {
        if !is_literal && entry.fault.is_none() {
            let earlier = |name: &str| latest.get(name).map(|&index| &entries[index]);
            match expand(entry.value.expose(), earlier, &mut room) {
                Ok(value) => entry.value = value,
                Err(cause) => entry.fault = Some(format!("on line {line} {cause}")),
            }
        }
        latest.insert(entry.name.clone(), entries.len());
        entries.push(entry);
    }
    Some(entries)
}

/// The entries, with no reference expanded. Any section headers are ignored.
pub fn as_written(text: &[u8]) -> Vec<Entry> {
    read(text).assignments.into_iter().map(|assignment| assignment.entry).collect()
}

pub fn is_plain_name(name: &[u8]) -> bool {
    !name.is_empty()
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte))
}

fn read(text: &[u8]) -> File {
    let text = text::with_unix_newlines(text);
    let mut file = File::default();
    let mut lines = text::lines(text.expose());
    while let Some(line) = lines.next() {
        if ini::header(line.text).is_some() {
            file.has_sections = true;
        } else if let Some(assignment) = assignment(&line) {
            for _ in 0..assignment.further_lines {
                lines.next();
            }
            file.assignments.push(assignment);
        }
    }
    file
}

/// The assignment that begins on `line`.
fn assignment(line: &Line) -> Option<Assignment> {
    if line.text.starts_with(b"#") {
        return None;
    }
    let colon = memchr::memchr(b':', line.text).filter(|&at| {
        is_plain_name(without_export(&line.text[..at]))
            && line.text.get(at + 1).is_some_and(u8::is_ascii_whitespace)
    });
    let delimiter = colon.or_else(|| memchr::memchr(b'=', line.text))?;
    let name = without_export(text::trim(&line.text[..delimiter]));
    let name = String::from_utf8_lossy(name).trim_matches('\'').to_owned();

    let written = line.value_text(delimiter);
    let mut is_literal = false;
    let mut further_lines = 0;
    let mut fault = None;
    let value = match (written.first(), line.quoted(delimiter)) {
        (Some(&quote), Some(quoted)) if matches!(quoted.after, [] | [b'#', ..]) => {
            is_literal = quote != b'"';
            further_lines = quoted.newlines;
            quoted.value
        }
        (Some(b'"' | b'\''), Some(quoted)) if quoted.newlines == 0 => {
            fault = Some("has text after its closing quote");
            quoted.value
        }
        // Most likely the quote that seems to close it opens a later line's value.
        (Some(b'"' | b'\''), Some(quoted)) => {
            fault = Some(UNCLOSED_QUOTE);
            quoted.value
        }
        (Some(&quote @ (b'"' | b'\'')), None) => {
            fault = Some(UNCLOSED_QUOTE);
            let rest_of_line = written[1..].split(|&byte| byte == quote).next().unwrap_or_default();
            Value::new(rest_of_line.to_vec())
        }
        _ => Value::new(text::unquoted(&line.text[delimiter + 1..]).to_vec()),
    };
    // A nested name means nothing without those above it, and may be there once for each host.
    let is_block_scalar = matches!(written, [b'|' | b'>'] | [b'|' | b'>', b'-']);
    if colon.is_some() && (line.indent > 0 || is_block_scalar) {
        fault = Some("is YAML, which wardsh does not read");
    }
    let fault = fault.map(|cause| format!("on line {} {cause}", line.number));
    let entry = Entry { name, value, fault };
    Some(Assignment { entry, line: line.number, further_lines, is_literal })
}

fn without_export(name: &[u8]) -> &[u8] {
    match name.strip_prefix(b"export") {
        Some(rest @ [b' ' | b'\t', ..]) => rest.trim_ascii_start(),
        _ => name,
    }
}

/// Expands each `${NAME}`, from earlier lines only. python-dotenv goes on to the environment, but
/// wardsh has other tools' credentials there. `room` is how much may still be expanded.
fn expand<'a>(
    text: &'a [u8],
    earlier: impl Fn(&str) -> Option<&'a Entry>,
    room: &mut usize,
) -> Result<Value, &'static str> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some(start) = memmem::find(rest, b"${") {
        let Some(length) = memchr::memchr(b'}', &rest[start..]) else { break };
        let reference = &rest[start + 2..start + length];
        let name = &reference[..memmem::find(reference, b":-").unwrap_or(reference.len())];
        let found = str::from_utf8(name).ok().and_then(&earlier);
        let found = found.filter(|entry| entry.fault.is_none()).ok_or(
            "has a ${...} that no earlier line gives a value. If that is part of the value, put \
             the value in single quotes",
        )?;
        let value = found.value.expose();
        *room = room.checked_sub(value.len()).ok_or("has references that expand to over 1 MiB")?;
        pieces.extend([&rest[..start], value]);
        rest = &rest[start + length + 1..];
    }
    pieces.push(rest);
    Ok(Value::new(pieces.concat()))
}
