//! What all the keys of the held values have in common, so that other text need not be looked up.
//!
//! One gate serves all values, so the time that a text takes tells next to nothing of any one.

use super::parts::SHORTEST;
use super::sieve::{self, Sieve};

/// The less it is, the less ordinary text passes.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gate {
    /// Whether a key has neither digit nor capital, which is rare in random text.
    is_calm: bool,
    characters: Characters,
}

/// As the sieve's fields of these names have them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Characters {
    #[default]
    Base64,
    Token,
    Any,
}

impl Gate {
    pub fn of(key: &[u8; SHORTEST]) -> Self {
        let characters = |byte: &u8| match byte {
            b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'+' | b'/' => Characters::Base64,
            b'$' | b',' | b'-' | b'.' | b':' | b'_' | b'~' => Characters::Token,
            _ => Characters::Any,
        };
        Self {
            is_calm: !key.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()),
            characters: key.iter().map(characters).max().unwrap_or_default(),
        }
    }

    pub fn widen(&mut self, other: Self) {
        self.is_calm |= other.is_calm;
        self.characters = self.characters.max(other.characters);
    }

    /// Marks the multiples of eight from which one of the next eight places passes.
    #[inline(always)]
    pub fn eights(self, sieve: &Sieve) -> impl Iterator<Item = u64> {
        let all_if = |condition: bool| if condition { !0 } else { 0 };
        let (any, calm) = (all_if(self.characters == Characters::Any), all_if(self.is_calm));
        let characters =
            if self.characters == Characters::Base64 { &sieve.base64 } else { &sieve.token };
        let words = characters.array_windows().zip(sieve.calm.array_windows());
        words.map(move |(characters, calms)| {
            let mut passing = (any | sieve::starts_run(characters, SHORTEST as u32))
                & (calm | !sieve::starts_run(calms, SHORTEST as u32));
            for step in [1, 2, 4] {
                passing |= passing >> step;
            }
            passing & 0x0101_0101_0101_0101
        })
    }
}
