//! A needle is one block of a known value, in one of the forms that programs print it in.
//!
//! One needle is enough. The mask then covers the place that the whole value would take, whatever
//! stands there, so its extent says nothing about how good a guess at the rest was.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use zeroize::Zeroizing;

use super::part::Part;
use crate::redact::text::alphabet::Alphabet;
use crate::redact::text::bytes::{self, is_base64, is_utf8_continuation, prefix_len, suffix_len};
use crate::redact::text::decode::{self, is_changed_by_unescaping, is_dropped_by_unescaping};
use crate::redact::text::password_place::stands_as_password;

/// A longer value is not looked for in escaped text, which would take quadratic time to prepare.
const MAX_UNESCAPED: usize = 4096;

pub struct Needle {
    pub bytes: Zeroizing<Vec<u8>>,
    /// How many bytes of the value, in the same form, come before the block.
    before: usize,
    /// How many come after it.
    after: usize,
    pub alphabet: Alphabet,
    /// The one pass that it is for, if undoing escapes changes this form.
    only_in: Option<Pass>,
    /// Whether it counts only with no other base64 around it, and so not inside a public key.
    is_whole_line: bool,
    /// Whether it counts only where it stands as a password.
    is_ordinary: bool,
}

/// A text is searched as it is. Its lines that have escapes are searched again with those undone.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    AsPrinted,
    Unescaped,
}

/// Which forms are looked for.
#[derive(Clone, Copy)]
pub struct Forms {
    /// Hex and base64.
    pub encoded: bool,
    pub utf16: bool,
    /// The raw form in any place, and not only where it stands as a password.
    pub raw_anywhere: bool,
}

/// The place of a whole value in a text.
pub struct Extent {
    pub range: Range<usize>,
    /// How many bytes of the value should follow, and do not.
    pub missing: usize,
}

impl Needle {
    fn whole_line(line: &[u8]) -> Self {
        Self {
            bytes: line.to_vec().into(),
            before: 0,
            after: 0,
            alphabet: Alphabet::Visible,
            only_in: None,
            is_whole_line: true,
            is_ordinary: false,
        }
    }

    pub fn is_at(&self, text: &[u8], at: usize, pass: Pass) -> bool {
        self.only_in.is_none_or(|only| only == pass)
            && text[at..].starts_with(&self.bytes)
            && (!self.is_whole_line || stands_alone(text, at..at + self.bytes.len()))
            && (!self.is_ordinary || stands_as_password(text, self.extent(text, at).range))
    }

    /// What to mask when this needle has been found at `at`.
    pub fn extent(&self, text: &[u8], at: usize) -> Extent {
        let block_end = at + self.bytes.len();
        let following = bytes::after(text, block_end, self.after);
        let present = prefix_len(following, |byte| self.alphabet.has(byte));
        let mut end = block_end + present;
        // Take in the rest of a character, and base64's padding.
        end += prefix_len(bytes::after(text, end, 3), |byte| {
            is_utf8_continuation(byte) || byte == b'=' && self.alphabet == Alphabet::Encoded
        });
        Extent { range: self.start_of_value(text, at)..end, missing: self.after - present }
    }

    fn start_of_value(&self, text: &[u8], at: usize) -> usize {
        let preceding = bytes::before(text, at, self.before);
        let mut start = at - suffix_len(preceding, |byte| self.alphabet.has(byte));
        // A value that has lost its start may follow a `\n`. The mask must not split that escape.
        if start < at && suffix_len(&text[..start], |byte| byte == b'\\') % 2 == 1 {
            start -= 1;
        }
        // Nor may it split a character.
        while start > 0
            && at - start < self.before + 3
            && is_utf8_continuation(text[start])
            && !text[start - 1].is_ascii()
        {
            start -= 1;
        }
        start
    }
}

/// Whether no base64 runs into `found`. A diff's `+` and an escaped line break do not count.
fn stands_alone(text: &[u8], found: Range<usize>) -> bool {
    let starts_run = match text[..found.start] {
        [] | [b'+'] | [.., b'\n', b'+'] | [.., b'\\', b'n'] => true,
        [.., previous] => !is_base64(previous),
    };
    starts_run && text.get(found.end).is_none_or(|&next| !is_base64(next))
}

/// Every needle of `part`. All forms have the same blocks. If they differed, what is learnt from
/// one form's block would be a head start on an overlapping block of another.
pub fn of_part(part: &Part, forms: Forms) -> Vec<Needle> {
    let value = part.value();
    if part.is_whole_line() {
        return vec![Needle::whole_line(value)];
    }
    let blocks = part.blocks();
    let mut needles = of_form(value, blocks.iter().cloned(), Alphabet::of(value));
    for needle in &mut needles {
        needle.is_ordinary = !forms.raw_anywhere;
    }
    if forms.encoded {
        needles.extend(in_hex(value, &blocks));
        for offset in 0..3 {
            needles.extend(in_base64(value, &blocks, offset));
        }
    }
    if forms.utf16 {
        needles.extend(in_utf16(value, &blocks));
    }
    needles
}

fn in_hex(value: &[u8], blocks: &[Range<usize>]) -> Vec<Needle> {
    let mut needles = Vec::new();
    for form in [hex::encode(value), hex::encode_upper(value)].map(Zeroizing::new) {
        let blocks = blocks.iter().map(|block| block.start * 2..block.end * 2);
        needles.extend(of_form(form.as_bytes(), blocks, Alphabet::Encoded));
    }
    needles
}

/// For a value that begins `offset` bytes into one of base64's groups of three.
fn in_base64(value: &[u8], blocks: &[Range<usize>], offset: usize) -> Vec<Needle> {
    let padded = Zeroizing::new([&[0; 2][..offset], value].concat());
    let standard = Zeroizing::new(STANDARD_NO_PAD.encode(&padded));
    let url_safe = Zeroizing::new(URL_SAFE_NO_PAD.encode(&padded));
    // The first `offset` characters come from the padding alone.
    let standard = &standard.as_bytes()[offset..];
    let url_safe = &url_safe.as_bytes()[offset..];

    // A block has only the characters whose six bits all come from it.
    let blocks = blocks.iter().map(|block| {
        let start = ((offset + block.start) * 8).div_ceil(6);
        let end = (offset + block.end) * 8 / 6;
        start - offset..end - offset
    });
    let mut needles = of_form(standard, blocks.clone(), Alphabet::Encoded);
    let differing = blocks.filter(|block| url_safe[block.clone()] != standard[block.clone()]);
    needles.extend(of_form(url_safe, differing, Alphabet::Encoded));
    needles
}

/// With no NUL at either end, one form serves for both byte orders.
fn in_utf16(value: &[u8], blocks: &[Range<usize>]) -> Vec<Needle> {
    let mut form = Zeroizing::new(Vec::with_capacity(2 * value.len()));
    form.extend(value.iter().flat_map(|&byte| [0, byte]).skip(1));
    let blocks = blocks.iter().map(|block| block.start * 2..block.end * 2 - 1);
    of_form(&form, blocks, Alphabet::Line)
}

/// The needles for the `blocks` of one `form` of a value.
fn of_form(
    form: &[u8],
    blocks: impl Iterator<Item = Range<usize>>,
    alphabet: Alphabet,
) -> Vec<Needle> {
    let is_changed = form.iter().copied().any(is_changed_by_unescaping);
    let mut needles = Vec::new();
    for block in blocks {
        let head = &form[..block.start];
        let tail = &form[block.end..];
        let block = &form[block];
        needles.push(Needle {
            bytes: block.to_vec().into(),
            before: head.len(),
            after: tail.len(),
            alphabet,
            only_in: is_changed.then_some(Pass::AsPrinted),
            is_whole_line: false,
            is_ordinary: false,
        });
        if !is_changed || form.len() > MAX_UNESCAPED {
            continue;
        }
        // These lengths are the least that they can be. The other blocks cover what they miss.
        let before = unescaped(head).len();
        let after = unescaped(tail).len();
        for bytes in [escaped_and_unescaped(block), unescaped(block)] {
            let only_in = Some(Pass::Unescaped);
            needles.push(Needle {
                bytes,
                before,
                after,
                alphabet,
                only_in,
                is_whole_line: false,
                is_ordinary: false,
            });
        }
    }
    needles
}

fn unescaped(text: &[u8]) -> Zeroizing<Vec<u8>> {
    decode::unescaped(text).text.into()
}

/// What is left of `text` when a program has escaped it and that is undone. Unlike in `unescaped`,
/// a `%41` of the value's own stays as it is.
fn escaped_and_unescaped(text: &[u8]) -> Zeroizing<Vec<u8>> {
    let mut result = Zeroizing::new(text.to_vec());
    result.retain(|&byte| !is_dropped_by_unescaping(byte));
    for byte in result.iter_mut() {
        *byte = decode::common_form(*byte);
    }
    result
}
