//! A secret part of a value, and the blocks by which it is recognised.
//!
//! If any stretch of a value were recognised, someone who knows its start could extend that by one
//! guess at a time. So blocks are fixed and never overlap, and each takes about 2^47 guesses.

use std::ops::Range;

use crate::credential::Value;
use crate::redact::text::appearance::{is_common, is_random};
use crate::redact::text::bytes::{
    distinct_bytes, has_lowercase, has_uppercase, is_word, prefix_len, shifted,
};
use crate::redact::text::decode::is_dropped_by_unescaping;

/// The fewest bytes in a block. Shorter text turns up by chance.
pub const MIN_BLOCK: usize = 8;
/// The least estimated entropy of a block, where the value has that much.
const BLOCK_BITS: f32 = 47.0;

/// How the base64 of a private key starts, and how much of it is format that public keys share.
const KEY_FORMATS: [(&str, usize); 6] =
    [("MIG", 48), ("MII", 52), ("MC4C", 21), ("MHc", 9), ("MHQ", 9), ("b3BlbnNzaC1rZXk", 70)];

pub struct Part {
    value: Value,
    /// The stretch that it is recognised by, which leaves out a prefix such as `ghp_`. `None` for a
    /// line that is recognised only as a whole.
    secret: Option<Range<usize>>,
}

impl Part {
    /// `None` if `value` is too short or too common to be masked.
    pub fn new(value: &[u8]) -> Option<Self> {
        if value.len() < MIN_BLOCK || is_common(value) || distinct_bytes(value) < 3 {
            return None;
        }
        let secret = public_prefix_len(value)..value.len();
        (secret.len() >= MIN_BLOCK).then(|| Self::with_secret(value, secret))
    }

    pub fn with_secret(value: &[u8], secret: Range<usize>) -> Self {
        Self { value: Value::new(value.to_vec()), secret: Some(secret) }
    }

    pub fn whole_line(line: &[u8]) -> Self {
        Self { value: Value::new(line.to_vec()), secret: None }
    }

    pub fn value(&self) -> &[u8] {
        self.value.expose()
    }

    pub fn is_whole_line(&self) -> bool {
        self.secret.is_none()
    }

    /// The blocks, as ranges of the value.
    pub fn blocks(&self) -> Vec<Range<usize>> {
        let Some(secret) = &self.secret else { return Vec::new() };
        let blocks = cut_into_blocks(&self.value()[secret.clone()]);
        blocks.into_iter().map(|block| shifted(block, secret.start)).collect()
    }
}

/// The first and the last block are as short as they may be, so that a value is still recognised
/// when it has been cut short at either end.
fn cut_into_blocks(secret: &[u8]) -> Vec<Range<usize>> {
    let bits = entropy_per_byte(secret);
    let weighted = |range: Range<usize>| range.map(|at| (secret[at], bits[at]));
    let last_len = shortest_block(weighted(0..secret.len()).rev()).unwrap_or(secret.len());
    let last_start = secret.len() - last_len;

    let mut blocks = Vec::new();
    let mut start = 0;
    while let Some(length) = shortest_block(weighted(start..last_start)) {
        blocks.push(start..start + length);
        start += length;
    }
    let mut last = last_start..secret.len();
    // What is left over before the last block is in no block, unless it may be printed with escapes.
    if !secret[start..last_start].iter().copied().all(is_word) {
        match blocks.last_mut() {
            Some(previous) => previous.end = last_start,
            None => last.start = start,
        }
    }
    blocks.push(last);
    blocks
}

/// How many of `bytes`, each with its entropy, make a block. `None` if all of them do not.
fn shortest_block(bytes: impl Iterator<Item = (u8, f32)>) -> Option<usize> {
    let mut total_bits = 0.0;
    let mut unescaped_len = 0;
    for (index, (byte, bits)) in bytes.enumerate() {
        total_bits += bits;
        if !is_dropped_by_unescaping(byte) {
            unescaped_len += 1;
        }
        if total_bits >= BLOCK_BITS && unescaped_len >= MIN_BLOCK {
            return Some(index + 1);
        }
    }
    None
}

/// How much of the start of `value` is shared with other values of its kind.
fn public_prefix_len(value: &[u8]) -> usize {
    let mut length = 0;
    if value.len() >= 64
        && let Some((_, format)) =
            KEY_FORMATS.iter().find(|(start, _)| value.starts_with(start.as_bytes()))
    {
        length = value.len().min(*format);
    }
    // Leading words, as in `sk-ant-api03-`, for as long as well over a block is left.
    loop {
        let rest = &value[length..];
        let separator = rest.iter().take(12).position(|byte| b"_-.".contains(byte));
        let Some(separator) = separator.filter(|&at| is_plain_word(&rest[..at])) else {
            return length;
        };
        if entropy_per_byte(&rest[separator + 1..]).iter().sum::<f32>() < 1.5 * BLOCK_BITS {
            return length;
        }
        length += separator + 1;
    }
}

/// Whether `word` is letters that a person would write, and at most two digits after them.
fn is_plain_word(word: &[u8]) -> bool {
    let (letters, number) = word.split_at(prefix_len(word, |byte| byte.is_ascii_alphabetic()));
    if letters.is_empty() || number.len() > 2 || !number.iter().all(u8::is_ascii_digit) {
        return false;
    }
    let has_usual_case = !has_uppercase(&letters[1..]) || !has_lowercase(letters);
    (has_usual_case || word.len() >= MIN_BLOCK) && !is_random(word)
}

/// For each byte of `text`, an estimate of how many bits it takes to guess it.
fn entropy_per_byte(text: &[u8]) -> Vec<f32> {
    let is_hex = text.iter().all(|byte| byte.is_ascii_hexdigit() || !byte.is_ascii_alphanumeric());
    let is_like_base64 = has_lowercase(text) && has_uppercase(text) && is_random(text);
    let bits_in = |run: &[u8]| {
        if is_like_base64 && (run.len() < 6 || !is_plain_word(run)) {
            6.0
        } else if !run[0].is_ascii_alphanumeric() {
            2.0
        } else if run.iter().all(u8::is_ascii_digit) {
            3.3
        } else if is_hex || run.len() >= 8 && run.iter().all(u8::is_ascii_hexdigit) {
            4.0
        } else if is_plain_word(run) {
            2.5
        } else {
            5.0
        }
    };
    let runs = text.chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric());
    runs.flat_map(|run| std::iter::repeat_n(bits_in(run), run.len())).collect()
}
