//! Numbers the masks, so that a reader can tell equal values from different ones.
//!
//! A number only counts: the second distinct address is `email#2`, whatever it is. Known values
//! get none, so no number depends on how close a guess at one came.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::findings::Label;

/// So many addresses are remembered, and as many other values. A later value gets a new number
/// each time that it appears.
pub(super) const MAX_VALUES: usize = 50_000;

#[derive(Default)]
pub struct Numbers {
    hasher: RandomState,
    /// The label and the number for each value's hash. A list of addresses cannot crowd out the
    /// secrets, since those have a table of their own.
    addresses: HashMap<u64, (Label, u64)>,
    secrets: HashMap<u64, (Label, u64)>,
    /// The last number that each label was given.
    last: HashMap<Label, u64>,
}

impl Numbers {
    /// A value keeps the label under which it was first found.
    pub fn label_and_number(&mut self, value: &[u8], label: Label) -> (Label, u64) {
        let hash = self.hasher.hash_one(value);
        let remembered = if label == "email" { &mut self.addresses } else { &mut self.secrets };
        if let Some(mask) = remembered.get(&hash) {
            return mask.clone();
        }
        let number = self.last.entry(label.clone()).or_default();
        *number += 1;
        if remembered.len() < MAX_VALUES {
            remembered.insert(hash, (label.clone(), *number));
        }
        (label, *number)
    }
}
