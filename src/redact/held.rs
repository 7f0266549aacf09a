//! Finds the values that wardsh knows, in the forms that programs print them in.
//!
//! One block is enough. The mask then covers the place that the whole value would take, whatever
//! stands there, so its extent says nothing about how good a guess at the rest was.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use memchr::{memchr, memrchr};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::gate::Gate;
use super::looks::{is_base64, is_word, run, run_back};
use super::parts::{self, Part, SHORTEST};
use super::sieve::Sieve;
use super::{Findings, Hint, Sequel, decode, dump, key_file, private_key, sensitive_file};
use crate::credential::{Value, fields};

/// Beyond this much of one origin's values together, only the raw form is looked for, to bound memory.
const MAX_ENCODED: usize = 128 << 10;

#[derive(Default)]
pub struct Held {
    parts: Vec<Entry>,
    /// A digest of each part that came from a file, since many files may have the same.
    from_files: HashSet<[u8; 32]>,
    /// The lines of certificates. One in fifty happens to break them just where its private key does.
    public_lines: HashSet<Vec<u8>>,
    /// Built when the first output comes.
    table: OnceLock<Table>,
}

#[derive(Clone)]
struct Entry {
    name: String,
    part: Arc<Part>,
    origin: Origin,
    /// Whether its file is in UTF-16, and so prints with a NUL between its characters.
    is_wide: bool,
}

/// Each has its own share of `MAX_ENCODED`, so that no number of files weakens a credential's mask.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Credential,
    Dotenv,
    Sensitive,
}

impl Clone for Held {
    fn clone(&self) -> Self {
        Self {
            parts: self.parts.clone(),
            from_files: self.from_files.clone(),
            public_lines: self.public_lines.clone(),
            table: OnceLock::new(),
        }
    }
}

impl Held {
    /// Returns false if the value is too short or too common to be masked.
    #[must_use]
    pub fn add(&mut self, name: &str, value: &Value) -> bool {
        let parts = parts::of(value.expose());
        let is_masked = !parts.is_empty();
        self.add_parts(name, parts, Origin::Credential, false);
        is_masked
    }

    /// Adds those values of a dotenv file that look secret. `is_wide` is whether it was in UTF-16.
    pub fn add_dotenv(&mut self, text: &Value, is_wide: bool) {
        for (name, value) in fields::parse(text.expose()) {
            let parts = parts::of_setting(name.as_bytes(), value.expose());
            self.add_parts(&name, parts, Origin::Dotenv, is_wide);
        }
    }

    /// The same for a file that the agent can read, whose name is `file`.
    pub fn add_sensitive(&mut self, file: &str, text: &Value, hint: Hint, is_wide: bool) {
        let blocks = key_file::split(text.expose());
        self.public_lines.extend(blocks.public.iter().map(|line| line.to_vec()));
        self.add_parts(private_key::LABEL, blocks.private, Origin::Sensitive, is_wide);
        // Named after the file, since what looks like a setting's name may be part of a password.
        let parts = sensitive_file::secrets(file, text.expose(), &blocks.other, hint);
        self.add_parts(file, parts, Origin::Sensitive, is_wide);
    }

    fn add_parts(&mut self, name: &str, parts: Vec<Part>, origin: Origin, is_wide: bool) {
        // The name goes into placeholders, which must keep JSON valid.
        let name: String =
            name.chars().filter(|c| c.is_alphanumeric() || "_-.".contains(*c)).take(64).collect();
        for part in parts {
            let digest =
                || Sha256::new_with_prefix([u8::from(is_wide)]).chain_update(part.value.expose());
            if origin == Origin::Credential || self.from_files.insert(digest().finalize().into()) {
                self.parts.push(Entry { name: name.clone(), part: part.into(), origin, is_wide });
            }
        }
        self.table = OnceLock::new();
    }

    fn table(&self) -> &Table {
        self.table.get_or_init(|| Table::new(self))
    }

    pub(super) fn find(&self, text: &[u8], sieve: &Sieve, found: &mut Findings) {
        if self.parts.is_empty() {
            return;
        }
        let table = self.table();
        let eights = sieve.places(table.gate.eights(sieve), |at| table.may_start(text, at));
        table.scan(
            text,
            eights.into_iter().map(|at| at as usize),
            Pass::AsPrinted,
            |needle, at| {
                let (range, missing) = needle.extent(text, at);
                let name = &self.parts[needle.part].name;
                if missing > 0 {
                    found.expect(
                        text,
                        range.end,
                        Sequel::Held(Rest {
                            name: name.clone(),
                            missing,
                            alphabet: needle.alphabet,
                        }),
                    );
                }
                found.add(range, name.clone());
            },
        );
        dump::find(text, sieve, self, found);
        let mut done = 0;
        for at in table.escapes(text, sieve) {
            if at < done {
                continue;
            }
            let start = memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
            done = memchr(b'\n', &text[at..]).map_or(text.len(), |length| at + length);
            let (line, plain) = (&text[start..done], decode::unescaped(&text[start..done]));
            table.scan(&plain.text, table.eights(&plain.text), Pass::Unescaped, |needle, at| {
                // What was not escaped has been found already, with its extent in the real text.
                if line[plain.original(at..at + needle.bytes.len())]
                    != table.bytes[needle.bytes.clone()]
                {
                    let range = plain.original(needle.extent(&plain.text, at).0);
                    found.add(
                        start + range.start..start + range.end,
                        self.parts[needle.part].name.clone(),
                    );
                }
            });
        }
    }

    /// For each block in `bytes` that ends after `seen`, gives the value's name and place. That
    /// reaches past the end if the value is cut off there.
    pub(super) fn find_in(
        &self,
        bytes: &[u8],
        seen: usize,
        mut each: impl FnMut(&str, Range<usize>),
    ) {
        let table = self.table();
        table.scan(bytes, table.eights(bytes), Pass::AsPrinted, |needle, at| {
            if at + needle.bytes.len() > seen {
                let (range, missing) = needle.extent(bytes, at);
                let end = range.end + if range.end == bytes.len() { missing } else { 0 };
                each(&self.parts[needle.part].name, range.start..end);
            }
        });
    }
}

/// The characters that a form of a value can have. A mask stops at any other.
#[derive(Clone, Copy, PartialEq)]
enum Alphabet {
    Word,
    Visible,
    /// Those and the space.
    Spaced,
    Line,
    /// base64 and hex, where the value is often the middle of a longer run.
    Encoded,
}

impl Alphabet {
    fn of(value: &[u8]) -> Self {
        [Self::Word, Self::Visible, Self::Spaced]
            .into_iter()
            .find(|alphabet| value.iter().all(|&byte| alphabet.has(byte)))
            .unwrap_or(Self::Line)
    }

    fn has(self, byte: u8) -> bool {
        match self {
            Self::Word => is_word(byte),
            Self::Encoded => is_word(byte) || is_base64(byte),
            Self::Visible => byte > b' ' && !matches!(byte, b'"' | b'\\'),
            Self::Spaced => byte == b' ' || Self::Visible.has(byte),
            Self::Line => !matches!(byte, b'\n' | b'\r'),
        }
    }
}

/// One block of one part, in one form.
struct Needle {
    bytes: Range<usize>,
    /// Where in them the eight bytes that are looked up start.
    key: usize,
    /// How much of the form comes before and after it.
    before: usize,
    after: usize,
    alphabet: Alphabet,
    part: usize,
    /// The one pass that it is for, if undoing escapes changes the form.
    only: Option<Pass>,
    /// Whether it counts only with no other base64 around it, and so not inside a public key.
    is_line: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    AsPrinted,
    Unescaped,
}

impl Needle {
    /// What to mask for a match at `at`, and how much of the value is missing after that.
    fn extent(&self, text: &[u8], at: usize) -> (Range<usize>, usize) {
        let (has, end) = (|byte| self.alphabet.has(byte), at + self.bytes.len());
        let mut start = at - run_back(&text[at.saturating_sub(self.before)..at], has);
        // Not into the `\n` before a value that has lost its start.
        if start < at && run_back(&text[..start], |byte| byte == b'\\') % 2 == 1 {
            start -= 1;
        }
        let after = run(&text[end..text.len().min(end + self.after)], has);
        let mut stop = end + after;
        stop += run(&text[stop..text.len().min(stop + 3)], |byte| {
            byte & 0xc0 == 0x80 || byte == b'=' && self.alphabet == Alphabet::Encoded
        });
        while start > 0
            && at - start < self.before + 3
            && text[start] & 0xc0 == 0x80
            && text[start - 1] >= 0x80
        {
            start -= 1;
        }
        (start..stop, self.after - after)
    }
}

/// Whether no base64 runs into `found`. A diff's sign and an escaped line break are none.
fn stands_alone(text: &[u8], found: Range<usize>) -> bool {
    let starts = match text[..found.start] {
        [] | [b'+'] | [.., b'\n', b'+'] | [.., b'\\', b'n'] => true,
        [.., before] => !is_base64(before),
    };
    starts && text.get(found.end).is_none_or(|&after| !is_base64(after))
}

/// A value that a line break has cut.
#[derive(Clone, PartialEq)]
pub struct Rest {
    name: String,
    missing: usize,
    alphabet: Alphabet,
}

/// Masks the start of `line` if it has the length, though not necessarily the text, of the rest.
pub(super) fn follow(text: &[u8], line: Range<usize>, rest: Rest, found: &mut Findings) {
    let start = line.start + run(&text[line.clone()], |byte| byte == b' ' || byte == b'\t');
    let length = run(&text[start..line.end], |byte| rest.alphabet.has(byte));
    let fills_line = start + length == line.end;
    let goes_on = match rest.alphabet {
        Alphabet::Word => false,
        Alphabet::Visible => {
            text.get(start + rest.missing).is_some_and(|byte| !byte.is_ascii_alphanumeric())
        }
        Alphabet::Encoded => fills_line || length <= rest.missing + 4,
        Alphabet::Spaced | Alphabet::Line => false,
    };
    if length == rest.missing || length > rest.missing && goes_on {
        found.add(start..start + rest.missing, rest.name);
    } else if length < rest.missing
        && length >= SHORTEST
        && fills_line
        && !matches!(rest.alphabet, Alphabet::Spaced | Alphabet::Line)
    {
        found.add(start..line.end, rest.name.clone());
        found.expect(text, line.end, Sequel::Held(Rest { missing: rest.missing - length, ..rest }));
    }
}

struct Table {
    bytes: Zeroizing<Vec<u8>>,
    /// In the order of the slot that each one's key hashes to.
    needles: Vec<(usize, Needle)>,
    /// For each slot, whether any needle has it.
    used: Box<[u8; SLOTS]>,
    /// The bytes beside `%`, `&` and `\` that may be how a value's character was written.
    stand_ins: Vec<u8>,
    /// Whether a value has a character that a plain backslash escapes.
    has_symbols: bool,
    gate: Gate,
}

const SLOT_BITS: u32 = 17;
const SLOTS: usize = 1 << SLOT_BITS;

/// All eight bytes count at once, so the time taken does not tell how many of them were right.
fn hash(start: [u8; SHORTEST]) -> u64 {
    u64::from_le_bytes(start).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn slot(hash: u64) -> usize {
    (hash >> (64 - SLOT_BITS)) as usize
}

/// Eight more bits of the hash pick one bit of the slot.
fn tag(hash: u64) -> u8 {
    1 << (hash >> (61 - SLOT_BITS) & 7)
}

impl Table {
    fn new(held: &Held) -> Self {
        let size: usize = held.parts.iter().map(|entry| entry.part.value.expose().len()).sum();
        let capacity = size * 4 + size.min(3 * MAX_ENCODED) * 28;
        let bytes = Zeroizing::new(Vec::with_capacity(capacity));
        let used = vec![0; SLOTS].into_boxed_slice().try_into().expect("it has that length");
        let mut table = Self {
            bytes,
            needles: Vec::new(),
            used,
            stand_ins: Vec::new(),
            has_symbols: false,
            gate: Gate::default(),
        };
        let mut encoded = [0; 3];
        for (index, Entry { part, origin, is_wide, .. }) in held.parts.iter().enumerate() {
            let value = part.value.expose();
            if part.is_line() {
                if !held.public_lines.contains(value) {
                    table.add_line(index, value);
                }
                continue;
            }
            let blocks = part.blocks();
            table.add_form(index, value, blocks.iter().cloned(), Alphabet::of(value));
            table.has_symbols |= Alphabet::of(value) != Alphabet::Word;
            encoded[*origin as usize] += value.len();
            if encoded[*origin as usize] <= MAX_ENCODED {
                table.add_encodings(index, value, &blocks);
            }
            if *is_wide {
                table.add_wide(index, value, &blocks);
            }
            for (character, stand_in) in [(b'\'', b'\''), (b'"', b'"'), (b' ', b'+')] {
                if value.contains(&character) && !table.stand_ins.contains(&stand_in) {
                    table.stand_ins.push(stand_in);
                }
            }
        }
        table.needles.sort_by_key(|(slot, _)| *slot);
        table
    }

    fn add_line(&mut self, part: usize, line: &[u8]) {
        let needle = Needle {
            bytes: 0..0,
            key: 0,
            before: 0,
            after: 0,
            alphabet: Alphabet::Visible,
            part,
            only: None,
            is_line: true,
        };
        self.add_needle(line, needle);
    }

    /// With no NUL at either end, one form serves for both byte orders.
    fn add_wide(&mut self, part: usize, value: &[u8], blocks: &[Range<usize>]) {
        let wide =
            Zeroizing::new(value.iter().flat_map(|&byte| [0, byte]).skip(1).collect::<Vec<_>>());
        let blocks = blocks.iter().map(|block| block.start * 2..block.end * 2 - 1);
        self.add_form(part, &wide, blocks, Alphabet::Line);
    }

    /// Every form has the same blocks, or one form's could be played against another's.
    fn add_encodings(&mut self, part: usize, value: &[u8], blocks: &[Range<usize>]) {
        for hex in [hex::encode(value), hex::encode_upper(value)].map(Zeroizing::new) {
            self.add_form(
                part,
                hex.as_bytes(),
                blocks.iter().map(|block| block.start * 2..block.end * 2),
                Alphabet::Encoded,
            );
        }
        for shift in 0..3 {
            let shifted = Zeroizing::new([&[0; 2][..shift], value].concat());
            // Only the characters whose six bits all come from the block.
            let inner = |block: &Range<usize>| {
                ((shift + block.start) * 8).div_ceil(6) - shift..(shift + block.end) * 8 / 6 - shift
            };
            let [standard, url] = [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
                .map(|engine| Zeroizing::new(engine.encode(&shifted)));
            let (standard, url) = (&standard.as_bytes()[shift..], &url.as_bytes()[shift..]);
            self.add_form(part, standard, blocks.iter().map(inner), Alphabet::Encoded);
            self.add_form(
                part,
                url,
                blocks
                    .iter()
                    .map(inner)
                    .filter(|block| url[block.clone()] != standard[block.clone()]),
                Alphabet::Encoded,
            );
        }
    }

    fn add_form(
        &mut self,
        part: usize,
        form: &[u8],
        blocks: impl Iterator<Item = Range<usize>>,
        alphabet: Alphabet,
    ) {
        let unescaped = |text: &[u8]| Zeroizing::new(decode::unescaped(text).text);
        // As an escape would leave it, where the value's own `%41` is no escape.
        let literal = |text: &[u8]| {
            let kept = text.iter().filter(|byte| !b"\\'\"".contains(byte));
            Zeroizing::new(
                kept.map(|&byte| if byte == b' ' { b'+' } else { byte }).collect::<Vec<_>>(),
            )
        };
        let is_plain = !form.iter().any(|byte| b"%&\\'\" ".contains(byte));
        let only = (!is_plain).then_some(Pass::AsPrinted);
        for block in blocks {
            let needle = Needle {
                bytes: 0..0,
                key: 0,
                before: block.start,
                after: form.len() - block.end,
                alphabet,
                part,
                only,
                is_line: false,
            };
            self.add_needle(&form[block.clone()], Needle { bytes: 0..0, ..needle });
            if !is_plain && form.len() <= 4096 {
                // The shorter lengths: the other blocks cover what these miss.
                let (before, after) =
                    (unescaped(&form[..block.start]).len(), unescaped(&form[block.end..]).len());
                for text in [literal(&form[block.clone()]), unescaped(&form[block])] {
                    self.add_needle(
                        &text,
                        Needle {
                            bytes: 0..0,
                            before,
                            after,
                            only: Some(Pass::Unescaped),
                            ..needle
                        },
                    );
                }
            }
        }
    }

    fn add_needle(&mut self, text: &[u8], needle: Needle) {
        let gates = text.array_windows().map(Gate::of).enumerate();
        let Some((key, gate)) = gates.min_by_key(|(_, gate)| *gate) else { return };
        let Some(hash) = text[key..].first_chunk().map(|key| hash(*key)) else { return };
        let bytes = self.bytes.len()..self.bytes.len() + text.len();
        if needle.only != Some(Pass::Unescaped) {
            self.gate.widen(gate);
        }
        self.bytes.extend(text);
        self.used[slot(hash)] |= tag(hash);
        self.needles.push((slot(hash), Needle { bytes, key, ..needle }));
    }

    /// Tries the eight places from each of `eights` on.
    fn scan(
        &self,
        text: &[u8],
        eights: impl Iterator<Item = usize>,
        pass: Pass,
        mut matched: impl FnMut(&Needle, usize),
    ) {
        let mut check = |at: usize| {
            let Some(hash) = text[at..]
                .first_chunk()
                .map(|key| hash(*key))
                .filter(|&hash| self.used[slot(hash)] & tag(hash) != 0)
            else {
                return;
            };
            let first = self.needles.partition_point(|(other, _)| *other < slot(hash));
            for (_, needle) in
                self.needles[first..].iter().take_while(|(other, _)| *other == slot(hash))
            {
                if let Some(at) = at.checked_sub(needle.key)
                    && needle.only.is_none_or(|only| only == pass)
                    && text[at..].starts_with(&self.bytes[needle.bytes.clone()])
                    && (!needle.is_line || stands_alone(text, at..at + needle.bytes.len()))
                {
                    matched(needle, at);
                }
            }
        };
        eights.for_each(|at| (at..text.len().min(at + 8)).for_each(&mut check));
    }

    /// The places to try in a text that has not been through the sieve.
    fn eights(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        (0..text.len()).step_by(8).filter(|&at| self.may_start(text, at))
    }

    /// Whether a key may start at one of the eight places from `at` on.
    #[inline(always)]
    fn may_start(&self, text: &[u8], at: usize) -> bool {
        text.get(at..).and_then(<[u8]>::first_chunk::<15>).is_none_or(|window| {
            window.array_windows().fold(0, |any, key| any | self.used[slot(hash(*key))]) != 0
        })
    }

    /// The places, in order, where a character of a value might be escaped.
    fn escapes(&self, text: &[u8], sieve: &Sieve) -> Vec<usize> {
        // `\n` and `\t` are everywhere in source code, and stand for nothing that a part can hold.
        let is_escape = |&at: &usize| match text[at..] {
            [b'\\', next, ..] if !next.is_ascii_alphanumeric() => {
                next == b'/' || self.has_symbols && next != b'\n'
            }
            _ => decode::escape(&text[at..]).is_some_and(|(_, unit)| {
                self.has_symbols
                    || matches!(unit, decode::Unit::Byte(byte) if Alphabet::Encoded.has(byte))
                    || matches!(unit, decode::Unit::Character('+'..='z'))
            }),
        };
        let may_escape = |at: usize| {
            let (first, next) = (text[at], text.get(at + 1).copied().unwrap_or_default());
            decode::may_escape(first, next) | (first == b'\\') & !next.is_ascii_alphanumeric()
        };
        let mut places: Vec<usize> = sieve
            .places(sieve.escape.iter().copied(), may_escape)
            .into_iter()
            .map(|at| at as usize)
            .filter(is_escape)
            .collect();
        for &stand_in in &self.stand_ins {
            let is_inside = |&at: &usize| {
                at > 0
                    && text[at - 1] != b' '
                    && text.get(at + 1).is_some_and(|&next| {
                        stand_in == b'+' && next != b' ' || b"'\"".contains(&next)
                    })
            };
            places.extend(memchr::memchr_iter(stand_in, text).filter(is_inside));
        }
        places.sort_unstable();
        places
    }
}
