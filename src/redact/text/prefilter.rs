//! Finds the few places in a text where one of many short keys may start.
//!
//! This is a Bloom filter with one hash function. Unlike an automaton, it keeps no copy of a key,
//! and it takes in all the bytes of a place at once. So the time that it takes does not tell how
//! many bytes of a guess at a secret were right.

const SLOT_BITS: u32 = 17;
/// So many places are tried together, with one branch for all of them.
const BATCH: usize = 8;

/// A set of keys of `N` bytes each. `N` is at most 8. Only every `STEP`th place of a text is tried.
pub struct Prefilter<const N: usize, const STEP: usize = 1> {
    /// Each slot has eight bits. A key sets one bit of one slot.
    slots: Box<[u8; 1 << SLOT_BITS]>,
}

impl<const N: usize, const STEP: usize> Prefilter<N, STEP> {
    pub fn new() -> Self {
        Self { slots: Box::new([0; 1 << SLOT_BITS]) }
    }

    /// Returns the key's slot.
    pub fn insert(&mut self, key: &[u8; N]) -> usize {
        let hash = hash(key);
        self.slots[slot(hash)] |= bit(hash);
        slot(hash)
    }

    /// Calls `visit`, in order, with each place where a key starts, and a few where none does.
    /// Its second argument is the slot that such a key would have.
    pub fn for_each_candidate(&self, text: &[u8], mut visit: impl FnMut(usize, usize)) {
        let mut start = 0;
        while start < text.len() {
            start += self.skippable_len(&text[start..]);
            for at in (start..start + BATCH * STEP).step_by(STEP) {
                if let Some(slot) = self.slot_at(text, at) {
                    visit(at, slot);
                }
            }
            start += BATCH * STEP;
        }
    }

    /// The slot of the key that may start at `at`.
    pub fn slot_at(&self, text: &[u8], at: usize) -> Option<usize> {
        let hash = hash::<N>(text.get(at..)?.first_chunk()?);
        (self.slots[slot(hash)] & bit(hash) != 0).then_some(slot(hash))
    }

    /// The length of the whole batches at the start of `text` whose places all have empty slots.
    /// Most of the redactor's time goes into this loop, which is quickest in a function of its own.
    #[inline(never)]
    fn skippable_len(&self, text: &[u8]) -> usize {
        let mut rest = text;
        while let Some(batch) = rest.get(..BATCH * STEP + N - 1) {
            let keys = batch.array_windows::<N>().step_by(STEP);
            let slots = keys.map(|key| self.slots[slot(hash(key))]);
            if slots.fold(0, |all, slot| all | slot) != 0 {
                break;
            }
            rest = &rest[BATCH * STEP..];
        }
        text.len() - rest.len()
    }
}

/// Fibonacci hashing. The high bits of the result depend on every byte.
fn hash<const N: usize>(key: &[u8; N]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..N].copy_from_slice(key);
    u64::from_le_bytes(bytes).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn slot(hash: u64) -> usize {
    (hash >> (64 - SLOT_BITS)) as usize
}

/// The next three bits of the hash choose the bit of the slot.
fn bit(hash: u64) -> u8 {
    1 << (hash >> (61 - SLOT_BITS) & 7)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_a_candidate_at_every_offset_up_to_the_end_of_the_text() {
        let mut prefilter = Prefilter::<4>::new();
        prefilter.insert(b"abcd");
        for before in 0..2 * BATCH {
            for after in 0..2 * BATCH {
                let text = format!("{}abcd{}", ".".repeat(before), ".".repeat(after));
                let mut places = Vec::new();
                prefilter.for_each_candidate(text.as_bytes(), |at, _| places.push(at));
                assert_eq!(places, [before], "{text}");
            }
        }
    }
}
