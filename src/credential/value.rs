//! The type of every secret in memory.

use zeroize::Zeroizing;

/// The most that a credential's source may have.
pub const MAX_BYTES: usize = 1 << 20;

/// It is wiped when dropped. It has no `Debug`, `Display` or `Serialize`, so it cannot be printed
/// by accident. Search for `expose` to find all the code that sees its bytes.
#[derive(Clone, PartialEq)]
pub struct Value(Zeroizing<Vec<u8>>);

impl Value {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Zeroizing::new(bytes))
    }

    pub fn expose(&self) -> &[u8] {
        &self.0
    }

    /// For reading into. A buffer that grows leaves an unwiped copy behind, so give it room first.
    pub(super) fn expose_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}
