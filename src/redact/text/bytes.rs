//! Small questions about bytes, runs of bytes and lines.

use std::ops::Range;

use memchr::{memchr, memrchr};

/// How many bytes at the start of `text` pass `test`.
pub fn prefix_len(text: &[u8], test: impl Fn(u8) -> bool) -> usize {
    text.iter().position(|&byte| !test(byte)).unwrap_or(text.len())
}

/// How many bytes at the end of `text` pass `test`.
pub fn suffix_len(text: &[u8], test: impl Fn(u8) -> bool) -> usize {
    text.iter().rev().position(|&byte| !test(byte)).unwrap_or(text.len())
}

/// The bytes at the start of `text` that pass `test`.
pub fn prefix(text: &[u8], test: impl Fn(u8) -> bool) -> &[u8] {
    &text[..prefix_len(text, test)]
}

/// The bytes at the end of `text` that pass `test`.
pub fn suffix(text: &[u8], test: impl Fn(u8) -> bool) -> &[u8] {
    &text[text.len() - suffix_len(text, test)..]
}

/// At most `limit` bytes from `at` on.
pub fn after(text: &[u8], at: usize, limit: usize) -> &[u8] {
    &text[at..text.len().min(at + limit)]
}

/// At most `limit` bytes before `at`.
pub fn before(text: &[u8], at: usize, limit: usize) -> &[u8] {
    &text[at.saturating_sub(limit)..at]
}

/// At most `limit` bytes from `at` on, within the line.
pub fn line_after(text: &[u8], at: usize, limit: usize) -> &[u8] {
    let part = after(text, at, limit);
    &part[..memchr(b'\n', part).unwrap_or(part.len())]
}

/// At most `limit` bytes before `at`, within the line.
pub fn line_before(text: &[u8], at: usize, limit: usize) -> &[u8] {
    let part = before(text, at, limit);
    &part[memrchr(b'\n', part).map_or(0, |newline| newline + 1)..]
}

/// The line that has the byte `at`, without its `\n`.
pub fn line_around(text: &[u8], at: usize) -> Range<usize> {
    let start = memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
    start..at + line_after(text, at, text.len()).len()
}

/// The line that begins at `start`, without its `\n` or `\r\n`.
pub fn line_from(text: &[u8], start: usize) -> Range<usize> {
    let line = line_after(text, start, text.len());
    start..start + line.strip_suffix(b"\r").unwrap_or(line).len()
}

/// Each line, without its `\n` or `\r\n`.
pub fn lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let later_starts = memchr::memchr_iter(b'\n', text).map(|newline| newline + 1);
    let starts = std::iter::once(0).chain(later_starts.filter(|&start| start < text.len()));
    starts.map(|start| line_from(text, start))
}

/// `range`, moved `offset` bytes further on.
pub fn shifted(range: Range<usize>, offset: usize) -> Range<usize> {
    range.start + offset..range.end + offset
}

/// Whether `text` has `part` in it, in any case.
pub fn mentions(text: &[u8], part: &str) -> bool {
    let part = part.as_bytes();
    // Comparing the first byte alone spares nearly all of the full comparisons.
    let is_part =
        |window: &[u8]| window[0] | 0x20 == part[0] | 0x20 && window.eq_ignore_ascii_case(part);
    text.windows(part.len()).any(is_part)
}

/// Whether `text` has one of `parts` in it, in any case.
pub fn mentions_any(text: &[u8], parts: &[&str]) -> bool {
    parts.iter().any(|part| mentions(text, part))
}

/// Whether `word` is one of the words in `list`, in any case.
#[inline]
pub fn is_one_of(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed.as_bytes()))
}

/// Whether `word` ends with one of `endings`, in any case.
#[inline]
pub fn ends_with_one_of(word: &[u8], endings: &[&str]) -> bool {
    endings.iter().any(|ending| {
        before(word, word.len(), ending.len()).eq_ignore_ascii_case(ending.as_bytes())
    })
}

/// Whether `text` has one of `bytes` in it, which are ASCII.
#[inline]
pub fn has_any(text: &[u8], bytes: &[u8]) -> bool {
    let set = bytes.iter().fold(0u128, |set, byte| set | 1 << byte);
    text.iter().any(|&byte| byte < 128 && set >> byte & 1 == 1)
}

pub fn has_digit(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit)
}

pub fn has_letter(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_alphabetic)
}

pub fn has_lowercase(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_lowercase)
}

pub fn has_uppercase(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_uppercase)
}

/// How many different bytes `text` has, ignoring their highest bit.
pub fn distinct_bytes(text: &[u8]) -> u32 {
    text.iter().fold(0u128, |seen, byte| seen | 1 << (byte & 127)).count_ones()
}

/// Letters, digits, `_` and `-`.
pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// Whether `byte` is neither a space nor a control character, nor one of `excluded`.
pub fn is_visible_except(byte: u8, excluded: &[u8]) -> bool {
    byte > b' ' && !excluded.contains(&byte)
}

/// Whether `byte` is in the middle of a UTF-8 character.
pub fn is_utf8_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}
