//! Finds held values in hex dumps: bytes alone or in pairs, as xxd, od, curl and openssl print them.

use std::ops::Range;

use zeroize::Zeroizing;

use super::looks::{ByteSet, ahead, behind};
use super::parts::SHORTEST;
use super::sieve::Sieve;
use super::{Findings, Held, Sequel};

/// A dump that may go on at the same column of the next line.
#[derive(Clone, PartialEq)]
pub struct Next {
    column: usize,
    after: After,
}

#[derive(Clone, PartialEq)]
enum After {
    /// The last of the line before, where a block may have started.
    Bytes(Zeroizing<Vec<u8>>),
    Value {
        name: String,
        missing: usize,
    },
}

pub fn find(text: &[u8], sieve: &Sieve, held: &Held, found: &mut Findings) {
    let mut done = 0;
    for at in starts(text, sieve).into_iter().map(|at| at as usize) {
        // A shorter one may owe its mark to the next line, which another read would not have.
        if at >= done
            && let Some(dump) = Dump::read(text, at).filter(|dump| dump.bytes.len() >= SHORTEST)
        {
            held.find_in(&dump.bytes, 0, |name, bytes| dump.mask(text, bytes, name, found));
            let last = &dump.bytes[dump.bytes.len().saturating_sub(64)..];
            dump.expect(text, After::Bytes(last.to_vec().into()), found);
            done = dump.end;
        }
    }
}

pub fn follow(text: &[u8], line: Range<usize>, next: Next, held: &Held, found: &mut Findings) {
    let Some(dump) = Dump::read(&text[..line.end], line.start + next.column) else { return };
    match next.after {
        After::Value { name, missing } => dump.mask(text, 0..missing, &name, found),
        After::Bytes(earlier) => {
            let (both, seen) =
                (Zeroizing::new([&earlier[..], &dump.bytes].concat()), earlier.len());
            held.find_in(&both, seen, |name, bytes| {
                dump.mask(text, bytes.start.saturating_sub(seen)..bytes.end - seen, name, found);
            });
        }
    }
}

/// The groups that follow each other in a line.
struct Dump {
    bytes: Zeroizing<Vec<u8>>,
    /// Where the two digits of each byte start.
    places: Vec<usize>,
    end: usize,
}

/// Where a dump may start that is long enough to hold a block: at a word with gaps after it
/// as groups of one width or the other have them, and with digits where both have.
fn starts(text: &[u8], sieve: &Sieve) -> Vec<u32> {
    let words = sieve.alphanumeric.array_windows().map(|&[here, next]| {
        let at = |offset: u32| here >> offset | next << (64 - offset);
        let gaps = !(at(2) | at(5) | at(8) | at(11)) | !(at(4) | at(9) | at(14));
        // Every 64th byte counts as a word's start, which saves a carry.
        here & !(here << 1) & gaps & at(1) & at(3) & at(6) & at(7) & at(10) & at(15)
    });
    static DIGITS: ByteSet = ByteSet::of(b"0123456789abcdefABCDEF");
    sieve.places(words, |at| {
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
    /// `None` unless a group starts at `start`.
    fn read(text: &[u8], start: usize) -> Option<Self> {
        let mut dump = Self { bytes: Zeroizing::default(), places: Vec::new(), end: start };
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
        (!dump.bytes.is_empty()).then_some(dump)
    }

    /// Masks these of its `bytes`, which may go on in later lines, and the column of text beside them.
    fn mask(&self, text: &[u8], bytes: Range<usize>, name: &str, found: &mut Findings) {
        let here = bytes.end.min(self.bytes.len());
        found.add(self.places[bytes.start]..self.places[here - 1] + 2, name.to_owned());
        let rest = ahead(text, self.end, 256).trim_ascii_end();
        let (column, end) = (rest.trim_ascii_start(), self.end + rest.len());
        if rest.starts_with(b" ") && column.len() <= self.bytes.len() + 2 {
            found.add(end - column.len()..end, name.to_owned());
        }
        if here < bytes.end {
            self.expect(
                text,
                After::Value { name: name.to_owned(), missing: bytes.end - here },
                found,
            );
        }
    }

    fn expect(&self, text: &[u8], after: After, found: &mut Findings) {
        let column = behind(text, self.places[0], 256).len();
        let end = self.end + ahead(text, self.end, 256).len();
        found.expect(text, end, Sequel::Dump(Next { column, after }));
    }
}
