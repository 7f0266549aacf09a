//! Sorts a text's bytes into classes with vector instructions, 64 at a time, so that the finders
//! can pass over most of it.

use wide::u8x16;

/// A bit for each of 64 bytes, the first lowest.
#[derive(Clone, Copy, Default)]
pub struct Bits {
    /// Letters, digits and `$ + , - . / : _ ~`.
    pub token: u64,
    pub alphanumeric: u64,
    pub digit: u64,
    pub capital: u64,
}

/// Ends with a block that has no bit set, so that every block of the text has a next one.
pub fn sieve(text: &[u8]) -> Vec<Bits> {
    let (blocks, tail) = text.as_chunks::<64>();
    let mut last = [0; 64];
    last[..tail.len()].copy_from_slice(tail);
    let mut all = Vec::with_capacity(blocks.len() + 2);
    all.extend(blocks.iter().map(classes));
    all.extend([classes(&last), Bits::default()]);
    all
}

#[inline(always)]
fn classes(block: &[u8; 64]) -> Bits {
    let mut bits = Bits::default();
    for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
        let bytes = u8x16::new(*lane);
        let within = |first: u8, last: u8| {
            let offset = bytes - u8x16::splat(first);
            offset.min(u8x16::splat(last - first)).simd_eq(offset)
        };
        let is = |byte: u8| bytes.simd_eq(u8x16::splat(byte));
        let place = |lanes: u8x16| u64::from(lanes.to_bitmask()) << (16 * index);
        let (digit, capital) = (within(b'0', b'9'), within(b'A', b'Z'));
        let alphanumeric = digit | capital | within(b'a', b'z');
        bits.token |= place(alphanumeric | within(b'+', b':') | is(b'_') | is(b'~') | is(b'$'));
        bits.alphanumeric |= place(alphanumeric);
        bits.digit |= place(digit);
        bits.capital |= place(capital);
    }
    bits
}

/// Keeps the bits of `here` at which `length` set bits start. `length` is a power of two.
#[inline(always)]
pub fn starts_run(here: u64, next: u64, length: u32) -> u64 {
    (0..length.ilog2())
        .fold(u128::from(next) << 64 | u128::from(here), |bits, step| bits & bits >> (1 << step))
        as u64
}

/// The places of the set bits.
#[inline(always)]
pub fn each(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}
