//! Goes from a keyword to the whole name, and from there to the value, on this line or the next.

use std::ops::Range;

use super::syntax::{self, Syntax};
use super::value::Candidate;
use crate::redact::continuation::{Continuation, ExpectedValue};
use crate::redact::findings::Findings;
use crate::redact::heuristics::header;
use crate::redact::heuristics::quotes::Quote;
use crate::redact::rules::Rules;
use crate::redact::text::appearance::{is_passphrase, is_random};
use crate::redact::text::bytes::{
    after, before, ends_with_one_of, has_any, is_one_of, is_word, line_after, line_before,
    prefix_len, suffix_len,
};
use crate::redact::text::names::{NameKind, classify, is_name_byte, words_backwards};
use crate::registry::Class;

const MAX_NAME: usize = 64;
/// A value is judged by this much of it, so that a line of near misses takes linear time.
const MAX_JUDGED: usize = 256;
/// What comes before the name in `name: PASSWORD`, `"name": "PASSWORD"` and `<key>PASSWORD</key>`.
const NAME_LABELS: [&[u8]; 6] =
    [b"name:", b"name: \"", b"ame\": \"", b"ey\": \"", b"<name>", b"<key>"];
/// What comes before the value in the line below such a name.
const VALUE_LABELS: [&str; 4] = ["value: ", "\"value\": ", "<value>", "<string>"];

/// `at` is at a keyword, somewhere in a name.
pub fn find(text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> Option<usize> {
    let name_range = name_around(text, at)?;
    let (syntax, value) = syntax::read(text, name_range.clone())?;
    let name = &text[name_range.clone()];
    if ends_with_one_of(name, &["authorization"]) {
        if !rules.is_on(Class::Header) || syntax == Syntax::Element {
            return None;
        }
        return header::find_authorization(text, value, found);
    }
    let kind = kind_of(name, syntax)?;
    let class = if syntax == Syntax::Query { Class::Url } else { Class::Assignment };
    if !rules.is_on(class) {
        return None;
    }

    let rest = line_after(text, value, 8).trim_ascii_end();
    let expected = match (syntax, rest) {
        (Syntax::Adjacent, []) if is_labelled(text, name_range.start) => ExpectedValue::Field(kind),
        (Syntax::Loose, []) => ExpectedValue::Quoted(kind),
        (Syntax::Element, []) => ExpectedValue::Block(kind),
        // YAML's block scalars.
        (Syntax::Loose, [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+']) => ExpectedValue::Block(kind),
        _ => return mask_value(text, value, kind, syntax, found),
    };
    found.continue_after(text, value + rest.len(), Continuation::Assignment(expected));
    None
}

/// Looks for the value in the `line` below a secret's name.
pub fn follow(text: &[u8], line: Range<usize>, expected: ExpectedValue, found: &mut Findings) {
    let indent = prefix_len(&text[line.clone()], |byte| b" \t+".contains(&byte));
    let start = line.start + indent;
    let content = &text[start..line.end];
    match expected {
        ExpectedValue::Field(kind) => {
            let has_label = |label: &&str| is_one_of(after(content, 0, label.len()), &[label]);
            if let Some(label) = VALUE_LABELS.into_iter().find(has_label) {
                let syntax = if label.starts_with('<') { Syntax::Element } else { Syntax::Setting };
                mask_value(text, start + label.len(), kind, syntax, found);
            }
        }
        ExpectedValue::Quoted(kind) if is_lone_string(content) => {
            mask_value(text, start, kind, Syntax::Loose, found);
        }
        ExpectedValue::Block(kind) if indent > 0 => {
            mask_value(text, start, kind, Syntax::Loose, found);
        }
        ExpectedValue::Quoted(_) | ExpectedValue::Block(_) => {}
    }
}

/// The name that has the byte `at`, if what follows it could lead to a value.
fn name_around(text: &[u8], at: usize) -> Option<Range<usize>> {
    let end = at + prefix_len(after(text, at, MAX_NAME), is_name_byte);
    if !b"=: \t\"'\\><\r\n][(".contains(text.get(end)?) {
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
    // A bare `key` names entries of maps and caches far more often than secrets.
    if is_one_of(name, &["key"]) { None } else { classify(name) }
}

fn is_labelled(text: &[u8], name_start: usize) -> bool {
    let preceding = line_before(text, name_start, 16).trim_ascii_end();
    NAME_LABELS.iter().any(|label| preceding.ends_with(label))
}

/// Rules out `"key": …` under a heading, and the docstring under `if token:`.
fn is_lone_string(line: &[u8]) -> bool {
    let string = line.strip_suffix(b",").or(line.strip_suffix(b";")).unwrap_or(line);
    matches!(string, [b'"' | b'\'', .., b'"' | b'\'']) && !string.contains(&b' ')
}

/// Masks the value at `at` if it looks like a secret. Returns how far the text has been dealt with.
fn mask_value(
    text: &[u8],
    at: usize,
    kind: NameKind,
    mut syntax: Syntax,
    found: &mut Findings,
) -> Option<usize> {
    let quote = opening_quote(text, at, syntax);
    let start = at + quote.map_or(0, |quote| quote.opening().len());
    if quote.is_some() && syntax == Syntax::Element {
        syntax = Syntax::Loose;
    }
    let value_len = |limit: usize| match quote {
        Some(quote) => quote.value_len(line_after(text, start, limit)),
        None => unquoted_len(line_after(text, start, limit), kind, syntax),
    };

    let (value, following) = text[start..].split_at(value_len(MAX_JUDGED));
    let is_quoted = quote.is_some();
    if !(Candidate { value, following, kind, syntax, is_quoted }).is_secret() {
        // Of a long value that is no secret, only the end is looked at again, for another name.
        let is_long = value.len() > 2 * MAX_NAME && !is_quoted;
        return is_long.then(|| start + value.len() - MAX_NAME);
    }
    let is_judged_whole = value.len() + 8 < MAX_JUDGED;
    let end = start + if is_judged_whole { value.len() } else { value_len(text.len()) };
    found.add(start..end, if kind >= NameKind::Password { "password" } else { "secret" });
    Some(end)
}

fn opening_quote(text: &[u8], at: usize, syntax: Syntax) -> Option<Quote<'_>> {
    let opens_with = |quote: Quote| text[at..].starts_with(quote.opening());
    if opens_with(Quote::CDATA) {
        Some(Quote::CDATA)
    } else if opens_with(Quote::BRACE)
        && syntax == Syntax::Setting
        && is_random(line_after(text, at + 1, 12))
    {
        Some(Quote::BRACE)
    } else {
        Quote::at(text, at)
    }
}

/// The length of the value without quotes that `rest` starts with.
fn unquoted_len(rest: &[u8], kind: NameKind, syntax: Syntax) -> usize {
    let words = after(rest, 0, 128);
    if kind >= NameKind::Password && is_passphrase(words) {
        return words.trim_ascii_end().len();
    }
    let end = (0..rest.len()).find(|&at| ends_value(&rest[at..], kind, syntax));
    let value = &rest[..end.unwrap_or(rest.len())];
    // Punctuation at the end belongs to the text around it, unless the value opened that bracket.
    let punctuation: &[u8] = if has_any(value, b"([{") { b",;" } else { b",;)]}" };
    value.len() - suffix_len(value, |byte| punctuation.contains(&byte))
}

/// Whether a value without quotes ends where `rest` begins.
fn ends_value(rest: &[u8], kind: NameKind, syntax: Syntax) -> bool {
    let Some((&first, following)) = rest.split_first() else { return true };
    let next = following.first();
    match first {
        b' ' => {
            let may_have_spaces = kind == NameKind::Passphrase && syntax == Syntax::Setting;
            !may_have_spaces || !next.is_some_and(u8::is_ascii_alphanumeric)
        }
        ..b' ' | b'"' | b'\'' | b'`' => true,
        b'\\' => matches!(next, None | Some(b'n' | b'r' | b't' | b'"' | b'u')),
        b'<' => syntax != Syntax::Setting || next == Some(&b'/'),
        b'&' | b'#' | b')' | b'>' if syntax == Syntax::Query => true,
        // The next of several settings on one line.
        b';' | b'&' | b',' => {
            let next_setting = after(following, 0, 31);
            let name_len = prefix_len(next_setting, |byte| is_word(byte) || byte == b' ');
            name_len >= 2 && next_setting.get(name_len) == Some(&b'=')
        }
        _ => false,
    }
}
