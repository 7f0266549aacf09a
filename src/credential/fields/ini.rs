//! INI text. Sections, delimiters and continued lines are those of Python's configparser, which
//! aws uses. Quotes and comments after a value are dotenv's, as MySQL's and cargo's files need.

use super::entry::Entry;
use super::text::{self, Line};
use crate::credential::value::Value;

pub struct Section {
    /// `None` for the keys before the first header.
    pub name: Option<String>,
    pub line: usize,
    pub entries: Vec<Entry>,
}

/// The name in a line that is a section's header and nothing else.
pub fn header(line: &[u8]) -> Option<&[u8]> {
    let inside = line.strip_prefix(b"[")?;
    // The last bracket of a run closes it, as in TOML's `[[name]]`.
    let is_closing = |&at: &usize| inside[at] == b']' && inside.get(at + 1) != Some(&b']');
    let end = (0..inside.len()).find(is_closing)?;
    if !is_blank_or_comment(text::trim(&inside[end + 1..])) {
        return None;
    }
    Some(text::trim(&inside[..end]))
}

pub fn parse(text: &[u8]) -> Result<Vec<Section>, String> {
    let text = text::with_unix_newlines(text);
    let lines: Vec<_> = text::lines(text.expose()).collect();
    let mut sections = Vec::new();
    let mut section = Section { name: None, line: 1, entries: Vec::new() };
    let mut rest = &lines[..];
    while let Some((line, following)) = rest.split_first() {
        rest = following;
        if is_blank_or_comment(line.text) {
            continue;
        }
        if line.text.starts_with(b"[") {
            // Skipping a malformed header would put its keys into the section before.
            let name = header(line.text).ok_or_else(|| {
                format!("the section header on line {} is malformed", line.number)
            })?;
            let name = Some(String::from_utf8_lossy(name).into_owned());
            sections.push(section);
            section = Section { name, line: line.number, entries: Vec::new() };
        } else if let Some(delimiter) = memchr::memchr2(b'=', b':', line.text) {
            let name = String::from_utf8_lossy(text::trim(&line.text[..delimiter])).into_owned();
            let (value, further_lines) = value(line, delimiter, following);
            section.entries.push(Entry { name, value, fault: None });
            rest = &following[further_lines..];
        }
    }
    sections.push(section);
    sections.retain(|section| section.name.is_some() || !section.entries.is_empty());
    Ok(sections)
}

fn is_blank_or_comment(text: &[u8]) -> bool {
    matches!(text, [] | [b'#' | b';', ..])
}

/// The value after `delimiter`, and how many of the `following` lines it takes up.
fn value(line: &Line, delimiter: usize, following: &[Line]) -> (Value, usize) {
    if let Some(quoted) = line.quoted(delimiter)
        && is_blank_or_comment(quoted.after)
    {
        return (quoted.value, quoted.newlines);
    }
    let continues = |next: &&Line| next.indent > line.indent || is_blank_or_comment(next.text);
    let further_lines = following.iter().take_while(continues).count();
    let mut pieces = vec![text::unquoted(line.value_text(delimiter))];
    for next in &following[..further_lines] {
        if !matches!(next.text, [b'#' | b';', ..]) {
            pieces.push(text::trim(next.text));
        }
    }
    while pieces.pop_if(|piece| piece.is_empty()).is_some() {}
    (Value::new(pieces.join(&b'\n')), further_lines)
}
