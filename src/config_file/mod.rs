//! Reads and changes a user's file of JSON or TOML, and keeps its comments and its layout.
//!
//! A caller parses the file, changes the value, and has `rewritten` bring the text in line with it.

mod disk;
mod json;
mod text;
mod toml;

pub use self::disk::{read, replace};
pub use self::text::{parse, rewritten};
