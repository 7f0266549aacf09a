//! Recognises the values that are code: expressions, patterns and references to other things.

use super::syntax::Syntax;
use crate::redact::text::appearance::is_random;
use crate::redact::text::bytes::{
    has_any, has_digit, is_one_of, is_word, line_after, mentions, mentions_any, prefix_len, suffix,
};
use crate::redact::text::names::is_name_byte;

const NUMBER_SUFFIXES: &[&str] =
    &["", "u", "l", "ul", "ull", "f", "u8", "u16", "u32", "u64", "i16", "i32", "i64", "usize"];

/// For a `value` without quotes. A password may have brackets and commas if `is_password`.
pub fn is_expression(value: &[u8], following: &[u8], syntax: Syntax, is_password: bool) -> bool {
    // A call, an index or a generic type.
    let callee_len = prefix_len(value, |byte| is_name_byte(byte) || b":$&*!?>#".contains(&byte));
    let is_call = matches!(value.get(callee_len), Some(b'(' | b'[' | b'<' | b'{'));
    let has_string_argument =
        matches!(following, [b'"' | b'\'' | b'`', ..]) && has_any(value, b"([");
    if has_string_argument || is_dense_code(value, following) {
        return true;
    }
    if syntax == Syntax::Setting {
        let is_named_call = is_call && !is_random(&value[..callee_len]);
        return is_named_call
            && (has_any(value, b")]}")
                || matches!(value, [.., b'(' | b'['])
                || following.starts_with(b", "));
    }
    is_call && !(is_password && is_stray_bracket(value, following))
        || matches!(following, [b'(' | b'<', ..])
        || has_any(value, b">:") && mentions_any(value, &["->", "::"])
        || has_any(value, b"(),") && !is_password
        || value.starts_with(b"\\")
        || is_reference(value, following)
        || is_number(value)
}

/// A line of settings ends with its value, or with a comment. One of code mostly goes on.
fn ends_line(following: &[u8]) -> bool {
    matches!(line_after(following, 0, 4).trim_ascii(), [] | [b'#', ..])
}

/// A generated password may open a bracket, and never close it.
fn is_stray_bracket(value: &[u8], following: &[u8]) -> bool {
    ends_line(following)
        && !has_any(value, b")]}>_.")
        && value.last().is_some_and(u8::is_ascii_alphanumeric)
        && has_digit(value)
        && is_random(value)
}

/// Minified code has no spaces to end a value, and looks as random as any secret.
fn is_dense_code(value: &[u8], following: &[u8]) -> bool {
    let has_operator = value.array_windows().any(|pair| match pair {
        [b'&', b'&'] | [b'|', b'|'] | [b'?', b'?' | b'.'] | [b'=', b'>'] | [b'(', b')'] => true,
        [b'=', next] => *next != b'=' && has_any(value, b",;(."),
        [b';' | b'{' | b'}', _] | [b')' | b']', b',' | b'.' | b':'] => true,
        _ => false,
    });
    let first_name = prefix_len(value, |byte| is_word(byte) || b"$!+".contains(&byte));
    let starts_with_short_name =
        first_name <= 3 && matches!(value.get(first_name), Some(b'.' | b',' | b'?' | b'[' | b'('));
    if ends_line(following) {
        has_operator && starts_with_short_name
    } else {
        has_operator || starts_with_short_name
    }
}

/// A reference to a type or a variable, or YAML's anchor or alias.
fn is_reference(value: &[u8], following: &[u8]) -> bool {
    let [b'&' | b'*', name @ ..] = value else { return false };
    let is_in_list = matches!(following, [b',' | b';' | b')', ..]);
    name.iter().copied().all(is_name_byte) && (is_in_list || !has_digit(name))
}

/// Such as `42`, `-7i32` and `0xffUL`.
fn is_number(value: &[u8]) -> bool {
    let value = value.strip_prefix(b"-").unwrap_or(value);
    let digits = match value.strip_prefix(b"0x") {
        Some(hex) => 2 + prefix_len(hex, |byte| byte.is_ascii_hexdigit() || byte == b'_').min(19),
        None => prefix_len(value, |byte| byte.is_ascii_digit() || b"_.".contains(&byte)),
    };
    digits > 0 && is_one_of(&value[digits..], NUMBER_SUFFIXES)
}

/// A random password may have one mark of a regular expression by chance, and so needs two.
pub fn is_regular_expression(value: &[u8]) -> bool {
    if !has_any(value, b"\\[(^*|") {
        return false;
    }
    let has_sure_mark = value.contains(&b'[') && mentions_any(value, &["a-z", "a-f", "0-9"])
        || mentions(value, "(?:");
    let marks = value.array_windows().filter(|pair| {
        matches!(
            pair,
            [b'\\', b's' | b'S' | b'd' | b'w' | b'W' | b'b' | b'.' | b'/' | b'\\']
                | [b'.' | b']' | b')', b'*' | b'+' | b'?']
                | [b'(', b'?']
                | [b'[', b'^']
                | [b'^', b'[' | b'(']
        )
    });
    let flags = suffix(value, |byte| b"gimsuy".contains(&byte));
    let is_between_slashes =
        value.starts_with(b"/") && value[..value.len() - flags.len()].ends_with(b"/");
    let ends = usize::from(matches!(value, [b'^' | b'/', ..])) + usize::from(value.ends_with(b"$"));
    has_sure_mark || is_between_slashes || marks.count() + ends >= 2
}

/// How Java prints an object, `org.acme.Handle@2bd79ce`, and how others print an address.
pub fn is_object(value: &[u8]) -> bool {
    let hash = suffix(value, |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let Some(class) = value[..value.len() - hash.len()].strip_suffix(b"@") else { return false };
    let is_class = class.iter().all(|&byte| is_name_byte(byte) || b"$[;".contains(&byte));
    let has_package = has_any(class, b".$[") || mentions(class, "token");
    is_class
        && (5..=8).contains(&hash.len())
        && (has_package || hash.len() >= 7 && !has_digit(class))
}

/// How a form's field is validated, as in `required|string|min:8`.
pub fn is_list_of_rules(value: &[u8]) -> bool {
    let is_rule = |rule: &[u8]| prefix_len(rule, |byte| byte.is_ascii_lowercase()) >= 3;
    value.contains(&b'|') && value.split(|&byte| byte == b'|').all(is_rule)
}
