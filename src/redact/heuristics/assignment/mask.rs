//! Masks the value at a place, or the secret strings inside it if it is an expression.

use std::ops::Range;

use memchr::memchr2;

use super::extent::{opening_quote, unquoted_len};
use super::syntax::{Syntax, default_operator_len};
use super::value::Candidate;
use crate::redact::continuation::{Expected, ExpectedValue};
use crate::redact::findings::Findings;
use crate::redact::heuristics::quotes::Quote;
use crate::redact::text::bytes::{has_any, is_blank, is_word, line_after, prefix_len};
use crate::redact::text::names::NameKind;

/// A value is judged by this much of it, so that a line of near misses takes linear time.
const MAX_JUDGED: usize = 256;
/// So much of an expression is searched for strings.
const MAX_EXPRESSION: usize = 128;
/// Of a long value that is no secret, only this much of the end is looked at again, for another name.
const RESCANNED: usize = 48;
/// What joins two strings in one language or another, or an old value and a new one.
pub const JOINERS: &[u8] = b" \t+.&\\->";

pub fn label(kind: NameKind) -> &'static str {
    if kind >= NameKind::Password { "password" } else { "secret" }
}

/// Masks the value at `at` if it looks like a secret. Returns how far the text has been dealt with.
pub fn mask_value(
    text: &[u8],
    at: usize,
    kind: NameKind,
    syntax: Syntax,
    found: &mut Findings,
) -> Option<usize> {
    if let Some(quote) = opening_quote(text, at, syntax) {
        let syntax = if syntax == Syntax::Element { Syntax::Loose } else { syntax };
        return mask_string(text, at, quote, kind, syntax, found);
    }
    let length = unquoted_len(line_after(text, at, MAX_JUDGED), kind, syntax);
    let (value, following) = text[at..].split_at(length);
    if (Candidate { value, following, kind, syntax, is_quoted: false }).is_secret() {
        let is_judged_whole = length + 8 < MAX_JUDGED;
        let end = at
            + if is_judged_whole {
                length
            } else {
                unquoted_len(line_after(text, at, text.len()), kind, syntax)
            };
        found.add(at..end, label(kind));
        return Some(end);
    }
    if matches!(syntax, Syntax::Loose | Syntax::Setting)
        && kind > NameKind::Vague
        && let Some(end) = mask_in_expression(text, at, kind, found)
    {
        return Some(end);
    }
    (length > 2 * RESCANNED).then(|| at + length - RESCANNED)
}

/// The same for the string that `quote` opens at `at`, and those that are joined to it.
fn mask_string(
    text: &[u8],
    at: usize,
    quote: Quote,
    kind: NameKind,
    syntax: Syntax,
    found: &mut Findings,
) -> Option<usize> {
    let start = at + quote.opening().len();
    let mut length = quote.value_len(line_after(text, start, MAX_JUDGED));
    let (value, following) = text[start..].split_at(length);
    let value = value.strip_suffix(b"\\").unwrap_or(value);
    if !(Candidate { value, following, kind, syntax, is_quoted: true }).is_secret() {
        // Its first piece may be too short to judge.
        if length > 0 && value.iter().copied().all(is_word) {
            expect_after_joiner(text, start + length + 1, ExpectedValue::Quoted(kind), found);
        }
        return None;
    }
    if length + 8 >= MAX_JUDGED {
        length = quote.value_len(line_after(text, start, text.len()));
    }
    Some(mask_piece(text, start..start + length, kind, found))
}

/// Masks the inside of a secret string, and whatever carries it on. Returns where that ends.
pub fn mask_piece(
    text: &[u8],
    mut inside: Range<usize>,
    kind: NameKind,
    found: &mut Findings,
) -> usize {
    loop {
        let is_open = matches!(text.get(inside.end), Some(b'\n' | b'\r'));
        let escapes_line_end = is_open && text[inside.clone()].ends_with(b"\\");
        found.add(inside.start..inside.end - usize::from(escapes_line_end), label(kind));
        if is_open {
            let expected = Expected::Assignment(ExpectedValue::InsideQuotes(kind));
            found.continue_after(text, inside.end, expected);
            return inside.end;
        }
        let after_quote = text.len().min(inside.end + 1);
        let joiner = prefix_len(line_after(text, after_quote, 8), |byte| JOINERS.contains(&byte));
        let next = after_quote + joiner;
        found.continue_after(text, next, Expected::Assignment(ExpectedValue::Joined(kind)));
        match joined_string(text, next) {
            Some(string) if has_any(&text[after_quote..next], b"+>") => inside = string,
            _ => return inside.end,
        }
    }
}

/// The inside of the string at `at`, if that could be a piece of a secret.
pub fn joined_string(text: &[u8], at: usize) -> Option<Range<usize>> {
    let quote = Quote::at(text, at)?;
    let start = at + quote.opening().len();
    let end = start + quote.value_len(line_after(text, start, 4096));
    let is_piece = end - start >= 3 && !text[start..end].iter().any(|byte| b" \\&".contains(byte));
    let after_quote = line_after(text, text.len().min(end + 1), 4).trim_ascii_start();
    let is_key = matches!(after_quote, [b':' | b'=', ..]);
    (is_piece && !is_key).then_some(start..end)
}

fn expect_after_joiner(text: &[u8], at: usize, expected: ExpectedValue, found: &mut Findings) {
    let at = at.min(text.len());
    let joiner = prefix_len(line_after(text, at, 8), |byte| JOINERS.contains(&byte));
    found.continue_after(text, at + joiner, Expected::Assignment(expected));
}

/// For `config.get("x") or "…"` and `SecretStr("…")`. A default is judged as the value itself, and
/// any other string more strictly, since it is mostly a name or a message.
fn mask_in_expression(
    text: &[u8],
    from: usize,
    kind: NameKind,
    found: &mut Findings,
) -> Option<usize> {
    let expression = line_after(text, from, MAX_EXPRESSION);
    memchr2(b'"', b'\'', expression)?;
    let mut depth = 0;
    let mut default_at = None;
    let mut at = 0;
    while let Some(&byte) = expression.get(at) {
        match byte {
            b'"' | b'\'' => {
                let quote = Quote::at(text, from + at)?;
                let syntax = if default_at == Some(at) { Syntax::Loose } else { Syntax::Operand };
                if (depth > 0 || default_at == Some(at))
                    && let Some(end) = mask_string(text, from + at, quote, kind, syntax, found)
                {
                    return Some(end);
                }
                at += quote.value_len(&expression[at + 1..]) + 1;
            }
            b'(' | b'[' => depth += 1,
            b')' | b']' if depth > 0 => depth -= 1,
            b',' if depth > 0 => {}
            b')' | b']' | b',' | b';' | b'{' | b'}' | b'=' | b'#' => return None,
            b'o' | b'|' | b'?' | b'e' | b'.' => {
                if let Some(length) = default_operator_len(&expression[at..]) {
                    default_at =
                        Some(at + length + prefix_len(&expression[at + length..], is_blank));
                }
            }
            _ => {}
        }
        at += 1;
    }
    None
}
