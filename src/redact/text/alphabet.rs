//! The characters that one form of a known value can have. Its mask stops at any other.

use super::bytes::{is_base64, is_visible_except, is_word};

#[derive(Clone, Copy, PartialEq)]
pub enum Alphabet {
    /// Letters, digits, `_` and `-`.
    Word,
    /// Whatever is visible, but for the `"` and `\` that have a meaning in JSON.
    Visible,
    /// Those and the space.
    Spaced,
    /// Anything up to the end of the line.
    Line,
    /// base64 and hex, where the value is often the middle of a longer run.
    Encoded,
}

impl Alphabet {
    /// The smallest alphabet that has every byte of `value`.
    pub fn of(value: &[u8]) -> Self {
        [Self::Word, Self::Visible, Self::Spaced]
            .into_iter()
            .find(|alphabet| value.iter().all(|&byte| alphabet.has(byte)))
            .unwrap_or(Self::Line)
    }

    pub fn has(self, byte: u8) -> bool {
        match self {
            Self::Word => is_word(byte),
            Self::Visible => is_visible_except(byte, b"\"\\"),
            Self::Spaced => byte == b' ' || Self::Visible.has(byte),
            Self::Line => !matches!(byte, b'\n' | b'\r'),
            Self::Encoded => is_word(byte) || is_base64(byte),
        }
    }
}
