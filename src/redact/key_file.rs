//! The parts to hold of a file's private keys: each line of their base64.
//!
//! A private key contains its public key, and so shares text with its certificate. Only the private
//! stretch of a line is therefore recognised by blocks, and a line that has none only as a whole.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;
use zeroize::Zeroizing;

use super::looks::{self, is_base64};
use super::parts::{Part, SHORTEST};

/// What may stand between a block's first line and its base64.
const HEADERS: [&str; 4] = ["Proc-Type:", "DEK-Info:", "Version:", "Comment:"];
const SEQUENCE: u8 = 0x30;
const OCTET_STRING: u8 = 0x04;
/// A shorter private stretch is mostly the format around it.
const SHORTEST_STRETCH: usize = 12;

/// A file's lines, sorted by what they belong to.
#[derive(Default)]
pub struct Blocks<'a> {
    pub private: Vec<Part>,
    /// The lines of certificates, public keys and signatures.
    pub public: Vec<&'a [u8]>,
    /// The lines that are in no block.
    pub other: Vec<&'a [u8]>,
}

pub fn split(text: &[u8]) -> Blocks<'_> {
    let mut blocks = Blocks::default();
    let mut lines = lines(text).into_iter().peekable();
    while let Some(line) = lines.next() {
        let has = |words: &str| memmem::find(line, words.as_bytes()).is_some();
        let is_putty = has("Private-Lines:");
        if !(has("--BEGIN ") || has("-- BEGIN ") || is_putty || has("Public-Lines:")) {
            blocks.other.push(line);
            continue;
        }
        let mut body = Vec::new();
        let is_header = |line: &&[u8]| {
            line.is_empty() || HEADERS.iter().any(|name| line.starts_with(name.as_bytes()))
        };
        while lines.next_if(is_header).is_some() {}
        while let Some(line) = lines.next_if(|line| line.iter().all(|&byte| is_base64(byte))) {
            body.push(line);
        }
        if is_putty || has("PRIVATE KEY") || has("Static key") {
            blocks.private.extend(parts(&body));
        } else {
            blocks.public.extend(body);
        }
    }
    blocks
}

/// A key in JSON or in a variable has `\n` for its line breaks.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::new();
    for mut line in text.split(|&byte| byte == b'\n') {
        if memmem::find(line, b"-----BEGIN ").is_some() {
            while let Some(at) = memmem::find(line, b"\\n") {
                lines.push(line[..at].strip_suffix(b"\\r").unwrap_or(&line[..at]).trim_ascii());
                line = &line[at + 2..];
            }
        }
        lines.push(line.trim_ascii());
    }
    lines
}

fn parts(body: &[&[u8]]) -> Vec<Part> {
    let text = Zeroizing::new(body.concat());
    let key = Zeroizing::new(STANDARD.decode(&*text).unwrap_or_default());
    // Of a format that is not known, all may be private.
    let private = match openssh(&key).or_else(|| der(&key, 0..key.len(), 2)) {
        Some(bytes) => (bytes.start * 4).div_ceil(3)..bytes.end * 4 / 3,
        None => 0..text.len(),
    };
    let mut parts = Vec::new();
    let mut start = 0;
    for line in body {
        let within = |place: usize| place.saturating_sub(start).min(line.len());
        let stretch = within(private.start)..within(private.end);
        start += line.len();
        if line.len() < SHORTEST || looks::distinct(line) < 3 {
            continue;
        }
        parts.push(match stretch.len() >= SHORTEST_STRETCH {
            true => Part::with_secret(line, stretch),
            false => Part::line(line),
        });
    }
    parts
}

/// The private stretch of a key in PKCS #1, PKCS #8 or SEC 1.
fn der(key: &[u8], within: Range<usize>, depth: usize) -> Option<Range<usize>> {
    let [(SEQUENCE, whole)] = &elements(key, within)?[..] else { return None };
    let fields = elements(key, whole.clone())?;
    // In PKCS #8 this wraps a key in one of the other formats. In SEC 1 it is the secret itself.
    if let Some((_, octets)) = fields.iter().find(|(tag, _)| *tag == OCTET_STRING) {
        let inner = depth.checked_sub(1).and_then(|depth| der(key, octets.clone(), depth));
        return inner.or(Some(octets.clone()));
    }
    // DSA has six numbers, and the last is private. RSA starts with a version and two public ones.
    let first_private = if fields.len() == 6 { 5 } else { 3 };
    Some(fields.get(first_private)?.1.start..whole.end)
}

/// The tag and the contents of each DER element, if they fill `rest` exactly.
fn elements(key: &[u8], mut rest: Range<usize>) -> Option<Vec<(u8, Range<usize>)>> {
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

/// OpenSSH's format has the public key, and then that again before the secret, unless those two are
/// encrypted. An Ed25519 key has it once more after the secret.
fn openssh(key: &[u8]) -> Option<Range<usize>> {
    const MAGIC: &[u8] = b"openssh-key-v1\0";
    let after_string = |at: usize| {
        let length = u32::from_be_bytes(*key.get(at..)?.first_chunk()?);
        (at + 4).checked_add(length as usize)
    };
    key.strip_prefix(MAGIC)?;
    // The cipher, the key derivation and its options, the number of keys, and the public key.
    let options_end = after_string(after_string(after_string(MAGIC.len())?)?)?;
    let public_end = after_string(options_end.checked_add(4)?)?;
    let public_tail = key.get(..public_end)?.last_chunk::<32>()?;
    let mut copies = memmem::find_iter(&key[public_end..], public_tail).map(|at| public_end + at);
    let start = copies.next().map_or(public_end, |at| at + public_tail.len());
    Some(start..copies.next().unwrap_or(key.len()))
}
