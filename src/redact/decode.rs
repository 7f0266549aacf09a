//! Undoes what programs do to text as they print it, and remembers the way back.

use std::ops::Range;

use super::looks::run;

pub struct Decoded {
    pub text: Vec<u8>,
    /// Each place where the texts differ: its range here, and its range in the original.
    edits: Vec<(Range<usize>, Range<usize>)>,
}

impl Decoded {
    fn new(capacity: usize) -> Self {
        Self { text: Vec::with_capacity(capacity), edits: Vec::new() }
    }

    fn replace(&mut self, original: Range<usize>, with: &[u8]) {
        self.edits.push((self.text.len()..self.text.len() + with.len(), original));
        self.text.extend(with);
    }

    /// The part of the original that a range of the text came from. It splits no escape.
    pub fn original(&self, range: Range<usize>) -> Range<usize> {
        self.source(range.start).start..self.source(range.end - 1).end
    }

    fn source(&self, at: usize) -> Range<usize> {
        match self.edits[..self.edits.partition_point(|(here, _)| here.start <= at)].last() {
            Some((here, original)) if at < here.end => original.clone(),
            Some((here, original)) => {
                original.end + at - here.end..original.end + at - here.end + 1
            }
            None => at..at + 1,
        }
    }
}

/// `None` if `text` has no escape character.
pub fn without_colour(text: &[u8]) -> Option<Decoded> {
    let mut escapes = memchr::memchr_iter(0x1b, text).peekable();
    escapes.peek()?;
    let (mut plain, mut done) = (Decoded::new(text.len()), 0);
    for at in escapes {
        let length = match &text[at + 1..] {
            [b'[', rest @ ..] => {
                let numbers = run(&rest[..rest.len().min(64)], |byte| matches!(byte, b'0'..=b'?'));
                rest.get(numbers).filter(|last| last.is_ascii_alphabetic()).map(|_| numbers + 3)
            }
            [b'(', b'B', ..] => Some(3),
            _ => None,
        };
        if let Some(length) = length {
            plain.text.extend(&text[done..at]);
            plain.replace(at..at + length, b"");
            done = at + length;
        }
    }
    plain.text.extend(&text[done..]);
    Some(plain)
}

/// One form for a text and its percent-, JSON-, shell- and XML-escaped forms: escapes are decoded,
/// quotes and backslashes dropped, and a space becomes the `+` that a form makes of it.
pub fn unescaped(text: &[u8]) -> Decoded {
    let (mut plain, mut at) = (Decoded::new(text.len()), 0);
    loop {
        let same =
            run(&text[at..], |byte| !matches!(byte, b'%' | b'&' | b'\\' | b'\'' | b'"' | b' '));
        plain.text.extend(&text[at..at + same]);
        at += same;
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
            [b'\\' | b'\'' | b'"'] => plain.replace(at..at + length, b""),
            [b' '] if length == 1 => plain.text.push(b'+'),
            [b' '] => plain.replace(at..at + length, b"+"),
            _ => plain.replace(at..at + length, bytes),
        }
        at += length;
    }
}

pub enum Unit {
    Byte(u8),
    Character(char),
}

/// Whether an escape can start with these two bytes.
#[inline(always)]
pub fn may_escape(first: u8, second: u8) -> bool {
    (first == b'%') & second.is_ascii_hexdigit()
        | (first == b'\\') & matches!(second, b'x' | b'u' | b'0'..=b'3')
        | (first == b'&') & matches!(second, b'a' | b'l' | b'g' | b'q' | b'#')
}

/// The escape at the start of `text`, with its length.
pub fn escape(text: &[u8]) -> Option<(usize, Unit)> {
    let number = |digits: &[u8], radix: u32| {
        digits.iter().try_fold(0u32, |sum, &digit| {
            sum.checked_mul(radix)?.checked_add(char::from(digit).to_digit(radix)?)
        })
    };
    let character =
        |length: usize, code: u32| Some((length, Unit::Character(char::from_u32(code)?)));
    match text {
        // Encoded twice, as a URL is inside another.
        [b'%', b'2', b'5', a, b, ..] if number(&[*a, *b], 16).is_some() => {
            Some((5, Unit::Byte(number(&[*a, *b], 16)? as u8)))
        }
        [b'%', a, b, ..] => Some((3, Unit::Byte(number(&[*a, *b], 16)? as u8))),
        [b'\\', b'x', a, b, ..] => Some((4, Unit::Byte(number(&[*a, *b], 16)? as u8))),
        [b'\\', b'u', rest @ ..] => match (number(rest.get(..4)?, 16)?, rest.get(4..10)) {
            (high @ 0xd800..0xdc00, Some([b'\\', b'u', low @ ..])) => {
                character(12, 0x10000 + ((high & 0x3ff) << 10 | number(low, 16)? & 0x3ff))
            }
            (code, _) => character(6, code),
        },
        [b'\\', a @ b'0'..=b'3', b, c, ..] => {
            Some((4, Unit::Byte(number(&[*a, *b, *c], 8)? as u8)))
        }
        [b'&', rest @ ..] => {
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
            character(name.len() + 2, code)
        }
        _ => None,
    }
}
