//! Finds the credentials in HTTP's `Authorization` and cookie headers.

use memchr::memmem;

use super::quotes::skip_quote;
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::appearance::{is_path_or_url, is_placeholder, is_random};
use crate::redact::text::bytes::{
    has_any, has_digit, has_letter, is_base64, is_one_of, is_visible_except, is_word, line_after,
    mentions_any, prefix, prefix_len, suffix_len,
};

const AUTHORIZATION: &str = "authorization";
const SCHEMES: &[&str] = &[
    "bearer",
    "basic",
    "token",
    "bot",
    "negotiate",
    "ntlm",
    "apikey",
    "api-key",
    "key",
    "oauth",
    "ssws",
    "splunk",
    "sharedkey",
    "jwt",
    "dpop",
];

/// The value of an `Authorization` header starts at `at`. Its scheme stays.
pub fn find_authorization(text: &[u8], at: usize, found: &mut Findings) -> Option<usize> {
    // Go prints a header's values as a list.
    let at = if text.get(at) == Some(&b'[') { at + 1 } else { at };
    let start = skip_quote(text, at);
    let value = line_after(text, start, 24);
    let scheme = prefix(value, is_word);

    let has_named_fields = scheme.starts_with(b"AWS4") || is_one_of(scheme, &["digest", "oauth"]);
    if has_named_fields && let Some(offset) = secret_field(line_after(text, start, 1024)) {
        return mask_token(text, skip_quote(text, start + offset), 16, AUTHORIZATION, found);
    }
    if value.get(scheme.len()) == Some(&b' ') && scheme.len() < 16 {
        let min_len = if is_one_of(scheme, SCHEMES) { 8 } else { 20 };
        return mask_token(text, start + scheme.len() + 1, min_len, AUTHORIZATION, found);
    }
    if is_random(line_after(text, start, 16)) {
        return mask_token(text, start, 16, AUTHORIZATION, found);
    }
    None
}

/// Where the value of the `Signature`, `oauth_signature` or `response` among `fields` starts.
fn secret_field(fields: &[u8]) -> Option<usize> {
    let value_start = |name: &str| Some(memmem::find(fields, name.as_bytes())? + name.len());
    value_start("ignature=").or_else(|| value_start("response="))
}

/// A bearer token with no header's name before it. `at` is at the `Bearer `.
pub fn find_bearer(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    mask_token(text, at + "Bearer ".len(), 16, AUTHORIZATION, found)
}

/// A cookie header, or curl's `--cookie`. `at` is at the `Cookie`.
pub fn find_cookies(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    let name_end = at + "Cookie".len();
    let separator = prefix(line_after(text, name_end, 8), |byte| b"\"'\\]:=[ ".contains(&byte));
    let is_option = text[..at].ends_with(b"--") && !separator.is_empty();
    if !is_option && !has_any(separator, b":=") {
        return None;
    }
    mask_cookies(text, name_end + separator.len(), found)
}

/// In the `name=value; name=value` at `start`, masks the cookies that look generated or are named
/// for a session. `theme=dark` stays. Returns the end of the list.
pub fn mask_cookies(text: &[u8], mut start: usize, found: &mut Findings) -> Option<usize> {
    let mut done = None;
    loop {
        let name = prefix(line_after(text, start, 128), |byte| is_word(byte) || byte == b'.');
        let equals = start + name.len();
        if name.is_empty() || text.get(equals) != Some(&b'=') {
            return done;
        }
        let value = skip_quote(text, equals + 1);
        if !is_one_of(name, &["path", "domain", "expires"]) {
            let is_session = mentions_any(name, &["sess", "sid", "auth", "token", "jwt"]);
            mask_token(text, value, if is_session { 6 } else { 16 }, "cookie", found);
        }
        let mut end = value + prefix_len(&text[value..], |byte| is_visible_except(byte, b";\"'\\"));
        let is_quoted = value > equals + 1;
        if is_quoted && text[end..].starts_with(b"\";") {
            end += 1;
        }
        done = Some(end);
        match text[end..] {
            [b';', b' ', ..] => start = end + 2,
            [b';', ..] => start = end + 1,
            _ => return done,
        }
    }
}

/// Masks the token at `start` if it has at least `min_len` bytes and is no mere word. Returns its end.
fn mask_token(
    text: &[u8],
    start: usize,
    min_len: usize,
    label: &'static str,
    found: &mut Findings,
) -> Option<usize> {
    let sample = line_after(text, start, 128);
    let value = prefix(sample, is_token_byte);
    let is_call = sample.get(value.len()) == Some(&b'(');
    if value.len() < min_len
        || is_call
        || !looks_generated(value)
        || is_placeholder(value)
        || is_path_or_url(value)
    {
        return None;
    }
    let whole = prefix(&text[start..], is_token_byte);
    let end = start + whole.len() - suffix_len(whole, |byte| b".:".contains(&byte));
    found.add(start..end, label);
    Some(end)
}

fn is_token_byte(byte: u8) -> bool {
    is_word(byte) || is_base64(byte) || b".~%:|".contains(&byte)
}

fn looks_generated(value: &[u8]) -> bool {
    let is_padded_base64 =
        value.ends_with(b"=") && value.len().is_multiple_of(4) && !value.contains(&b'_');
    has_digit(value) && has_letter(value) || is_padded_base64 || is_random(value)
}
