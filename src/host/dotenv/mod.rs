//! Twins: dotenv files with a placeholder for each secret.
//!
//! `syntax` splits a file into values and other text. `secrets` says which parts of those are
//! secret, and `placeholder` makes what stands in their place. `twin` puts a twin together, and
//! carries an edit of it back to the real file. Nothing here touches the disk.

mod placeholder;
mod secrets;
mod syntax;
#[cfg(test)]
mod tests;
mod twin;

pub use self::twin::{Content, Hidden, content, hide, restore, twin};
