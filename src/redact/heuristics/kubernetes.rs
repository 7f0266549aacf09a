//! Finds the data of a Kubernetes Secret, in YAML or JSON, whatever its keys are called.
//!
//! kubectl prints `data` before `kind`, and a line does not wait for later ones. So until the kind
//! is known, a value counts if it is base64, which those of a ConfigMap rarely are.

use std::ops::Range;

use memchr::{memchr, memmem};

use super::encoded::{decode, is_text};
use crate::redact::continuation::{Expected, ManifestPlace, ManifestSection};
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::appearance::{is_placeholder, is_random};
use crate::redact::text::bytes::{
    has_lowercase, has_uppercase, is_base64, is_word, line_after, line_before, prefix, prefix_len,
    suffix_len,
};

const LABEL: &str = "secret";
/// The base64 of `-----BEGIN CERTIFICATE`. A private key after it is found as any other base64.
const CERTIFICATE: &[u8] = b"LS0tLS1CRUdJTiBDRVJUSUZJQ0FUR";
/// So much is read of a manifest on one line.
const MAX_ONE_LINE: usize = 12 << 10;

/// A key and its value, both without their quotes.
struct Member<'a> {
    key: &'a [u8],
    value: Range<usize>,
}

/// `at` is at the key `apiVersion` or `kind`.
pub fn find(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    let member = Member::read(text, at)?;
    let is_secret = match (member.key, &text[member.value.clone()]) {
        (b"apiVersion", b"v1") => false,
        (b"kind", b"Secret") => true,
        _ => return None,
    };
    let margin = line_before(text, at, 256);
    if margin_len(margin) == margin.len() {
        let place =
            ManifestPlace { column: margin.len(), is_secret, section: ManifestSection::Other };
        let line_end = member.value.end + line_after(text, member.value.end, 256).len();
        found.continue_after(text, line_end, Expected::Manifest(place));
    } else if !is_secret {
        find_on_one_line(text, member.value.end, found);
    }
    None
}

/// JSON with no line breaks, as in the annotation that `kubectl apply` leaves.
fn find_on_one_line(text: &[u8], from: usize, found: &mut Findings) {
    let rest = line_after(text, from, MAX_ONE_LINE);
    let manifest = &rest[..memmem::find(rest, b"apiVersion").unwrap_or(rest.len())];
    for data in memmem::find_iter(manifest, b"\"data") {
        let mut at = from + data + "\"data".len();
        let opening = prefix(line_after(text, at, 8), |byte| b"\\\": {".contains(&byte));
        at += opening.len();
        while opening.contains(&b'{')
            && let Some(member) = Member::read(text, at)
        {
            if is_encoded_value(&text[member.value.clone()]) {
                found.add(member.value.clone(), LABEL);
            }
            at = member.value.end;
            at += prefix_len(line_after(text, at, 8), |byte| b"\\\", ".contains(&byte));
        }
    }
}

/// Looks at the next line of a manifest. Any line that is not part of one ends it.
pub fn follow(text: &[u8], line: Range<usize>, mut place: ManifestPlace, found: &mut Findings) {
    let column = margin_len(&text[line.clone()]);
    let member = Member::read(text, line.start + column);
    let is_empty = column == line.len() || text[line.start + column] == b'#';
    match member {
        Some(member) if column == place.column => {
            let value = &text[member.value];
            place.section = match member.key {
                b"data" => ManifestSection::Data,
                b"stringData" => ManifestSection::StringData,
                b"kind" if value != b"Secret" => return,
                _ => ManifestSection::Other,
            };
            place.is_secret |= member.key == b"kind";
        }
        Some(member) if column > place.column => mask_entry(text, &member, line.end, place, found),
        // `---` starts another document.
        _ if text[line.clone()].ends_with(b"---") => return,
        _ if column > place.column || is_empty => {}
        // In JSON, this closes a section.
        None if b"}]".contains(&text[line.start + column]) && column + 1 == place.column => {}
        _ => return,
    }
    found.continue_after(text, line.end, Expected::Manifest(place));
}

fn mask_entry(text: &[u8], entry: &Member, end: usize, place: ManifestPlace, found: &mut Findings) {
    let mut range = entry.value.clone();
    let is_secret = match place.section {
        ManifestSection::Other => false,
        ManifestSection::Data if !place.is_secret => is_encoded_value(&text[range.clone()]),
        ManifestSection::Data => is_padded_base64(&text[range.clone()]),
        ManifestSection::StringData => {
            // Plain text may have spaces.
            let rest = &text[range.start..end];
            range.end = match text[range.start - 1] {
                quote @ (b'"' | b'\'') => {
                    range.start + memchr::memrchr(quote, rest).unwrap_or(rest.len())
                }
                _ => range.start + rest.trim_ascii_end().len(),
            };
            let is_block = matches!(text[range.clone()], [b'|' | b'>', ..]) && range.len() <= 2;
            !is_block && !is_placeholder(&text[range.clone()])
        }
    };
    if is_secret && !text[range.clone()].starts_with(CERTIFICATE) {
        found.add(range, LABEL);
    }
}

/// Whether `value` is the base64 of text or of a key, and not a word that could pass for base64.
fn is_encoded_value(value: &[u8]) -> bool {
    if !is_padded_base64(value) || value.starts_with(CERTIFICATE) {
        return false;
    }
    let unpadded = &value[..value.len() - suffix_len(value, |byte| byte == b'=')];
    let is_key =
        value.len() >= 24 && has_lowercase(value) && has_uppercase(value) && is_random(value);
    is_key || value.len() >= 8 && is_text(&decode(unpadded))
}

fn is_padded_base64(value: &[u8]) -> bool {
    !value.is_empty() && value.len().is_multiple_of(4) && value.iter().copied().all(is_base64)
}

/// The length of what may come before a key: a line's number, a diff's sign, indentation, a quote.
fn margin_len(line: &[u8]) -> usize {
    prefix_len(line, |byte| byte.is_ascii_digit() || b" \t+-:\"".contains(&byte))
}

impl<'a> Member<'a> {
    fn read(text: &'a [u8], start: usize) -> Option<Self> {
        let key = prefix(line_after(text, start, 256), |byte| is_word(byte) || byte == b'.');
        let after_key = start + key.len();
        let separator = prefix(line_after(text, after_key, 16), |byte| b"\\\"': ".contains(&byte));
        let colon = memchr(b':', separator).filter(|_| !key.is_empty())?;
        // An empty string has both of its quotes here.
        let quotes = separator[colon..].iter().filter(|byte| b"\"'".contains(byte)).count();
        let value = after_key + separator.len();
        let is_value = |byte| byte > b' ' && !b"\\\"',".contains(&byte);
        let length = if quotes > 1 { 0 } else { prefix_len(&text[value..], is_value) };
        Some(Self { key, value: value..value + length })
    }
}
