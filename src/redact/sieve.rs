//! Reads a text once with vector instructions, and marks the few places that the finders must see.
//!
//! Marks are bits, 64 to a word and the first byte lowest. They depend on the text alone, never on
//! a held value. The widest instructions that the processor has are chosen at run time.

use std::cell::RefCell;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};

/// How many bytes at the start of a keyword are compared.
pub const FINGERPRINT: usize = 4;

/// For each byte of a fingerprint, by its low and by its high four bits, the groups of keywords
/// that allow it there.
pub type Fingerprints = [[[u8; 16]; 2]; FINGERPRINT];

/// Each list ends with a word that has no bit set, so that every word of the text has a next one.
pub struct Sieve<'a> {
    pub alphanumeric: &'a [u64],
    /// Those and `+ /`.
    pub base64: &'a [u64],
    /// Those and `$ , - . : _ ~`.
    pub token: &'a [u64],
    /// All but digits and capitals.
    pub calm: &'a [u64],
    /// `%`, `&` and `\`.
    pub escape: &'a [u64],
    /// Where a keyword may start.
    pub keyword: &'a [u64],
    lists: RefCell<&'a mut Lists>,
}

/// A sieve's memory, kept from text to text: to get it and zero it anew would cost much.
#[derive(Default)]
pub struct Room {
    marks: Vec<u64>,
    lists: Lists,
}

#[derive(Default)]
struct Lists {
    words: Vec<u64>,
    places: Vec<u32>,
}

/// The first `length` of `room`, with whatever was left there.
fn take<T: Clone + Default>(room: &mut Vec<T>, length: usize) -> &mut [T] {
    room.resize(length.max(room.len()), T::default());
    &mut room[..length]
}

/// A word's bytes, and those that a fingerprint at its end takes in.
type Block = [u8; 64 + FINGERPRINT - 1];

impl<'a> Sieve<'a> {
    pub fn new(text: &[u8], fingerprints: &Fingerprints, room: &'a mut Room) -> Self {
        dispatch!(Level::new(), simd => Self::fill(simd, text, fingerprints, room))
    }

    #[inline(always)]
    fn fill<S: Simd>(
        simd: S,
        text: &[u8],
        fingerprints: &Fingerprints,
        room: &'a mut Room,
    ) -> Self {
        let words = text.len().div_ceil(64);
        let mut rest = take(&mut room.marks, 6 * (words + 1));
        let mut lists = [(); 6].map(|()| {
            let list;
            (list, rest) = std::mem::take(&mut rest).split_at_mut(words + 1);
            list[words] = 0;
            list
        });
        let mut slices = lists.each_mut().map(|list| &mut list[..words]);
        let tables = Tables::new(simd, fingerprints);
        let mut padded: Block;
        for index in 0..words {
            let rest = &text[index * 64..];
            let block = match rest.first_chunk() {
                Some(block) => block,
                None => {
                    padded = [0; _];
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                }
            };
            let mut word = [0; 6];
            for at in (0..64).step_by(S::u8s::LEN) {
                for (all, part) in
                    word.iter_mut().zip(marks(simd, &block[at..], fingerprints, &tables))
                {
                    *all |= part << at;
                }
            }
            for (list, marks) in slices.iter_mut().zip(word) {
                list[index] = marks;
            }
        }
        let [alphanumeric, base64, token, calm, escape, keyword] = lists;
        Self {
            alphanumeric,
            base64,
            token,
            calm,
            escape,
            keyword,
            lists: RefCell::new(&mut room.lists),
        }
    }

    /// The places of the set bits that pass `test`, in order.
    ///
    /// A branch that the processor cannot predict costs more than sifting 64 bytes. So `test` should
    /// have none, and there is none here for a word or a place: four are written at once, set or not.
    #[inline(always)]
    pub fn places(
        &self,
        words: impl Iterator<Item = u64>,
        test: impl Fn(usize) -> bool,
    ) -> Vec<u32> {
        dispatch!(Level::new(), simd => list(simd, words, test, &mut self.lists.borrow_mut()))
    }
}

/// The marks of the first vector of bytes, in the order of the sieve's fields.
#[inline(always)]
fn marks<S: Simd>(
    simd: S,
    text: &[u8],
    fingerprints: &Fingerprints,
    tables: &Tables<S>,
) -> [u64; 6] {
    let bytes = |offset: usize| S::u8s::from_slice(simd, &text[offset..][..S::u8s::LEN]);
    let is_wide = S::u8s::LEN == 64;
    // 127 stands for all that is not ASCII.
    let look_up =
        |[low, high]: [S::u8s; 2], bytes: S::u8s| low.concat_swizzle_dyn(high, bytes.min(127));
    let [alphanumeric, base64, token, calm, escape] = match is_wide {
        true => {
            let kinds = look_up(tables.kinds, bytes(0));
            [1, 2, 4, 8, 16].map(
                #[inline(always)]
                |bit| (kinds & bit).simd_ne(0),
            )
        }
        false => kinds(simd, bytes(0)),
    };
    let mut all = S::u8s::splat(simd, !0);
    for (offset, fingerprint) in fingerprints.iter().enumerate() {
        all &= match is_wide {
            true => look_up(tables.groups[offset], bytes(offset)),
            false => groups(simd, bytes(offset), fingerprint),
        };
    }
    [
        alphanumeric.to_bitmask(),
        base64.to_bitmask(),
        token.to_bitmask(),
        calm.to_bitmask(),
        escape.to_bitmask(),
        all.simd_ne(0).to_bitmask(),
    ]
}

/// The characters of a token, in groups as `groups` takes them. A group must hold every mixture of
/// its characters' low and high four bits.
const CHARACTERS: [[u8; 16]; 2] = {
    let groups: [&[u8]; 8] = [
        b"0123456789",
        b"ABCDEFGHIJKLMNOabcdefghijklmno",
        b"PQRSTUVWXYZpqrstuvwxyz",
        b"+/",
        b"$,-.",
        b":",
        b"_",
        b"~",
    ];
    let (mut halves, mut group) = ([[0; 16]; 2], 0);
    while group < groups.len() {
        let mut bytes = groups[group];
        while let [byte, rest @ ..] = bytes {
            halves[0][*byte as usize & 15] |= 1 << group;
            halves[1][*byte as usize >> 4] |= 1 << group;
            bytes = rest;
        }
        group += 1;
    }
    halves
};

#[inline(always)]
fn kinds<S: Simd>(simd: S, bytes: S::u8s) -> [S::mask8s; 5] {
    let groups = groups(simd, bytes, &CHARACTERS);
    let (alphanumeric, base64) = ((groups & 0b111).simd_ne(0), (groups & 0b1111).simd_ne(0));
    let calm = !(alphanumeric & bytes.simd_le(b'Z'));
    let escape = bytes.simd_eq(b'%') | bytes.simd_eq(b'&') | bytes.simd_eq(b'\\');
    [alphanumeric, base64, groups.simd_ne(0), calm, escape]
}

/// For each byte, the groups that allow it.
#[inline(always)]
fn groups<S: Simd>(simd: S, bytes: S::u8s, [low, high]: &[[u8; 16]; 2]) -> S::u8s {
    let low = S::u8s::block_splat(u8x16::from_slice(simd, low));
    let high = S::u8s::block_splat(u8x16::from_slice(simd, high));
    low.swizzle_dyn_within_blocks(bytes & 15) & high.swizzle_dyn_within_blocks(bytes >> 4)
}

/// What `kinds` and `groups` give for each ASCII character. Where a vector has 64 bytes, one
/// instruction looks them up in two vectors, which is much quicker than working them out.
struct Tables<S: Simd> {
    kinds: [S::u8s; 2],
    groups: [[S::u8s; 2]; FINGERPRINT],
}

impl<S: Simd> Tables<S> {
    #[inline(always)]
    fn new(simd: S, fingerprints: &Fingerprints) -> Self {
        let none = S::u8s::splat(simd, 0);
        let mut tables = Self { kinds: [none; 2], groups: [[none; 2]; FINGERPRINT] };
        for half in 0..2 {
            let bytes = S::u8s::from_fn(simd, |at| (half * 64 + at) as u8);
            for (bit, kind) in kinds(simd, bytes).into_iter().enumerate() {
                tables.kinds[half] |= kind.select(S::u8s::splat(simd, 1 << bit), none);
            }
            for (table, fingerprint) in tables.groups.iter_mut().zip(fingerprints) {
                table[half] = groups(simd, bytes, fingerprint);
            }
        }
        tables
    }
}

/// Keeps the bits of `here` at which `length` set bits start. `length` is a power of two.
#[inline(always)]
pub fn starts_run(&[mut here, mut next]: &[u64; 2], length: u32) -> u64 {
    for step in 0..length.ilog2() {
        here &= here >> (1 << step) | next << (64 - (1 << step));
        next &= next >> (1 << step);
    }
    here
}

#[inline(always)]
fn list<S: Simd>(
    simd: S,
    words: impl Iterator<Item = u64>,
    test: impl Fn(usize) -> bool,
    lists: &mut Lists,
) -> Vec<u32> {
    let count = words.size_hint().0;
    let (all, mut total) = (take(&mut lists.words, count.next_multiple_of(64)), 0);
    all[count..].fill(0);
    for (slot, word) in all.iter_mut().zip(words) {
        *slot = word;
        total += word.count_ones() as usize;
    }
    let (places, mut length) = (take(&mut lists.places, total + 4), 0);
    for (first, words) in (0..).step_by(64).zip(all.as_chunks::<64>().0) {
        let mut filled = 0;
        for at in (0..64).step_by(S::u64s::LEN) {
            let some = S::u64s::from_slice(simd, &words[at..][..S::u64s::LEN]);
            filled |= some.simd_ne(0).to_bitmask() << at;
        }
        while filled != 0 {
            let index = filled.trailing_zeros();
            filled &= filled - 1;
            let (mut word, mut at) = (words[index as usize], length);
            length += word.count_ones() as usize;
            while word != 0 {
                for place in &mut places[at..at + 4] {
                    *place = (first + index) * 64 + word.trailing_zeros();
                    word &= word.wrapping_sub(1);
                }
                at += 4;
            }
        }
    }
    // Nothing is stored between the tests, or each would wait to learn where the last one wrote.
    let mut kept = Vec::new();
    for some in places[..total].chunks(64) {
        let mut passed =
            some.iter().rfold(0, |all, &place| all << 1 | u64::from(test(place as usize)));
        while passed != 0 {
            kept.push(some[passed.trailing_zeros() as usize]);
            passed &= passed - 1;
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redact::keywords::FINGERPRINTS;

    #[test]
    fn each_byte_is_marked_as_the_fields_say() {
        let (text, mut room): (Vec<u8>, _) = ((0..=255).collect(), Room::default());
        let sieve = Sieve::new(&text, &FINGERPRINTS, &mut room);
        for byte in text {
            let has = |marks: &[u64]| marks[byte as usize / 64] >> (byte % 64) & 1 == 1;
            let is_letter_or = |more: &[u8]| byte.is_ascii_alphanumeric() || more.contains(&byte);
            assert_eq!(has(sieve.alphanumeric), is_letter_or(b""), "{byte}");
            assert_eq!(has(sieve.base64), is_letter_or(b"+/"), "{byte}");
            assert_eq!(has(sieve.token), is_letter_or(b"+/$,-.:_~"), "{byte}");
            assert_eq!(has(sieve.calm), !is_letter_or(b"") || byte.is_ascii_lowercase(), "{byte}");
            assert_eq!(has(sieve.escape), b"%&\\".contains(&byte), "{byte}");
        }
    }

    #[test]
    fn the_widest_vectors_mark_what_the_narrowest_do() {
        let text: Vec<u8> = (0..=255).flat_map(|byte| [b'k', b'e', b'y', byte, b'.']).collect();
        let [widest, narrowest] = [Level::new(), Level::baseline()].map(|level| {
            let mut room = Room::default();
            dispatch!(level, simd => Sieve::fill(simd, &text, &FINGERPRINTS, &mut room));
            room.marks
        });
        assert_eq!(widest, narrowest);
    }
}
