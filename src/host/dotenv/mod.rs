//! Twins: dotenv files with a placeholder for each secret.
//!
//! `syntax` splits a file into values and other text. `secrets` says which parts of those are
//! secret, and `placeholder` makes what stands in their place. `twin` puts a twin together, and
//! `restore` carries an edit of it back. Nothing here touches the disk.

mod names;
mod placeholder;
mod restore;
mod secrets;
mod syntax;
#[cfg(test)]
mod tests;
mod twin;
mod url;

pub use self::names::is_secret_name;
pub use self::restore::{Refusal, restore};
pub use self::twin::{
    Content, Hidden, content, has_reference, hide, placeholders, secret_keys, twin,
};
