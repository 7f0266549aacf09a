//! Keeps a line of JSON valid: there, a mask covers whole characters of strings and nothing else.

use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};
use serde::de::IgnoredAny;

use super::Span;

/// `spans` are in order, and do not overlap.
pub fn fit(text: &[u8], spans: Vec<Span>) -> Vec<Span> {
    let (mut fitted, mut line, mut units) = (Vec::new(), 0..0, None);
    for span in spans {
        let Range { start, end } = span.range;
        // Only an escape or a quote, in the span or just before it, can be split.
        if memchr2(b'"', b'\\', &text[start..end]).is_none()
            && memchr(b'\\', super::looks::behind(text, start, 5)).is_none()
        {
            fitted.push(span);
            continue;
        }
        if start >= line.end {
            line = memrchr(b'\n', &text[..start]).map_or(0, |at| at + 1)
                ..memchr(b'\n', &text[start..]).map_or(text.len(), |at| start + at);
            units = is_json(&text[line.clone()]).then(|| characters(text, line.clone()));
        }
        let Some(units) = &units else {
            fitted.push(span);
            continue;
        };
        let inside = &units[units.partition_point(|unit| unit.end <= start)
            ..units.partition_point(|unit| unit.start < end)];
        for run in inside.chunk_by(|a, b| a.end == b.start) {
            fitted.push(Span {
                range: run[0].start..run[run.len() - 1].end,
                label: span.label.clone(),
                order: span.order,
            });
        }
    }
    fitted
}

/// A whole document, or one member of a document that is laid out over many lines.
fn is_json(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let line = line.strip_suffix(b",").unwrap_or(line);
    let parses = |text: &[u8]| serde_json::from_slice::<IgnoredAny>(text).is_ok();
    let is_member = |closing: &&str| parses(&[b"{", line, closing.as_bytes()].concat());
    parses(line) || line.starts_with(b"\"") && ["}", "]}", "}}"].iter().any(is_member)
}

/// Each byte or escape inside the strings of a line of JSON.
fn characters(text: &[u8], line: Range<usize>) -> Vec<Range<usize>> {
    let (mut units, mut at, mut is_inside) = (Vec::new(), line.start, false);
    while at < line.end {
        let length = match text[at..] {
            [
                b'\\',
                b'u',
                b'd' | b'D',
                b'8' | b'9' | b'a' | b'b' | b'A' | b'B',
                _,
                _,
                b'\\',
                b'u',
                ..,
            ] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => 1,
        };
        is_inside ^= text[at] == b'"';
        units.extend((is_inside && text[at] != b'"').then_some(at..at + length));
        at += length;
    }
    units
}
