//! Reads hex dumps: bytes in groups of one or two, as xxd, od, curl and openssl print them.

use std::ops::Range;

use zeroize::Zeroizing;

use super::looks::{ByteSet, ahead};
use super::sieve::{self, Sieve};

/// The groups that follow each other in a line.
pub struct Dump {
    pub bytes: Zeroizing<Vec<u8>>,
    /// Where the two digits of each byte start.
    places: Vec<usize>,
    pub start: usize,
    pub end: usize,
}

/// Where a dump may start that is long enough to hold a block: at a word with gaps after it
/// as groups of one width or the other have them, and with digits where both have.
pub fn starts(text: &[u8], sieve: &Sieve) -> Vec<u32> {
    let words = sieve.alphanumeric.array_windows().map(|&[here, next]| {
        let at = |offset: u32| here >> offset | next << (64 - offset);
        let gaps = !(at(2) | at(5) | at(8) | at(11)) | !(at(4) | at(9) | at(14));
        // Every 64th byte counts as a word's start, which saves a carry.
        here & !(here << 1) & gaps & at(1) & at(3) & at(6) & at(7) & at(10) & at(15)
    });
    static DIGITS: ByteSet = ByteSet::of(b"0123456789abcdefABCDEF");
    sieve::places(words, |at| {
        text.get(at..).and_then(<[u8]>::first_chunk::<19>).is_some_and(|start| {
            [0, 1, 3, 6, 7, 10, 15, 18].iter().fold(true, |all, &at| all & DIGITS.has(start[at]))
        })
    })
}

fn byte_at(text: &[u8], at: usize) -> Option<u8> {
    let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
    Some((digit(at)? << 4 | digit(at + 1)?) as u8)
}

impl Dump {
    /// It has no bytes unless a group starts at `start`.
    pub fn read(text: &[u8], start: usize) -> Self {
        let mut dump = Self { bytes: Zeroizing::default(), places: Vec::new(), start, end: start };
        let is_in_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
        let width = if is_in_word(start + 2) { 2 } else { 1 };
        let mut at = start;
        while !is_in_word(at.wrapping_sub(1)) {
            let group = (at..).step_by(2).take(width).map_while(|at| byte_at(text, at));
            let length = group.clone().count();
            if length == 0 || is_in_word(at + 2 * length) {
                break;
            }
            dump.bytes.extend(group);
            dump.places.extend((at..).step_by(2).take(length));
            dump.end = at + 2 * length;
            at = match text[dump.end..] {
                // The middle of a line of hexdump's, or of openssl's.
                [b' ', b' ', ..] if dump.bytes.len() == 8 => dump.end + 2,
                [b'-', ..] if dump.bytes.len() == 8 => dump.end + 1,
                [b' ' | b':', ..] => dump.end + 1,
                _ => break,
            };
        }
        dump
    }

    /// Where these of its bytes are shown: in hex, and in the column of text if there is one.
    pub fn showing(&self, text: &[u8], bytes: Range<usize>) -> [Range<usize>; 2] {
        let rest = ahead(text, self.end, 256).trim_ascii_end();
        let (column, end) = (rest.trim_ascii_start(), self.end + rest.len());
        let is_column = rest.starts_with(b" ") && column.len() <= self.bytes.len() + 2;
        [
            self.places[bytes.start]..self.places[bytes.end - 1] + 2,
            if is_column { end - column.len()..end } else { end..end },
        ]
    }
}
