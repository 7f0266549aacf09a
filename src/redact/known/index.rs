//! Finds needles in a text, by eight of their bytes: the key.
//!
//! An automaton would do more work for each further byte of a guess that was right, and so let a
//! value be guessed byte by byte with a stopwatch. Here all eight bytes are hashed at once.

use super::needle::{self, Forms, Needle, Pass};
use super::part::{MIN_BLOCK, Part};
use crate::redact::text::alphabet::Alphabet;
use crate::redact::text::bytes::{has_digit, has_uppercase};
use crate::redact::text::prefilter::Prefilter;

pub struct Index {
    prefilter: Prefilter<MIN_BLOCK>,
    /// In the order of their slots.
    entries: Vec<Entry>,
    labels: Vec<String>,
    pub characters: SpecialCharacters,
}

struct Entry {
    /// The prefilter's slot for the needle's key.
    slot: usize,
    /// Where in the needle its key starts.
    key_offset: usize,
    /// An index into `labels`.
    label: usize,
    needle: Needle,
}

/// One value to look for.
pub struct Indexed<'a> {
    pub label: &'a str,
    pub part: &'a Part,
    pub forms: Forms,
}

/// Which of the characters that get escaped the values have. Other escapes need not be undone.
#[derive(Clone, Copy, Default)]
pub struct SpecialCharacters {
    /// Any but letters, digits, `_` and `-`.
    pub has_symbol: bool,
    pub has_single_quote: bool,
    pub has_double_quote: bool,
    pub has_space: bool,
    pub has_control: bool,
}

/// A needle that was found in a text.
pub struct Match<'a> {
    pub label: &'a str,
    pub needle: &'a Needle,
    pub at: usize,
}

impl Index {
    pub fn new(values: &[Indexed]) -> Self {
        let mut prefilter = Prefilter::new();
        let mut entries = Vec::new();
        let mut characters = SpecialCharacters::default();
        for (label, value) in values.iter().enumerate() {
            for needle in needle::of_part(value.part, value.forms) {
                // Undoing escapes can leave a needle so short that it would turn up by chance.
                let keys = needle.bytes.array_windows().enumerate();
                let Some((key_offset, key)) = keys.min_by_key(|(_, key)| commonness(key)) else {
                    continue;
                };
                entries.push(Entry { slot: prefilter.insert(key), key_offset, label, needle });
            }
            if !value.part.is_whole_line() {
                characters.note(value.part.value());
            }
        }
        entries.sort_by_key(|entry| entry.slot);
        let labels = values.iter().map(|value| value.label.to_owned()).collect();
        Self { prefilter, entries, labels, characters }
    }

    /// Calls `visit` for each needle in `text`, in the order of their keys.
    pub fn for_each_match(&self, text: &[u8], pass: Pass, mut visit: impl FnMut(Match)) {
        self.prefilter.for_each_candidate(text, |key_start, slot| {
            let first = self.entries.partition_point(|entry| entry.slot < slot);
            for entry in self.entries[first..].iter().take_while(|entry| entry.slot == slot) {
                if let Some(at) = key_start.checked_sub(entry.key_offset)
                    && entry.needle.is_at(text, at, pass)
                {
                    visit(Match { label: &self.labels[entry.label], needle: &entry.needle, at });
                }
            }
        });
    }
}

/// Ranks a key by how much it is like ordinary text, which has few digits and capitals and much
/// punctuation. A needle is looked up by its least common key.
fn commonness(key: &[u8; MIN_BLOCK]) -> (bool, u8) {
    let punctuation = |byte: &u8| match byte {
        b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'+' | b'/' => 0,
        b'$' | b',' | b'-' | b'.' | b':' | b'_' | b'~' => 1,
        _ => 2,
    };
    (!has_digit(key) && !has_uppercase(key), key.iter().map(punctuation).fold(0, u8::max))
}

impl SpecialCharacters {
    fn note(&mut self, value: &[u8]) {
        self.has_symbol |= Alphabet::of(value) != Alphabet::Word;
        self.has_single_quote |= value.contains(&b'\'');
        self.has_double_quote |= value.contains(&b'"');
        self.has_space |= value.contains(&b' ');
        self.has_control |= value.iter().any(u8::is_ascii_control);
    }
}
