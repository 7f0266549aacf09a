//! Goes from a keyword to the whole name, and from there to the value, on this line or the next.

use std::ops::Range;

use memchr::memrchr;

use super::mask::mask_value;
use super::syntax::{self, Syntax};
use crate::redact::continuation::{Expected, ExpectedValue};
use crate::redact::findings::Findings;
use crate::redact::heuristics::quotes::skip_quote;
use crate::redact::heuristics::{header, url};
use crate::redact::rules::Rules;
use crate::redact::text::appearance::is_hex_or_uuid;
use crate::redact::text::bytes::{
    after, before, ends_with_one_of, has_uppercase, is_one_of, is_visible_except, is_word,
    line_after, line_before, prefix, prefix_len, suffix_len,
};
use crate::redact::text::names::{
    NameKind, classify, is_name_byte, names_secret_url, words_backwards,
};
use crate::registry::Class;

const MAX_NAME: usize = 64;
/// What comes before the name in `name: PASSWORD`, `"name": "PASSWORD"` and `<key>PASSWORD</key>`.
const NAME_LABELS: [&[u8]; 7] =
    [b"name:", b"name: \"", b"ame\": \"", b"ey\": \"", b"<name>", b"<key>", b"variable \""];

/// `at` is at a keyword, somewhere in a name.
pub fn find(text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> Option<usize> {
    let name_range = name_around(text, at)?;
    let (syntax, value) = match string_compared_with(text, name_range.start) {
        Some(string) => (Syntax::Operand, string),
        None => syntax::read(text, name_range.clone())?,
    };
    let name = syntax::without_comparison(&text[name_range.clone()]);
    if ends_with_one_of(name, &["authorization"]) {
        if !rules.is_on(Class::Header) || syntax == Syntax::Element {
            return None;
        }
        return header::find_authorization(text, value, found);
    }
    if text[skip_quote(text, value)..].starts_with(b"https://")
        && names_secret_url(name)
        && rules.is_on(Class::Url)
    {
        let start = skip_quote(text, value);
        let length =
            prefix_len(line_after(text, start, 512), |byte| is_visible_except(byte, b"\"'`<"));
        url::mask_random_parts(text, start..start + length, found);
        return None;
    }
    // Test runners print `--- PASS: name`.
    if name == b"PASS" && syntax != Syntax::Setting
        || is_entry_of_map(text, name, value)
        || ends_string(text, name_range.start, value)
    {
        return None;
    }
    let kind = kind_of(name, syntax)?;
    let class = if syntax == Syntax::Query { Class::Url } else { Class::Assignment };
    if !rules.is_on(class) {
        return None;
    }

    let rest = line_after(text, value, 8).trim_ascii_end();
    let expected = match (syntax, rest) {
        (Syntax::Adjacent, []) if is_labelled(text, name_range.start) => ExpectedValue::Field(kind),
        (Syntax::Loose | Syntax::Setting, [] | b"(" | b"\\") => ExpectedValue::Quoted(kind),
        (Syntax::Loose | Syntax::Setting, b"\"\"\"" | b"\"\"\"\\" | b"'''" | b"`") => {
            ExpectedValue::InsideQuotes(kind)
        }
        (Syntax::Element, []) => ExpectedValue::Block(kind),
        // YAML's block scalars.
        (Syntax::Loose, [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+']) => ExpectedValue::Block(kind),
        _ => return mask_value(text, value, kind, syntax, found),
    };
    found.continue_after(text, value + rest.len(), Expected::Assignment(expected));
    None
}

/// The name that has the byte `at`, if what follows it could lead to a value.
fn name_around(text: &[u8], at: usize) -> Option<Range<usize>> {
    let end = at + prefix_len(after(text, at, MAX_NAME), is_name_byte);
    if !b"=: \t\"'\\><\r\n][(),;|?!".contains(text.get(end)?) {
        return None;
    }
    let mut start = at - suffix_len(before(text, at, MAX_NAME), is_name_byte);
    // The rest of an escape, such as `\n` or `\u0026`, is not part of the name.
    if text[..start].ends_with(b"\\") {
        let escape_len = if text[start..].starts_with(b"u00") { 5 } else { 1 };
        start = at.min(start + escape_len);
    }
    // A person writes `API key` as two words.
    if is_one_of(&text[start..end], &["key"]) && text[..start].ends_with(b" ") {
        let space = start - 1;
        let first_word = space - suffix_len(line_before(text, space, 16), is_word);
        if classify(&text[first_word..end]) == Some(NameKind::Token) {
            start = first_word;
        }
    }
    Some(start..end)
}

fn kind_of(name: &[u8], syntax: Syntax) -> Option<NameKind> {
    if syntax == Syntax::Query {
        let last_word = words_backwards(name).next().unwrap_or_default();
        let is_signature = is_one_of(last_word, &["sig", "signature"]) || name == b"code";
        return classify(name).or(is_signature.then_some(NameKind::Vague));
    }
    classify(name)
}

/// A bare `key` names entries of maps and caches far more often than secrets. Those have hashes,
/// ids and paths for keys.
fn is_entry_of_map(text: &[u8], name: &[u8], value: usize) -> bool {
    if !is_one_of(name, &["key", "keys"]) {
        return false;
    }
    let value = line_after(text, value, 64);
    let value = &value[prefix_len(value, |byte| b"\"'\\".contains(&byte))..];
    let first_run = prefix(value, |byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
    first_run.len() < 20
        || !has_uppercase(first_run)
        || is_hex_or_uuid(first_run.strip_prefix(b"0x").unwrap_or(first_run))
}

fn is_labelled(text: &[u8], name_start: usize) -> bool {
    let preceding = line_before(text, name_start, 16).trim_ascii_end();
    NAME_LABELS.iter().any(|label| preceding.ends_with(label))
}

/// The string in `"…" == name` or `"…".equals(name)`.
fn string_compared_with(text: &[u8], name_start: usize) -> Option<usize> {
    let before = line_before(text, name_start, 96).trim_ascii_end();
    let before = match before {
        [.., b'=' | b'!', b'='] => {
            &before[..before.len() - suffix_len(before, |byte| b"=! ".contains(&byte))]
        }
        [.., b'('] => before.strip_suffix(b".equals(")?,
        _ => return None,
    };
    let (&quote @ (b'"' | b'\''), inside) = before.split_last()? else { return None };
    Some(name_start - line_before(text, name_start, 96).len() + memrchr(quote, inside)?)
}

/// Whether the quote at `value` closes a string that has the name in it: `"Password: " + answer`.
fn ends_string(text: &[u8], name_start: usize, value: usize) -> bool {
    let [quote @ (b'"' | b'\''), next, ..] = text[value..] else { return false };
    let before = line_before(text, name_start, 96);
    b" ),;+}].%".contains(&next)
        && memrchr(quote, before).is_some_and(|at| opens_string(&before[..at]))
        && !text[name_start..value].contains(&quote)
}

/// Whether a quote after `before` opens a string, rather than closing one.
fn opens_string(before: &[u8]) -> bool {
    let before = before.strip_suffix(b"f").unwrap_or(before);
    before.last().is_none_or(|byte| b" \t(=,[:+?".contains(byte))
}
