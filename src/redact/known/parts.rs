//! Picks the secret parts of a value. Masking all of a database's URL would also mask its host's
//! name wherever that is printed.

use super::part::Part;
use crate::credential::{Value, fields};
use crate::redact::text::appearance::{is_path_or_url, is_placeholder, is_random};
use crate::redact::text::bytes::{is_word, mentions, mentions_any, prefix_len, suffix_len};
use crate::redact::text::logins::{decode_login, pgpass_password, url_password};
use crate::redact::text::names::is_secret_name;

/// The shortest text that counts as a secret only because it looks random.
const MIN_RANDOM: usize = 16;

/// The parts of a value that is known to be secret. Those are the secret fields of JSON or of a
/// file of settings, the password of a URL or a login, each line of a key, or else the whole.
/// There are none if the value is too short or too common.
pub fn of_value(value: &[u8]) -> Vec<Part> {
    let value = value.trim_ascii();
    if value.starts_with(b"{") {
        let parts = of_json(value);
        if !parts.is_empty() {
            return parts;
        }
    }
    if value.contains(&b'\n') {
        let lines = value.split(|&byte| byte == b'\n');
        return lines.flat_map(|line| of_line(line.trim_ascii())).collect();
    }
    if let Some(parts) = of_url(value).or_else(|| of_pgpass(value)) {
        return parts;
    }
    let mut parts = Vec::from_iter(Part::new(value));
    // The token of `Bearer TOKEN` may be printed without the scheme.
    if value.contains(&b' ') {
        parts.extend(random_words(value));
    }
    parts
}

/// The parts of a named setting, which may well be no secret.
pub fn of_setting(name: &[u8], value: &[u8]) -> Vec<Part> {
    if let Some(parts) = of_url(value).or_else(|| of_login(name, value)) {
        return parts;
    }
    let is_named_secret = is_secret_name(name) && !is_placeholder(value);
    let is_public = mentions_any(name, &["public", "cert"]) || mentions(value, "BEGIN CERT");
    let looks_secret =
        value.len() >= MIN_RANDOM && is_random(value) && !is_public && !value.contains(&b'@');
    let is_secret = (is_named_secret || looks_secret) && !is_path_or_url(value);
    if is_secret || mentions(value, "PRIVATE KEY") { of_value(value) } else { Vec::new() }
}

/// `None` unless `value` is a URL with a secret part.
pub fn of_url(value: &[u8]) -> Option<Vec<Part>> {
    let scheme_end = value.windows(3).take(32).position(|three| three == b"://")?;
    let mut parts = Vec::new();
    let mut rest = &value[scheme_end..];
    if let Some(password) = url_password(value, scheme_end + 3) {
        rest = &value[password.end..];
        let decoded = Value::new(percent_encoding::percent_decode(&value[password]).collect());
        parts.extend(Part::new(decoded.expose()));
    }
    parts.extend(random_words(rest));
    (!parts.is_empty()).then_some(parts)
}

/// `None` unless the setting is Docker's or npm's `auth`, with a secret password.
pub fn of_login(name: &[u8], value: &[u8]) -> Option<Vec<Part>> {
    if !name.ends_with(b"auth") {
        return None;
    }
    let login = decode_login(value)?;
    let colon = memchr::memchr(b':', &login)?;
    let password = of_value(&login[colon + 1..]);
    if password.is_empty() {
        return None;
    }
    Some(random_words(&login[..colon]).chain(password).collect())
}

fn of_json(text: &[u8]) -> Vec<Part> {
    let fields = fields::parse(text);
    fields.iter().flat_map(|(name, value)| of_setting(name.as_bytes(), value.expose())).collect()
}

/// The parts of one line of a value that has several.
fn of_line(line: &[u8]) -> Vec<Part> {
    if pgpass_password(line).is_some() {
        return of_pgpass(line).unwrap_or_default();
    }
    let is_pem_boundary = line.starts_with(b"-----");
    let is_ini_header = line.starts_with(b"[") && line.ends_with(b"]");
    if is_pem_boundary || is_ini_header {
        return Vec::new();
    }
    if let Some((name, value)) = split_setting(line) {
        return of_setting(name, value);
    }
    let is_yaml_heading_or_item = line.ends_with(b":") || line.starts_with(b"- ");
    if is_yaml_heading_or_item { random_words(line).collect() } else { of_value(line) }
}

/// The name and the unquoted value of `name = value` or `name: value`.
fn split_setting(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let name_len = prefix_len(line, |byte| is_word(byte) || b".\"".contains(&byte));
    let (name, rest) = line.split_at(name_len);
    let [b'=' | b':', value @ ..] = rest.trim_ascii_start() else { return None };
    let is_base64_padding = value.iter().all(|&byte| byte == b'=');
    let is_url = value.starts_with(b"//");
    if is_base64_padding || is_url {
        return None;
    }
    let is_punctuation = |byte| b"\"',".contains(&byte);
    let value = value.trim_ascii();
    let value = &value[prefix_len(value, is_punctuation)..];
    Some((name, &value[..value.len() - suffix_len(value, is_punctuation)]))
}

/// `None` unless `line` is a line of a PostgreSQL password file, with a secret password.
fn of_pgpass(line: &[u8]) -> Option<Vec<Part>> {
    let (other_fields, escaped) = line.split_at(pgpass_password(line)?.start);
    let mut password = Vec::with_capacity(escaped.len());
    let mut bytes = escaped.iter().copied();
    while let Some(byte) = bytes.next() {
        password.push(if byte == b'\\' { bytes.next().unwrap_or(byte) } else { byte });
    }
    let password = Part::new(Value::new(password).expose())?;
    Some(random_words(other_fields).chain([password]).collect())
}

fn random_words(text: &[u8]) -> impl Iterator<Item = Part> {
    text.split(|&byte| !is_word(byte))
        .filter(|word| word.len() >= MIN_RANDOM && is_random(word))
        .filter_map(Part::new)
}
