//! Finds the long runs of base64's characters, in either of its alphabets.

use std::ops::Range;

use memchr::{memchr, memrchr};

/// The base64 of a 128-bit key is this long.
const MIN_LEN: usize = 22;
/// Only so many bytes are tested at each step, all at once. Any long run takes in one such sample.
const SAMPLE_LEN: usize = 16;
const STRIDE: usize = MIN_LEN - SAMPLE_LEN + 1;

/// It has no branch, so that a text is classified with vector instructions.
pub fn is_in_either_alphabet(byte: u8) -> bool {
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit_or_slash = byte.wrapping_sub(b'/') <= 10;
    is_letter | is_digit_or_slash | (byte == b'+') | (byte == b'-') | (byte == b'_')
}

/// Each run, without its padding.
pub fn find(text: &[u8]) -> Vec<Range<usize>> {
    let is_in: Vec<u8> = text.iter().map(|&byte| u8::from(is_in_either_alphabet(byte))).collect();
    let mut words = Vec::new();
    let mut at = 0;
    while let Some(sample) = is_in.get(at..at + SAMPLE_LEN) {
        if sample == [1; SAMPLE_LEN] {
            let start = memrchr(0, &is_in[..at]).map_or(0, |outside| outside + 1);
            at = memchr(0, &is_in[at..]).map_or(text.len(), |outside| at + outside);
            if at - start >= MIN_LEN {
                words.push(start..at);
            }
        }
        at += STRIDE;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_found_at_any_offset_if_it_is_long_enough() {
        for gap in 1..2 * STRIDE {
            for length in [MIN_LEN - 1, MIN_LEN] {
                let text = format!("{}{}", " ".repeat(gap), "a".repeat(length)).repeat(2);
                let both = [gap..gap + length, 2 * gap + length..text.len()];
                assert_eq!(find(text.as_bytes()), both[..if length == MIN_LEN { 2 } else { 0 }]);
            }
        }
    }
}
