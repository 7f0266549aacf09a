//! Finds, in one pass, the places where a keyword or a vendor's token may start.

use std::sync::LazyLock;

use super::{keywords, tokens};
use crate::redact::text::prefilter::Prefilter;

/// Knows the first four bytes of each, whatever their case. Three are too common in ordinary text.
static PREFILTER: LazyLock<Prefilter<4>> = LazyLock::new(|| {
    let mut prefilter = Prefilter::new();
    for key in keywords::keys().chain(tokens::keys()) {
        prefilter.insert(&key.map(fold_case));
    }
    prefilter
});

/// This makes some punctuation alike too, which only adds a few candidates.
fn fold_case(byte: u8) -> u8 {
    byte | 0x20
}

/// The places, in order.
pub fn find(text: &[u8]) -> Vec<usize> {
    let folded: Vec<u8> = text.iter().copied().map(fold_case).collect();
    let mut candidates = Vec::new();
    PREFILTER.for_each_candidate(&folded, |at, _| candidates.push(at));
    candidates
}
