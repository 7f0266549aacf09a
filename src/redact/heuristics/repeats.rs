//! Finds a value again, with nothing around it to give it away, once a heuristic has found it.
//!
//! Only a whole value is recognised, so a guess that is partly right shows nothing.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use memchr::memrchr;

use crate::redact::findings::{self, Label, Span};
use crate::redact::text::appearance::{is_ordinary_name, is_passphrase, is_random};
use crate::redact::text::bytes::{has_digit, has_letter};
use crate::redact::text::password_place::stands_as_password;
use crate::redact::text::prefilter::Prefilter;

/// A value is looked up by its last bytes, since many tokens have the same first ones. It has a key
/// at each of `STEP` places there, so that only one place of a text in so many has to be tried.
const KEY_LEN: usize = 4;
const STEP: usize = 3;
const MIN_VALUE_LEN: usize = KEY_LEN + STEP - 1;
/// A shorter value counts only as a whole word.
const MIN_INSIDE_WORD: usize = 8;
/// These three bound the memory, and the work at one place of a text.
const MAX_VALUES: usize = 10_000;
const MAX_VALUE_LEN: usize = 1024;
const MAX_WITH_ONE_KEY: usize = 12;

#[derive(Default)]
pub struct Repeats {
    hasher: RandomState,
    /// Made with the first value, so that most calls never pay for it.
    prefilter: Option<Prefilter<KEY_LEN, STEP>>,
    /// Each with an index into `values`, and how many bytes of that value come after the key.
    by_key: HashMap<[u8; KEY_LEN], Vec<(usize, usize)>>,
    values: Vec<Value>,
}

struct Value {
    hash: u64,
    length: usize,
    /// Comparing this spares most of the hashing.
    first_byte: u8,
    label: Label,
    /// Whether it counts only where it stands as a password.
    is_ordinary: bool,
}

impl Repeats {
    /// Takes the merged `spans` of `text`, and returns them with the repeats among them.
    pub fn add_to(&mut self, text: &[u8], mut spans: Vec<Span>) -> Vec<Span> {
        // A new value counts from its own line on, however many lines one read has brought.
        let mut first_lines: HashMap<u64, usize> = HashMap::new();
        let mut line = 0..0;
        for span in &spans {
            if let Some(hash) = self.remember(&text[span.range.clone()], span) {
                let newline = memrchr(b'\n', &text[line.end..span.range.start]);
                line = newline.map_or(line.start, |at| line.end + at + 1)..span.range.start;
                first_lines.insert(hash, line.start);
            }
        }
        let Some(prefilter) = &self.prefilter else { return spans };

        let mut repeats = Vec::new();
        prefilter.for_each_candidate(text, |at, _| {
            // What has its mask already needs no other.
            let around = spans.partition_point(|span| span.range.end < at + KEY_LEN);
            let masked = spans.get(around).map_or(0..0, |span| span.range.clone());
            for &(index, after_key) in
                self.by_key.get(&text[at..at + KEY_LEN]).into_iter().flatten()
            {
                let value = &self.values[index];
                let end = at + KEY_LEN + after_key;
                if let Some(start) = end.checked_sub(value.length)
                    && end <= text.len()
                    && text[start] == value.first_byte
                    && (start < masked.start || end > masked.end)
                    && self.hasher.hash_one(&text[start..end]) == value.hash
                    && first_lines.get(&value.hash).is_none_or(|&first| first <= start)
                    && value.may_stand_at(text, start..end)
                {
                    repeats.push(Span {
                        range: start..end,
                        label: value.label.clone(),
                        is_known: false,
                    });
                }
            }
        });
        if repeats.is_empty() {
            return spans;
        }
        repeats.sort_by_key(|span| (span.range.start, span.range.end));
        spans.extend(repeats);
        findings::merge(spans)
    }

    /// Returns the hash of `value` if it is new, and will be looked for.
    fn remember(&mut self, value: &[u8], span: &Span) -> Option<u64> {
        // A heuristic may take in only a short piece of a known value, which could then be guessed.
        // An address is found by its form anyway, and a key shares lines with its certificate.
        let is_wanted = !span.is_known && span.label != "email" && span.label != "private-key";
        if !is_wanted || value.len() > MAX_VALUE_LEN || self.values.len() == MAX_VALUES {
            return None;
        }
        let keys = value.last_chunk::<MIN_VALUE_LEN>()?.array_windows::<KEY_LEN>().rev();
        let hash = self.hasher.hash_one(value);
        for others in keys.clone().filter_map(|key| self.by_key.get(key)) {
            let is_remembered = others.iter().any(|&(index, _)| self.values[index].hash == hash);
            if is_remembered || others.len() >= MAX_WITH_ONE_KEY {
                return None;
            }
        }
        for (after_key, key) in keys.enumerate() {
            self.prefilter.get_or_insert_with(Prefilter::new).insert(key);
            self.by_key.entry(*key).or_default().push((self.values.len(), after_key));
        }
        self.values.push(Value {
            hash,
            length: value.len(),
            first_byte: value[0],
            label: span.label.clone(),
            is_ordinary: !is_distinctive(value),
        });
        Some(hash)
    }
}

/// Whether `value` looks like a secret even on its own. A mistake about any other text would
/// otherwise be repeated all through the output.
fn is_distinctive(value: &[u8]) -> bool {
    let is_like_a_secret = match (has_digit(value), has_letter(value)) {
        (true, true) => true,
        (true, false) => value.len() >= 12,
        (false, _) => is_random(value) || is_passphrase(value),
    };
    is_like_a_secret && !is_ordinary_name(value)
}

impl Value {
    fn may_stand_at(&self, text: &[u8], place: Range<usize>) -> bool {
        if self.is_ordinary {
            return stands_as_password(text, place);
        }
        let is_in_word = text[..place.start].last().is_some_and(u8::is_ascii_alphanumeric)
            || text.get(place.end).is_some_and(u8::is_ascii_alphanumeric);
        self.length >= MIN_INSIDE_WORD || !is_in_word
    }
}
