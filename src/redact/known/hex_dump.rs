//! Finds known values in hex dumps, as xxd, od, curl and openssl print them: in groups of one
//! byte or of two, perhaps with a column of text beside them.

use std::ops::Range;

use zeroize::Zeroizing;

use super::index::{Index, Match};
use super::needle::{Extent, Pass};
use super::part::MIN_BLOCK;
use super::secrets::KnownSecrets;
use crate::redact::continuation::{Continuation, DumpEnding, NextDumpLine};
use crate::redact::findings::Findings;
use crate::redact::text::bytes::{before, line_after, line_before};

/// How a dump begins. `x` is a hex digit, and a space may also be a colon.
const LAYOUTS: [&[u8; LAYOUT_LEN]; 2] = [b"xx xx xx xx xx xx", b"xxxx xxxx xxxx xx"];
const LAYOUT_LEN: usize = 17;
/// The length of the shortest dump that can have a block in it.
const MIN_DUMP_LEN: usize = "xxxx xxxx xxxx xxxx".len();
/// Only this many bytes of each `STRIDE` are read at first. Any dump takes in one such sample.
const SAMPLE_LEN: usize = 6;
const STRIDE: usize = MIN_DUMP_LEN - SAMPLE_LEN + 1;
/// The most that a line has before its hex digits, and after them.
const MAX_MARGIN: usize = 256;
/// So many bytes of a line are searched again with the next line.
const CARRIED_BYTES: usize = 64;

pub fn find(text: &[u8], index: &Index, found: &mut Findings) {
    let mut done = 0;
    for start in layout_starts(text) {
        if start < done {
            continue;
        }
        let Some(dump) = DumpLine::read(text, start) else { continue };
        if dump.bytes.len() >= MIN_BLOCK {
            dump.mask_known_values(text, &[], index, found);
            let carried = before(&dump.bytes, dump.bytes.len(), CARRIED_BYTES);
            dump.continue_below(text, DumpEnding::Bytes(carried.to_vec().into()), found);
            done = dump.end;
        }
    }
}

/// Looks at the line below a line of a dump.
pub fn follow(
    text: &[u8],
    line: Range<usize>,
    next: NextDumpLine,
    secrets: &KnownSecrets,
    found: &mut Findings,
) {
    let Some(dump) = DumpLine::read(&text[..line.end], line.start + next.column) else { return };
    match next.follows {
        DumpEnding::Value { label, missing } => dump.mask(text, 0..missing, &label, found),
        DumpEnding::Bytes(carried) => {
            if let Some(index) = secrets.index() {
                dump.mask_known_values(text, &carried, index, found);
            }
        }
    }
}

/// The places, in order, where one of the `LAYOUTS` begins.
fn layout_starts(text: &[u8]) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut at = 0;
    while let Some(sample) = text.get(at..).and_then(<[u8]>::first_chunk) {
        if may_be_in_dump(sample) {
            let nearby = at.saturating_sub(STRIDE - 1)..=at;
            starts.extend(nearby.filter(|&start| starts_with_layout(&text[start..])));
        }
        at += STRIDE;
    }
    starts
}

/// Whether `sample` has one or two separators, and hex digits for the rest.
fn may_be_in_dump(sample: &[u8; SAMPLE_LEN]) -> bool {
    /// 0 for a hex digit, 1 for a separator, and 3 for any other byte.
    static WEIGHTS: [u8; 256] = {
        let mut weights = [3; 256];
        let mut byte = 0u8;
        while byte.is_ascii() {
            if byte.is_ascii_hexdigit() {
                weights[byte as usize] = 0;
            } else if is_separator(byte) {
                weights[byte as usize] = 1;
            }
            byte += 1;
        }
        weights
    };
    matches!(sample.iter().map(|&byte| WEIGHTS[usize::from(byte)]).sum::<u8>(), 1 | 2)
}

fn starts_with_layout(text: &[u8]) -> bool {
    let Some(start) = text.first_chunk::<LAYOUT_LEN>() else { return false };
    let fits = |(&byte, &wanted): (&u8, &u8)| match wanted {
        b'x' => byte.is_ascii_hexdigit(),
        _ => is_separator(byte),
    };
    LAYOUTS.iter().any(|layout| start.iter().zip(*layout).all(fits))
}

const fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b':')
}

fn hex_byte_at(text: &[u8], at: usize) -> Option<u8> {
    let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
    Some((digit(at)? << 4 | digit(at + 1)?) as u8)
}

/// The groups of hex digits that follow each other in one line. It has at least one byte.
struct DumpLine {
    bytes: Zeroizing<Vec<u8>>,
    /// For each byte, where its two digits start in the text.
    places: Vec<usize>,
    /// Where the last group ends.
    end: usize,
}

impl DumpLine {
    /// `None` unless a group begins at `start`.
    fn read(text: &[u8], start: usize) -> Option<Self> {
        let is_in_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
        if start > 0 && is_in_word(start - 1) {
            return None;
        }
        let bytes_per_group = if is_in_word(start + 2) { 2 } else { 1 };
        let mut dump = Self { bytes: Zeroizing::default(), places: Vec::new(), end: start };
        let mut at = start;
        loop {
            let places = (at..).step_by(2).take(bytes_per_group);
            let group = places.clone().map_while(|place| hex_byte_at(text, place));
            let length = group.clone().count();
            if length == 0 || is_in_word(at + 2 * length) {
                break;
            }
            dump.bytes.extend(group);
            dump.places.extend(places.take(length));
            dump.end = at + 2 * length;
            at = match text[dump.end..] {
                // hexdump and openssl each mark the middle of a line.
                [b' ', b' ', ..] if dump.bytes.len() == 8 => dump.end + 2,
                [b'-', ..] if dump.bytes.len() == 8 => dump.end + 1,
                [next, ..] if is_separator(next) => dump.end + 1,
                _ => break,
            };
        }
        (!dump.bytes.is_empty()).then_some(dump)
    }

    /// Masks each known value that has a block ending in this line. `carried` are the last bytes
    /// of the line above, where that block may have begun.
    fn mask_known_values(&self, text: &[u8], carried: &[u8], index: &Index, found: &mut Findings) {
        let bytes = Zeroizing::new([carried, &self.bytes].concat());
        index.for_each_match(&bytes, Pass::AsPrinted, |Match { label, needle, at }| {
            if at + needle.bytes.len() <= carried.len() {
                return;
            }
            let Extent { mut range, missing } = needle.extent(&bytes, at);
            if range.end == bytes.len() {
                range.end += missing;
            }
            let own = range.start.saturating_sub(carried.len())..range.end - carried.len();
            self.mask(text, own, label, found);
        });
    }

    /// Masks these of the line's `bytes`, which may go on in later lines, and the text beside them.
    fn mask(&self, text: &[u8], bytes: Range<usize>, label: &str, found: &mut Findings) {
        let end_in_line = bytes.end.min(self.bytes.len());
        found.add_known(
            self.places[bytes.start]..self.places[end_in_line - 1] + 2,
            label.to_owned(),
        );

        let margin = line_after(text, self.end, MAX_MARGIN).trim_ascii_end();
        let margin_end = self.end + margin.len();
        let column = margin.trim_ascii_start();
        // The column has a character for each byte, and perhaps a bar on each side.
        if margin.starts_with(b" ") && column.len() <= self.bytes.len() + 2 {
            found.add_known(margin_end - column.len()..margin_end, label.to_owned());
        }

        if end_in_line < bytes.end {
            let missing = bytes.end - end_in_line;
            self.continue_below(
                text,
                DumpEnding::Value { label: label.to_owned(), missing },
                found,
            );
        }
    }

    fn continue_below(&self, text: &[u8], follows: DumpEnding, found: &mut Findings) {
        let column = line_before(text, self.places[0], MAX_MARGIN).len();
        let line_end = self.end + line_after(text, self.end, MAX_MARGIN).len();
        found.continue_after(
            text,
            line_end,
            Continuation::HexDump(NextDumpLine { column, follows }),
        );
    }
}
