//! Keeps a line of JSON valid: there, a mask covers whole characters of strings and nothing else.

use std::ops::Range;

use memchr::{memchr, memchr2};
use serde::de::IgnoredAny;

use super::findings::Span;
use super::text::bytes::{line_around, line_before};

/// Adjusts the `spans` that lie in lines of JSON. They are in order, and do not overlap.
pub fn fit(text: &[u8], spans: Vec<Span>) -> Vec<Span> {
    let mut fitted = Vec::new();
    // The last line that was examined, and the characters in its strings if it is JSON.
    let mut line = 0..0;
    let mut characters = None;
    for span in spans {
        if !may_break_json(text, &span.range) {
            fitted.push(span);
            continue;
        }
        if span.range.start >= line.end {
            line = line_around(text, span.range.start);
            characters = is_json(&text[line.clone()]).then(|| string_characters(text, &line));
        }
        let Some(characters) = &characters else {
            fitted.push(span);
            continue;
        };
        let first = characters.partition_point(|character| character.end <= span.range.start);
        let end = characters.partition_point(|character| character.start < span.range.end);
        for in_one_string in characters[first..end].chunk_by(|a, b| a.end == b.start) {
            let range = in_one_string[0].start..in_one_string[in_one_string.len() - 1].end;
            fitted.push(Span { range, label: span.label.clone(), is_known: span.is_known });
        }
    }
    fitted
}

/// A mask can do harm only if it covers a quote or a backslash, or starts inside an escape.
fn may_break_json(text: &[u8], span: &Range<usize>) -> bool {
    memchr2(b'"', b'\\', &text[span.clone()]).is_some()
        || memchr(b'\\', line_before(text, span.start, 5)).is_some()
}

/// Whether `line` is a whole document, or one member of a document that has many lines.
fn is_json(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let line = line.strip_suffix(b",").unwrap_or(line);
    let parses = |text: &[u8]| serde_json::from_slice::<IgnoredAny>(text).is_ok();
    let is_member = |closing: &&str| parses(&[b"{", line, closing.as_bytes()].concat());
    parses(line) || line.starts_with(b"\"") && ["}", "]}", "}}"].iter().any(is_member)
}

/// Each byte or escape inside the strings of a line of JSON.
fn string_characters(text: &[u8], line: &Range<usize>) -> Vec<Range<usize>> {
    let mut characters = Vec::new();
    let mut is_in_string = false;
    let mut at = line.start;
    while at < line.end {
        let length = character_len(&text[at..]);
        if text[at] == b'"' {
            is_in_string = !is_in_string;
        } else if is_in_string {
            characters.push(at..at + length);
        }
        at += length;
    }
    characters
}

fn character_len(text: &[u8]) -> usize {
    match text {
        // A surrogate pair.
        [b'\\', b'u', b'd' | b'D', high, _, _, b'\\', b'u', ..] if b"89abAB".contains(high) => 12,
        [b'\\', b'u', ..] => 6,
        [b'\\', ..] => 2,
        _ => 1,
    }
}
