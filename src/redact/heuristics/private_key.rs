//! Finds the body of a private key, whole or cut off. Its first and last lines stay.
//!
//! Code that only mentions the first line has no body after it, and so is left alone.

use std::ops::Range;

use crate::redact::continuation::{Expected, KeyPart};
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::appearance::is_random;
use crate::redact::text::bytes::{
    after, has_uppercase, is_base64, line_after, line_before, mentions, mentions_any, prefix_len,
    shifted,
};

const LABEL: &str = "private-key";
/// Shorter base64 counts only as a key's last line.
const MIN_FULL_LINE: usize = 32;
const HEADERS: [&[u8]; 3] = [b"Proc-Type:", b"DEK-Info:", b"Version:"];
const MAX_HEADER_LINES: u8 = 6;
/// Of a key that is written on one line.
const MAX_LINES: usize = 1024;

/// `at` is at the `KEY` of `BEGIN … PRIVATE KEY`, or at the dash of PuTTY's `Private-Lines:`.
pub fn find(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    let line_start = line_before(text, at, 40);
    let is_putty = text[at] == b'-' && line_start.ends_with(b"Private");
    let is_pem = memchr::memmem::rfind(line_start, b"BEGIN ")
        .is_some_and(|begin| !line_start[begin..].contains(&b'-'));
    if !is_putty && !is_pem {
        return None;
    }
    let is_title = |byte: u8| byte.is_ascii_alphabetic() || byte == b' ';
    let title_end = at + 1 + prefix_len(line_after(text, at + 1, 24), is_title);
    let dashes_end = title_end + prefix_len(&text[title_end..], |byte| byte == b'-');

    let body = body_on_same_line(text, dashes_end);
    let rest = line_after(text, body.end, 16);
    if !mentions(rest, "---") {
        let part = if body.is_empty() { KeyPart::Headers(0) } else { KeyPart::Body };
        found.continue_after(text, body.end + rest.len(), Expected::PrivateKey(part));
    }
    found.add(body.clone(), LABEL);
    Some(body.end)
}

/// The body of a key whose line breaks were escaped or turned into spaces. If there is none, this
/// is an empty range after any headers.
fn body_on_same_line(text: &[u8], from: usize) -> Range<usize> {
    let mut body = from..from;
    for _ in 0..MAX_LINES {
        let start = body.end + line_break_len(&text[body.end..]);
        let end = start + base64_len(&text[start..]);
        if !body.is_empty() {
            let is_before_dashes = text[end + line_break_len(&text[end..])..].starts_with(b"-----");
            if end == start || end - start < 8 && !is_before_dashes {
                break;
            }
            body.end = end;
        } else if HEADERS.iter().any(|name| text[start..].starts_with(name)) {
            let header_end = start + prefix_len(line_after(text, start, 80), |byte| byte != b'\\');
            body = header_end..header_end;
        } else if end - start >= MIN_FULL_LINE {
            body = start..end;
        } else {
            break;
        }
    }
    body
}

/// The length of the spaces and escaped line breaks at the start of `text`.
fn line_break_len(text: &[u8]) -> usize {
    let mut at = 0;
    loop {
        let backslashes = prefix_len(after(text, at, 4), |byte| byte == b'\\');
        at += match text[at + backslashes..] {
            [b'n' | b'r', ..] if backslashes > 0 => backslashes + 1,
            [b' ' | b'\t', ..] if backslashes == 0 => 1,
            [b'&', b'#', b'1', b'0', b';', ..] if backslashes == 0 => 5,
            _ => return at,
        };
    }
}

/// JSON may write a slash as `\/`.
fn base64_len(text: &[u8]) -> usize {
    (0..text.len())
        .find(|&at| !is_base64(text[at]) && !text[at..].starts_with(b"\\/"))
        .unwrap_or(text.len())
}

/// Looks at a later line of a key. That may have anything around its base64: a log's prefix, a
/// diff's sign, quotes.
pub fn follow(text: &[u8], line: Range<usize>, part: KeyPart, found: &mut Findings) {
    let content = &text[line.clone()];
    if mentions_any(content, &["-----", "Private-MAC"]) {
        return;
    }
    let runs = base64_runs(content);
    // This header ends in a long run of hex.
    let is_cipher_header = mentions(content, "DEK-Info");
    let full_line = runs.iter().rev().find(|run| run.len() >= MIN_FULL_LINE);

    if !is_cipher_header && let Some(run) = full_line {
        let has_diff_sign = run.start == 0 && content[0] == b'+' && run.len() % 2 == 1;
        let start = if has_diff_sign { 1 } else { run.start };
        found.add(shifted(start..run.end, line.start), LABEL);
        found.continue_after(text, line.end, Expected::PrivateKey(KeyPart::Body));
        return;
    }
    match part {
        KeyPart::Body => {
            if let Some(run) = short_last_line(content, &runs) {
                found.add(shifted(run, line.start), LABEL);
            }
        }
        KeyPart::Headers(count) => {
            let may_be_header = runs.len() <= 2 || mentions(content, ": ");
            if count >= MAX_HEADER_LINES || !may_be_header {
                return;
            }
            // It may also be the body's first line, cut short.
            if let Some(run) = short_last_line(content, &runs)
                && run.len() >= 12
                && !is_cipher_header
            {
                found.add(shifted(run, line.start), LABEL);
            }
            let next = Expected::PrivateKey(KeyPart::Headers(count + 1));
            found.continue_after(text, line.end, next);
        }
    }
}

/// The runs of base64 in `line` that may belong to a key.
fn base64_runs(line: &[u8]) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    let mut at = 0;
    while at < line.len() {
        let run = at..at + base64_len(&line[at..]);
        let is_escape = line[..at].ends_with(b"\\");
        // A commit id or a path may come after a key that was cut off.
        let is_id_or_path = run.len() >= MIN_FULL_LINE && !has_uppercase(&line[run.clone()]);
        at = run.end + 1;
        if !run.is_empty() && !is_escape && !is_id_or_path {
            runs.push(run);
        }
    }
    runs
}

/// The last of `runs`, if it is near the end of `line` and looks like the end of a key.
fn short_last_line(line: &[u8], runs: &[Range<usize>]) -> Option<Range<usize>> {
    let run = runs.iter().rev().find(|run| run.len() > 1)?;
    let base64 = &line[run.clone()];
    let is_padded = base64.len() >= 4 && base64.ends_with(b"=");
    let is_near_end = line.len() - run.end <= 8;
    (is_near_end && (is_padded || is_random(base64))).then(|| run.clone())
}
