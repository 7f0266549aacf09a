//! Splits dotenv, INI or JSON text into named values. docs/credentials.md has the rules.
//!
//! The parsers are our own because dotenvy would expand `$NAME` inside a password, and would quote
//! the line in its errors.

pub(super) mod dotenv;
mod entry;
pub(super) mod ini;
pub(super) mod json;
mod lenient;
mod text;

pub(super) use self::entry::Entry;
pub use self::lenient::parse;
pub(super) use self::text::without_bom;
