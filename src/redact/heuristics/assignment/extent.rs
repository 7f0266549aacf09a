//! Finds where a value starts and ends.

use super::syntax::Syntax;
use crate::redact::heuristics::quotes::Quote;
use crate::redact::text::appearance::{is_passphrase, is_random};
use crate::redact::text::bytes::{after, has_any, is_word, line_after, prefix_len, suffix_len};
use crate::redact::text::names::{NameKind, is_name_byte};

pub fn opening_quote(text: &[u8], at: usize, syntax: Syntax) -> Option<Quote<'_>> {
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
pub fn unquoted_len(rest: &[u8], kind: NameKind, syntax: Syntax) -> usize {
    let words = after(rest, 0, 128);
    let first_word = prefix_len(words, |byte| byte.is_ascii_lowercase());
    if kind >= NameKind::Password && words.get(first_word) == Some(&b' ') && is_passphrase(words) {
        return words.trim_ascii_end().len();
    }
    let may_end = |at: &usize| !rest[*at].is_ascii_alphanumeric();
    let end = (0..rest.len()).filter(may_end).find(|&at| ends_value(&rest[at..], kind, syntax));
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
        b';' | b'&' | b',' if syntax == Syntax::Setting || syntax == Syntax::Query => {
            let next_setting = after(following, 0, 31);
            let name_len = prefix_len(next_setting, |byte| is_word(byte) || byte == b' ');
            name_len >= 2 && next_setting.get(name_len) == Some(&b'=')
        }
        // The same, or the next statement.
        b';' | b'&' | b',' => {
            let next_setting = after(following, 0, 31);
            let name_len = prefix_len(next_setting, is_name_byte);
            name_len >= 2 && matches!(next_setting.get(name_len), Some(b'=' | b':' | b'('))
        }
        _ => false,
    }
}
