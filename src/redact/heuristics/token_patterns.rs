//! Reads `token_patterns.txt`, and tells whether one of its patterns matches at a given place.

use std::ops::Range;

use crate::redact::text::appearance::is_random;
use crate::redact::text::bytes::{
    after, before, distinct_bytes, has_any, has_digit, has_lowercase, is_base64, is_word,
    prefix_len, suffix_len,
};
use crate::redact::text::decode::trailing_escape_len;
use crate::registry::Class;

/// The most that a run with no upper limit takes.
pub const MAX_RUN: usize = 16 << 10;
/// A pattern is looked up by its first literal of at least this length.
pub const MIN_ANCHOR: usize = 3;

/// A pattern as it is written, with one choice made for each `(a|b)`.
pub struct Source {
    label: &'static str,
    text: String,
}

pub struct TokenPattern {
    pub label: &'static str,
    pieces: Vec<Piece>,
    /// The index of the literal that it is looked up by.
    anchor: usize,
    /// The length of the start that stays unmasked.
    unmasked: usize,
}

enum Piece {
    Literal(String),
    Run { alphabet: fn(u8) -> bool, min: usize, max: usize },
}

/// Every pattern, in the order of the file.
pub fn sources() -> impl Iterator<Item = Source> {
    let lines = include_str!("token_patterns.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once(' ')).flat_map(|(label, pattern)| {
        alternatives(pattern.trim_start()).into_iter().map(move |text| Source { label, text })
    })
}

fn alternatives(pattern: &str) -> Vec<String> {
    if let Some((head, rest)) = pattern.split_once('(')
        && let Some((choices, tail)) = rest.split_once(')')
    {
        let choices = choices.split('|');
        choices.flat_map(|choice| alternatives(&[head, choice, tail].concat())).collect()
    } else {
        vec![pattern.to_owned()]
    }
}

// The file is built in, and a test matches each of its patterns. So a mistake in it may panic.
impl Source {
    /// The literal that the pattern is looked up by.
    pub fn anchor(&self) -> &[u8] {
        let parts = self.text.trim_start_matches('<').split('}');
        let mut literals = parts.filter_map(|part| part.split('{').next());
        literals.find(|literal| literal.len() >= MIN_ANCHOR).expect("it has a literal").as_bytes()
    }

    pub fn starts_with_literal(&self) -> bool {
        !self.text.starts_with('{')
    }

    pub fn parse(&self) -> TokenPattern {
        let mut pieces = Vec::new();
        for part in self.text.replace(['<', '>'], "").split_terminator('}') {
            let (literal, run) = part.split_once('{').unwrap_or((part, ""));
            if !literal.is_empty() {
                pieces.push(Piece::Literal(literal.to_owned()));
            }
            if let Some((alphabet, length)) = run.split_once(':') {
                pieces.push(parse_run(alphabet, length));
            }
        }
        let anchor = pieces.iter().position(|piece| piece.literal_len() >= MIN_ANCHOR);
        TokenPattern {
            label: self.label,
            anchor: anchor.expect("it has a literal"),
            unmasked: self.text.find('>').map_or(0, |end| end - 1),
            pieces,
        }
    }
}

fn parse_run(alphabet: &str, length: &str) -> Piece {
    let alphabet: fn(u8) -> bool = match alphabet {
        "digit" => |byte| byte.is_ascii_digit(),
        "hex" => |byte| byte.is_ascii_hexdigit(),
        "alpha" => |byte| byte.is_ascii_alphabetic(),
        "upper" => |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit(),
        "lower" => |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(),
        "alnum" => |byte| byte.is_ascii_alphanumeric(),
        "word" => |byte| byte.is_ascii_alphanumeric() || byte == b'_',
        "url" => is_word,
        "dots" => |byte| is_word(byte) || byte == b'.' || byte == b'~',
        "b64" => |byte| is_word(byte) || byte == b'+' || byte == b'/',
        _ => unreachable!("token_patterns.txt names no other alphabet"),
    };
    let number = |digits: &str| digits.parse().expect("a length is a number");
    if let Some(min) = length.strip_suffix('+') {
        return Piece::Run { alphabet, min: number(min), max: MAX_RUN };
    }
    let (min, max) = length.split_once('-').unwrap_or((length, length));
    Piece::Run { alphabet, min: number(min), max: number(max) }
}

impl Piece {
    fn literal_len(&self) -> usize {
        match self {
            Self::Literal(literal) => literal.len(),
            Self::Run { .. } => 0,
        }
    }

    /// The length of its match that starts at `at`.
    fn match_after(&self, text: &[u8], at: usize) -> Option<usize> {
        match self {
            Self::Literal(literal) => {
                text[at..].starts_with(literal.as_bytes()).then_some(literal.len())
            }
            Self::Run { alphabet, min, max } => {
                let length = prefix_len(after(text, at, *max), alphabet);
                (length >= *min).then_some(length)
            }
        }
    }

    /// The length of its match that ends at `at`.
    fn match_before(&self, text: &[u8], at: usize) -> Option<usize> {
        match self {
            Self::Literal(literal) => {
                text[..at].ends_with(literal.as_bytes()).then_some(literal.len())
            }
            Self::Run { alphabet, min, max } => {
                let length = suffix_len(before(text, at, *max), alphabet);
                (length >= *min).then_some(length)
            }
        }
    }
}

impl TokenPattern {
    pub fn class(&self) -> Class {
        match self.label {
            "jwt" => Class::Jwt,
            "private-key" => Class::PrivateKey,
            _ => Class::Vendor,
        }
    }

    /// What to mask, if there is a token whose anchor is at `at`.
    pub fn match_at(&self, text: &[u8], at: usize) -> Option<Range<usize>> {
        let mut start = at;
        for piece in self.pieces[..self.anchor].iter().rev() {
            start -= piece.match_before(text, start)?;
        }
        // Telegram's URLs have `bot` right before the token.
        let follows_bot = self.anchor > 0 && text[..start].ends_with(b"/bot");
        if !starts_word(text, start) && !follows_bot {
            return None;
        }
        let mut end = at;
        for piece in &self.pieces[self.anchor..] {
            end += piece.match_after(text, end)?;
        }
        // A full stop ends the sentence, and is not part of the token.
        end -= suffix_len(&text[at..end], |byte| byte == b'.');

        let is_in_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
        if is_in_word(end)
            || ends_in_base64(&text[..start])
            || !self.is_plausible(&text[start..end])
        {
            return None;
        }
        let padding = prefix_len(after(text, end, 2), |byte| byte == b'=');
        if !is_in_word(end + padding) {
            end += padding;
        }
        Some(start + self.unmasked..end)
    }

    /// Whether more text after `start` could make a token, or a longer one.
    pub fn may_start_with(&self, start: &[u8]) -> bool {
        let mut at = 0;
        for piece in &self.pieces {
            let rest = &start[at..];
            let is_cut_here = match piece {
                Piece::Literal(literal) => {
                    rest.len() < literal.len() && literal.as_bytes().starts_with(rest)
                }
                Piece::Run { alphabet, max, .. } => {
                    rest.len() < *max && rest.iter().copied().all(alphabet)
                }
            };
            match piece.match_after(start, at) {
                _ if is_cut_here => return self.unmasked == 0,
                Some(length) => at += length,
                None => break,
            }
        }
        false
    }

    /// Whether such a `start` is worth a mask before the rest is known.
    pub fn has_secret_in(&self, start: &[u8]) -> bool {
        let (prefix, body) = start.split_at(self.pieces[0].literal_len().min(start.len()));
        let is_telling = if self.class() == Class::Jwt {
            // Any JSON in base64 starts as a JSON web token does.
            body.contains(&b'.')
        } else {
            is_distinctive(prefix) || body.len() >= 12 && has_digit(body)
        };
        is_telling && is_random(body) && looks_generated(body)
    }

    /// Rules out `ghp_xxxx…`, and long names such as `sk-proj-notes-for-the-new-planning-page`.
    fn is_plausible(&self, token: &[u8]) -> bool {
        let (prefix, body) = token.split_at(self.pieces[0].literal_len().min(token.len()));
        let is_blanked_out = body.iter().all(|byte| b"xX0_-.".contains(byte));
        let separators = body.iter().filter(|byte| b"_-./".contains(byte)).count();
        let is_name = separators >= 2 && !has_digit(body) && !is_random(body);
        if is_blanked_out || is_name {
            return false;
        }
        self.class() != Class::Vendor || is_distinctive(prefix) || looks_generated(body)
    }
}

/// Whether a word starts at `at`. One may start right after an escape, such as `\n` or `%20`, but
/// not with the letter of one.
pub fn starts_word(text: &[u8], at: usize) -> bool {
    match text[..at].last() {
        Some(b'\\') => !b"bfnrtu".contains(&text[at]),
        Some(byte) if byte.is_ascii_alphanumeric() => trailing_escape_len(&text[..at]).is_some(),
        _ => true,
    }
}

/// In a long run of base64, a `+` or `/` only seems to start a word.
fn ends_in_base64(text: &[u8]) -> bool {
    let end = before(text, text.len(), 24);
    matches!(end, [.., b'+' | b'/']) && suffix_len(end, is_base64) == 24 && is_random(end)
}

/// Whether a token's `prefix` is too unusual to begin an ordinary name.
fn is_distinctive(prefix: &[u8]) -> bool {
    match prefix {
        b"AKIA" => true,
        b"key-" | b"API-" | b"api-" | b"secret_" => false,
        _ => prefix.len() >= 4 && has_any(prefix, b"_-"),
    }
}

fn looks_generated(body: &[u8]) -> bool {
    let capitals_and_digits =
        body.iter().filter(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()).count();
    let is_constant = body.contains(&b'_') && !has_lowercase(body);
    let is_dense = capitals_and_digits * 4 >= body.len() && !is_constant;
    distinct_bytes(body) >= 8 && (is_dense || is_random(body))
}

/// For each pattern, its label and a token that `pick` fills in.
#[cfg(test)]
pub fn samples(mut pick: impl FnMut(&[u8]) -> u8) -> Vec<(&'static str, Vec<u8>)> {
    let mut fill = |piece: &Piece| match piece {
        Piece::Literal(literal) => literal.clone().into_bytes(),
        Piece::Run { alphabet, min, max } => {
            let bytes: Vec<u8> =
                (0..128).filter(|&byte| alphabet(byte) && byte.is_ascii_alphanumeric()).collect();
            (0..(min + 8).min(*max)).map(|_| pick(&bytes)).collect()
        }
    };
    let sample =
        |source: Source| (source.label, source.parse().pieces.iter().flat_map(&mut fill).collect());
    sources().map(sample).collect()
}
