//! Finds the body of a private key, whole or cut off. Its first and last lines stay.
//!
//! Code that only mentions the first line has no body after it, and so is left alone.

use std::ops::Range;

use super::looks::{self, ahead, behind, is_base64, is_random, run};
use super::{Findings, Rules, Sequel};

pub const LABEL: &str = "private-key";
/// Shorter base64 counts only as a key's last line.
const FULL: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Inside {
    /// With the number of lines so far, such as `Proc-Type: 4,ENCRYPTED`.
    Headers(u8),
    Body,
}

pub fn find(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    let before = behind(text, at, 40);
    let is_putty = text[at] == b'-' && before.ends_with(b"Private");
    let begins = memchr::memmem::rfind(before, b"BEGIN ")
        .is_some_and(|begin| !before[begin..].contains(&b'-'));
    if !is_putty && !begins {
        return 0;
    }
    // The body may be on this line too, with its line breaks escaped or turned into spaces.
    let mut end =
        at + 1 + run(ahead(text, at + 1, 24), |byte| byte.is_ascii_alphabetic() || byte == b' ');
    end += run(&text[end..], |byte| byte == b'-');
    let mut body: Option<Range<usize>> = None;
    for _ in 0..1024 {
        let start = end + gap(&text[end..]);
        let length = base64_length(&text[start..]);
        let is_last = body.is_some()
            && length > 0
            && (length >= 8
                || text[start + length + gap(&text[start + length..])..].starts_with(b"-----"));
        let is_header = body.is_none()
            && [&b"Proc-Type:"[..], b"DEK-Info:", b"Version:"]
                .iter()
                .any(|name| text[start..].starts_with(name));
        if is_header {
            end = start + run(ahead(text, start, 80), |byte| byte != b'\\');
        } else if length >= FULL || is_last {
            end = start + length;
            body = Some(body.map_or(start, |body| body.start)..end);
        } else {
            break;
        }
    }
    let rest = ahead(text, end, 16);
    if !looks::contains(rest, "---") {
        found.expect(
            text,
            end + rest.len(),
            Sequel::PrivateKey(if body.is_some() { Inside::Body } else { Inside::Headers(0) }),
        );
    }
    body.into_iter().for_each(|body| found.add(body, LABEL));
    end
}

/// The length of the spaces and escaped line breaks at the start of `text`.
fn gap(text: &[u8]) -> usize {
    let mut at = 0;
    loop {
        let slashes = run(&text[at..text.len().min(at + 4)], |byte| byte == b'\\');
        at += match text[at + slashes..] {
            [b'n' | b'r', ..] if slashes > 0 => slashes + 1,
            [b' ' | b'\t', ..] if slashes == 0 => 1,
            [b'&', b'#', b'1', b'0', b';', ..] if slashes == 0 => 5,
            _ => return at,
        };
    }
}

/// JSON may write a slash as `\/`.
fn base64_length(text: &[u8]) -> usize {
    (0..text.len())
        .find(|&at| !is_base64(text[at]) && !text[at..].starts_with(b"\\/"))
        .unwrap_or(text.len())
}

/// A line of the body may have anything around it: a log's prefix, a diff's sign, quotes.
pub fn follow(text: &[u8], line: Range<usize>, inside: Inside, found: &mut Findings) {
    let content = &text[line.clone()];
    let mut runs = Vec::new();
    let mut at = 0;
    while at < content.len() {
        let length = base64_length(&content[at..]);
        runs.extend((length > 0 && !content[..at].ends_with(b"\\")).then_some(at..at + length));
        at += length + 1;
    }
    // A commit id or a path may come after a key that was cut off.
    runs.retain(|run| run.len() < FULL || content[run.clone()].iter().any(u8::is_ascii_uppercase));
    let full = runs.iter().rev().find(|run| run.len() >= FULL).cloned();
    let is_tail = |run: &Range<usize>| {
        content[run.clone()].ends_with(b"=") && run.len() >= 4 || is_random(&content[run.clone()])
    };
    let last = || {
        runs.iter()
            .rev()
            .find(|run| run.len() > 1)
            .filter(|run| is_tail(run) && content.len() - run.end <= 8)
            .cloned()
    };
    let next = match (full, inside) {
        _ if looks::contains(content, "-----") || looks::contains(content, "Private-MAC") => return,
        (Some(run), _) if !looks::contains(content, "DEK-Info") => {
            // The sign of a diff stays.
            let sign = usize::from(run.start == 0 && content[0] == b'+' && run.len() % 2 == 1);
            found.add(line.start + run.start + sign..line.start + run.end, LABEL);
            Inside::Body
        }
        (_, Inside::Body) => {
            return last()
                .into_iter()
                .for_each(|run| found.add(line.start + run.start..line.start + run.end, LABEL));
        }
        (_, Inside::Headers(lines))
            if lines < 6 && (runs.len() <= 2 || looks::contains(content, ": ")) =>
        {
            let cut_short =
                last().filter(|run| run.len() >= 12 && !looks::contains(content, "DEK-Info"));
            cut_short
                .into_iter()
                .for_each(|run| found.add(line.start + run.start..line.start + run.end, LABEL));
            Inside::Headers(lines + 1)
        }
        (_, Inside::Headers(_)) => return,
    };
    found.expect(text, line.end, Sequel::PrivateKey(next));
}
