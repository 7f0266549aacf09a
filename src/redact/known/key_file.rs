//! Picks the secret parts of a file's private keys: each line of their base64.
//!
//! A private key contains its public key, and so shares text with its certificate. Therefore only
//! the private stretch of a line is recognised by blocks. A line that has no such stretch is
//! recognised only as a whole.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;
use zeroize::Zeroizing;

use super::part::{MIN_BLOCK, Part};
use crate::redact::text::bytes::{distinct_bytes, is_base64};

/// What may stand between a key's first line and its base64.
const HEADERS: [&str; 4] = ["Proc-Type:", "DEK-Info:", "Version:", "Comment:"];
const DER_SEQUENCE: u8 = 0x30;
const DER_OCTET_STRING: u8 = 0x04;
/// How many keys deep one key may be wrapped in another.
const MAX_NESTING: usize = 2;
/// A shorter private stretch is mostly the format around it.
const MIN_PRIVATE_STRETCH: usize = 12;

/// A file's lines, sorted by what they belong to.
#[derive(Default)]
pub struct SortedLines<'a> {
    pub private: Vec<Part>,
    /// The lines of certificates, public keys and signatures.
    pub public: Vec<&'a [u8]>,
    /// The lines that are in neither.
    pub other: Vec<&'a [u8]>,
}

pub fn sort_lines(text: &[u8]) -> SortedLines<'_> {
    let mut sorted = SortedLines::default();
    let mut lines = lines(text).into_iter().peekable();
    while let Some(line) = lines.next() {
        let has = |words: &str| memmem::find(line, words.as_bytes()).is_some();
        // PEM, RFC 4716 and PuTTY each have their own way to announce a key.
        if !["--BEGIN ", "-- BEGIN ", "Private-Lines:", "Public-Lines:"].into_iter().any(has) {
            sorted.other.push(line);
            continue;
        }
        while lines.next_if(|line| is_header(line)).is_some() {}
        let mut body = Vec::new();
        while let Some(line) = lines.next_if(|line| line.iter().copied().all(is_base64)) {
            body.push(line);
        }
        if ["Private-Lines:", "PRIVATE KEY", "Static key"].into_iter().any(has) {
            sorted.private.extend(parts_of_key(&body));
        } else {
            sorted.public.extend(body);
        }
    }
    sorted
}

fn is_header(line: &[u8]) -> bool {
    line.is_empty() || HEADERS.iter().any(|name| line.starts_with(name.as_bytes()))
}

/// The trimmed lines of `text`. A key in JSON or in a variable has `\n` for its line breaks.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::new();
    for mut line in text.split(|&byte| byte == b'\n') {
        if memmem::find(line, b"-----BEGIN ").is_some() {
            while let Some(at) = memmem::find(line, b"\\n") {
                let first = &line[..at];
                lines.push(first.strip_suffix(b"\\r").unwrap_or(first).trim_ascii());
                line = &line[at + 2..];
            }
        }
        lines.push(line.trim_ascii());
    }
    lines
}

fn parts_of_key(body: &[&[u8]]) -> Vec<Part> {
    let encoded = Zeroizing::new(body.concat());
    let key = Zeroizing::new(STANDARD.decode(&*encoded).unwrap_or_default());
    let private_bytes =
        private_in_openssh(&key).or_else(|| private_in_der(&key, 0..key.len(), MAX_NESTING));
    let private = match private_bytes {
        Some(bytes) => (bytes.start * 4).div_ceil(3)..bytes.end * 4 / 3,
        // In a format that we do not know, any of it may be private.
        None => 0..encoded.len(),
    };
    let mut parts = Vec::new();
    let mut line_start = 0;
    for line in body {
        let within_line = |place: usize| place.saturating_sub(line_start).min(line.len());
        let stretch = within_line(private.start)..within_line(private.end);
        line_start += line.len();
        if line.len() < MIN_BLOCK || distinct_bytes(line) < 3 {
            continue;
        }
        if stretch.len() >= MIN_PRIVATE_STRETCH {
            parts.push(Part::with_secret(line, stretch));
        } else {
            parts.push(Part::whole_line(line));
        }
    }
    parts
}

/// The private stretch of a key in PKCS #1, PKCS #8 or SEC 1.
fn private_in_der(key: &[u8], within: Range<usize>, nesting: usize) -> Option<Range<usize>> {
    let [(DER_SEQUENCE, whole)] = &der_elements(key, within)?[..] else { return None };
    let fields = der_elements(key, whole.clone())?;
    // In PKCS #8 this wraps a key in one of the other formats. In SEC 1 it is the secret itself.
    if let Some((_, octets)) = fields.iter().find(|(tag, _)| *tag == DER_OCTET_STRING) {
        let inner =
            nesting.checked_sub(1).and_then(|left| private_in_der(key, octets.clone(), left));
        return Some(inner.unwrap_or(octets.clone()));
    }
    // DSA has six numbers, and the last is private. RSA starts with a version and two public ones.
    let (_, first_private) = fields.get(if fields.len() == 6 { 5 } else { 3 })?;
    Some(first_private.start..whole.end)
}

/// The tag and the contents of each DER element, if they fill `rest` exactly.
fn der_elements(key: &[u8], mut rest: Range<usize>) -> Option<Vec<(u8, Range<usize>)>> {
    let mut elements = Vec::new();
    while !rest.is_empty() {
        let (tag, header, length) = match *key.get(rest.clone())? {
            [tag, length @ 0..=0x7f, ..] => (tag, 2, usize::from(length)),
            [tag, 0x81, length, ..] => (tag, 3, usize::from(length)),
            [tag, 0x82, high, low, ..] => (tag, 4, usize::from(u16::from_be_bytes([high, low]))),
            _ => return None,
        };
        let contents = rest.start + header..rest.start + header + length;
        rest.start = contents.end;
        elements.push((tag, contents));
    }
    (rest.start == rest.end).then_some(elements)
}

/// The private stretch of a key in OpenSSH's format. That has the public key, and then a copy of it
/// before the secret, unless those two are encrypted. An Ed25519 key has another copy after it.
fn private_in_openssh(key: &[u8]) -> Option<Range<usize>> {
    const MAGIC: &[u8] = b"openssh-key-v1\0";
    if !key.starts_with(MAGIC) {
        return None;
    }
    let end_of_string = |at: usize| {
        let length = u32::from_be_bytes(*key.get(at..)?.first_chunk()?);
        (at + 4).checked_add(length as usize)
    };
    let cipher_end = end_of_string(MAGIC.len())?;
    let derivation_end = end_of_string(cipher_end)?;
    let options_end = end_of_string(derivation_end)?;
    let key_count_end = options_end.checked_add(4)?;
    let public_end = end_of_string(key_count_end)?;

    let public_tail = key.get(..public_end)?.last_chunk::<32>()?;
    let mut copies = memmem::find_iter(&key[public_end..], public_tail).map(|at| public_end + at);
    let start = copies.next().map_or(public_end, |at| at + public_tail.len());
    Some(start..copies.next().unwrap_or(key.len()))
}
