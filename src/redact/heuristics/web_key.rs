//! Finds the private members of a JSON web key. Its public ones, such as `n` and `x`, stay.
//!
//! The `kty` that marks such a key may come later, so this goes by a member's name and value alone.

use std::ops::Range;

use crate::redact::findings::Findings;
use crate::redact::text::appearance::is_random;
use crate::redact::text::bytes::{
    has_any, has_lowercase, has_uppercase, is_word, line_before, suffix, suffix_len,
};

const PRIVATE_MEMBERS: [&[u8]; 8] = [b"d", b"p", b"q", b"dp", b"dq", b"qi", b"k", b"priv"];

/// `word` is a long run of base64.
pub fn find(text: &[u8], word: Range<usize>, found: &mut Findings) {
    let before = line_before(text, word.start, 24);
    let (earlier, separator) =
        before.split_at(before.len() - suffix_len(before, |byte| b"\"'\\: ".contains(&byte)));
    if !separator.contains(&b':') || !PRIVATE_MEMBERS.contains(&suffix(earlier, is_word)) {
        return;
    }
    let value = &text[word.clone()];
    let is_whole = text.get(word.end).is_none_or(|next| b"\"'\\=\r\n".contains(next));
    // The `d` of a drawing in SVG is mostly numbers.
    let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_drawing =
        matches!(value, [b'M' | b'm', b'0'..=b'9' | b'-', ..]) && digits * 3 > value.len();
    let is_key = has_lowercase(value) && has_uppercase(value) && !has_any(value, b"+/");
    if is_whole && is_key && !is_drawing && is_random(value) {
        found.add(word, "private-key");
    }
}
