//! Undoes what programs do to text as they print it, and remembers the way back.

use std::ops::Range;

use super::bytes::{after, prefix_len};

const ESC: u8 = 0x1b;

/// A text with its escapes undone.
pub struct Decoded {
    pub text: Vec<u8>,
    /// In order, each place where it differs from the original.
    edits: Vec<Edit>,
}

struct Edit {
    decoded: Range<usize>,
    original: Range<usize>,
}

/// What an escape stands for.
pub enum Unit {
    Byte(u8),
    Character(char),
}

impl Decoded {
    fn with_capacity(capacity: usize) -> Self {
        Self { text: Vec::with_capacity(capacity), edits: Vec::new() }
    }

    /// Appends `replacement`, which takes the place of `original`.
    fn push_edit(&mut self, original: Range<usize>, replacement: &[u8]) {
        let decoded = self.text.len()..self.text.len() + replacement.len();
        self.edits.push(Edit { decoded, original });
        self.text.extend(replacement);
    }

    /// The part of the original that `range`, which is not empty, came from. It splits no escape.
    pub fn original(&self, range: Range<usize>) -> Range<usize> {
        self.source_of(range.start).start..self.source_of(range.end - 1).end
    }

    fn source_of(&self, at: usize) -> Range<usize> {
        let earlier = self.edits.partition_point(|edit| edit.decoded.start <= at);
        let start = match self.edits[..earlier].last() {
            Some(edit) if at < edit.decoded.end => return edit.original.clone(),
            Some(edit) => edit.original.end + at - edit.decoded.end,
            None => at,
        };
        start..start + 1
    }
}

/// Removes a terminal's colour codes. `None` if `text` has no escape character.
pub fn without_colour(text: &[u8]) -> Option<Decoded> {
    memchr::memchr(ESC, text)?;
    let mut plain = Decoded::with_capacity(text.len());
    let mut done = 0;
    for at in memchr::memchr_iter(ESC, text) {
        if let Some(length) = colour_code_len(&text[at..]) {
            plain.text.extend(&text[done..at]);
            plain.push_edit(at..at + length, b"");
            done = at + length;
        }
    }
    plain.text.extend(&text[done..]);
    Some(plain)
}

fn colour_code_len(text: &[u8]) -> Option<usize> {
    match text {
        [ESC, b'[', rest @ ..] => {
            let parameters = prefix_len(after(rest, 0, 64), |byte| matches!(byte, b'0'..=b'?'));
            rest.get(parameters)?.is_ascii_alphabetic().then_some(parameters + 3)
        }
        [ESC, b'(', b'B', ..] => Some(3),
        _ => None,
    }
}

/// Gives a text and its percent-, JSON-, shell- and XML-escaped forms one common form. Escapes are
/// decoded, quotes and backslashes are dropped, and each other byte gets its `common_form`.
pub fn unescaped(text: &[u8]) -> Decoded {
    let mut plain = Decoded::with_capacity(text.len());
    let mut at = 0;
    loop {
        let unchanged = prefix_len(&text[at..], |byte| !is_changed_by_unescaping(byte));
        plain.text.extend(&text[at..at + unchanged]);
        at += unchanged;
        let Some(&first) = text.get(at) else { return plain };
        let mut buffer = [0; 4];
        let (length, bytes): (usize, &[u8]) = match escape(&text[at..]) {
            Some((length, Unit::Byte(byte))) => (length, &[byte]),
            Some((length, Unit::Character(character))) => {
                (length, character.encode_utf8(&mut buffer).as_bytes())
            }
            // Keep a backslash with what it escapes, or a mask could leave it alone in a JSON string.
            None if first == b'\\' && text.get(at + 1).is_some_and(u8::is_ascii) => {
                (2, &text[at + 1..at + 2])
            }
            None => (1, &[first]),
        };
        match bytes {
            [byte] if is_dropped_by_unescaping(*byte) => plain.push_edit(at..at + length, b""),
            [b' '] if length == 1 => plain.text.push(b'+'),
            [byte] => plain.push_edit(at..at + length, &[common_form(*byte)]),
            _ => plain.push_edit(at..at + length, bytes),
        }
        at += length;
    }
}

pub fn is_changed_by_unescaping(byte: u8) -> bool {
    matches!(byte, b'%' | b'&') || common_form(byte) != byte || is_dropped_by_unescaping(byte)
}

/// A space becomes the `+` of an HTML form, and a control character the letter of its escape.
pub fn common_form(byte: u8) -> u8 {
    match byte {
        b' ' => b'+',
        b'\t' => b't',
        b'\r' => b'r',
        0x08 => b'b',
        0x0c => b'f',
        _ => byte,
    }
}

pub fn is_dropped_by_unescaping(byte: u8) -> bool {
    matches!(byte, b'\\' | b'\'' | b'"')
}

/// The length of the escape at the start of `text`, and what it stands for.
pub fn escape(text: &[u8]) -> Option<(usize, Unit)> {
    let byte =
        |length, digits: &[u8], radix| Some((length, Unit::Byte(number(digits, radix)? as u8)));
    let character = |(length, code)| Some((length, Unit::Character(char::from_u32(code)?)));
    match *text {
        // Encoded twice, as a URL is inside another.
        [b'%', b'2', b'5', a, b, ..] if number(&[a, b], 16).is_some() => byte(5, &[a, b], 16),
        [b'%', a, b, ..] => byte(3, &[a, b], 16),
        [b'\\', b'x', a, b, ..] => byte(4, &[a, b], 16),
        [b'\\', a @ b'0'..=b'3', b, c, ..] => byte(4, &[a, b, c], 8),
        [b'\\', b'u', ..] => character(unicode_escape(&text[2..])?),
        [b'&', ..] => character(xml_entity(&text[1..])?),
        _ => None,
    }
}

/// The whole length and the code point of the escape whose `\u` comes before `rest`.
fn unicode_escape(rest: &[u8]) -> Option<(usize, u32)> {
    let code = number(rest.get(..4)?, 16)?;
    match (code, rest.get(4..10)) {
        // A surrogate pair.
        (0xd800..0xdc00, Some([b'\\', b'u', low @ ..])) => {
            Some((12, 0x10000 + ((code & 0x3ff) << 10 | number(low, 16)? & 0x3ff)))
        }
        _ => Some((6, code)),
    }
}

/// The whole length and the code point of the entity whose `&` comes before `rest`.
fn xml_entity(rest: &[u8]) -> Option<(usize, u32)> {
    let name = &rest[..rest.iter().take(9).position(|&byte| byte == b';')?];
    let code = match name {
        b"amp" => '&'.into(),
        b"lt" => '<'.into(),
        b"gt" => '>'.into(),
        b"quot" => '"'.into(),
        b"apos" => '\''.into(),
        [b'#', b'x' | b'X', digits @ ..] => number(digits, 16)?,
        [b'#', digits @ ..] => number(digits, 10)?,
        _ => return None,
    };
    Some((name.len() + 2, code))
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    digits.iter().try_fold(0u32, |sum, &digit| {
        sum.checked_mul(radix)?.checked_add(char::from(digit).to_digit(radix)?)
    })
}

/// The length of the escape that ends `text`, such as `\n`, `%3D` or a colour code written out.
pub fn trailing_escape_len(text: &[u8]) -> Option<usize> {
    match text {
        [.., b'\\', b'n' | b'r' | b't'] => Some(2),
        [.., b'%', a, b] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit() => Some(3),
        [.., b'\\', b'u', b'0', b'0', b'0'..=b'9', b] if b.is_ascii_hexdigit() => Some(6),
        [.., b'[' | b';', b'0'..=b'9', b'm'] => Some(3),
        [.., b'[' | b';', b'0'..=b'9', b'0'..=b'9', b'm'] => Some(4),
        _ => None,
    }
}
