//! Masks known values in a text: as printed, in hex dumps, behind escapes and across line breaks.

use std::ops::Range;

use memchr::{memchr_iter, memchr3_iter};

use super::hex_dump;
use super::index::{Index, Match, SpecialCharacters};
use super::needle::{Extent, Pass};
use super::part::MIN_BLOCK;
use super::secrets::KnownSecrets;
use crate::redact::continuation::{Continuation, RestOfValue};
use crate::redact::findings::Findings;
use crate::redact::text::alphabet::Alphabet;
use crate::redact::text::bytes::{is_blank, line_around, prefix_len, shifted};
use crate::redact::text::decode::{self, Unit};

pub fn find(text: &[u8], secrets: &KnownSecrets, found: &mut Findings) {
    let Some(index) = secrets.index() else { return };
    find_as_printed(text, index, found);
    hex_dump::find(text, index, found);
    let mut done = 0;
    for at in possible_escapes(text, index.characters) {
        if at >= done {
            let line = line_around(text, at);
            done = line.end;
            find_unescaped(text, line, index, found);
        }
    }
}

fn find_as_printed(text: &[u8], index: &Index, found: &mut Findings) {
    index.for_each_match(text, Pass::AsPrinted, |Match { label, needle, at }| {
        let Extent { range, missing } = needle.extent(text, at);
        if missing > 0 {
            let rest = RestOfValue { label: label.to_owned(), missing, alphabet: needle.alphabet };
            found.continue_after(text, range.end, Continuation::KnownValue(rest));
        }
        found.add_known(range, label.to_owned());
    });
}

fn find_unescaped(text: &[u8], line: Range<usize>, index: &Index, found: &mut Findings) {
    let printed = &text[line.clone()];
    let plain = decode::unescaped(printed);
    index.for_each_match(&plain.text, Pass::Unescaped, |Match { label, needle, at }| {
        // A block that had no escape in it has been found already, with a more exact extent.
        let was_escaped = printed[plain.original(at..at + needle.bytes.len())] != needle.bytes[..];
        if was_escaped {
            let range = plain.original(needle.extent(&plain.text, at).range);
            found.add_known(shifted(range, line.start), label.to_owned());
        }
    });
}

/// The places, in order, where a character of a known value may have been escaped.
fn possible_escapes(text: &[u8], values: SpecialCharacters) -> Vec<usize> {
    let mut places: Vec<usize> = memchr3_iter(b'%', b'&', b'\\', text)
        .filter(|&at| may_escape_a_value(&text[at..], values))
        .collect();

    // The byte after `at`, if the byte before it belongs to the same word.
    let next_in_word = |at: usize| match text.get(at.checked_sub(1)?..)? {
        [previous, _, next, ..] if *previous != b' ' => Some(*next),
        _ => None,
    };
    // A shell writes a quote inside quotes as `'"'"'`, and SQL writes it twice.
    let is_before_quote = |&at: &usize| matches!(next_in_word(at), Some(b'\'' | b'"'));
    if values.has_single_quote {
        places.extend(memchr_iter(b'\'', text).filter(is_before_quote));
    }
    if values.has_double_quote {
        places.extend(memchr_iter(b'"', text).filter(is_before_quote));
    }
    // An HTML form writes a space as `+`.
    if values.has_space {
        let is_inside_word = |&at: &usize| next_in_word(at).is_some_and(|next| next != b' ');
        places.extend(memchr_iter(b'+', text).filter(is_inside_word));
    }
    places.sort_unstable();
    places
}

/// Whether `text` starts with an escape for a character that some form of a known value has.
fn may_escape_a_value(text: &[u8], values: SpecialCharacters) -> bool {
    if let [b'\\', escaped, ..] = *text
        && !escaped.is_ascii_alphanumeric()
    {
        // The base64 of any value may have a slash.
        return escaped == b'/' || values.has_symbol && escaped != b'\n';
    }
    match decode::escape(text) {
        // `\t` is everywhere in source code, so it counts only if a value has such a character.
        None => values.has_control && matches!(text, [b'\\', b't' | b'r' | b'b' | b'f', ..]),
        Some(_) if values.has_symbol => true,
        Some((_, Unit::Byte(byte))) => Alphabet::Encoded.has(byte),
        Some((_, Unit::Character(character))) => ('+'..='z').contains(&character),
    }
}

/// Masks the start of `line` if it has the length of the value's rest. Its text is not compared,
/// since that would confirm a guess at less than a block.
pub fn follow(text: &[u8], line: Range<usize>, rest: RestOfValue, found: &mut Findings) {
    let RestOfValue { label, missing, alphabet } = rest;
    let start = line.start + prefix_len(&text[line.clone()], is_blank);
    let length = prefix_len(&text[start..line.end], |byte| alphabet.has(byte));
    let fills_line = start + length == line.end;

    if length >= missing {
        let may_end_inside_run = match alphabet {
            // Punctuation may follow the value.
            Alphabet::Visible => {
                text.get(start + missing).is_some_and(|byte| !byte.is_ascii_alphanumeric())
            }
            // So may more encoded text, or padding.
            Alphabet::Encoded => fills_line || length <= missing + 4,
            Alphabet::Word | Alphabet::Spaced | Alphabet::Line => false,
        };
        if length == missing || may_end_inside_run {
            found.add_known(start..start + missing, label);
        }
        return;
    }
    // The value goes on to yet another line. If it has spaces, any short line would pass for that.
    let has_spaces = matches!(alphabet, Alphabet::Spaced | Alphabet::Line);
    if fills_line && length >= MIN_BLOCK && !has_spaces {
        found.add_known(start..line.end, label.clone());
        let rest = RestOfValue { label, missing: missing - length, alphabet };
        found.continue_after(text, line.end, Continuation::KnownValue(rest));
    }
}
