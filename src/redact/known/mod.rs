//! Finds the values that wardsh has read. This is the part of redaction that is a promise.
//!
//! A value goes through these files, in this order:
//!
//! 1. `parts` picks its secret parts, such as a URL's password. For a file that the agent can
//!    read, `key_file` and `sensitive_file` do that.
//! 2. `part` cuts each part into blocks, so that the redactor cannot be used to guess a value.
//! 3. `needle` writes each block in every form that programs print: raw, hex, base64, UTF-16.
//! 4. `index` finds those needles in a text.
//! 5. `search` and `hex_dump` mask the place of the whole value around each needle that is found.

mod hex_dump;
mod index;
mod key_file;
mod needle;
mod part;
mod parts;
mod search;
mod secrets;
mod sensitive_file;
mod settings;

pub(super) use self::hex_dump::follow as follow_dump;
pub(super) use self::search::{find, follow as follow_value};
pub use self::secrets::KnownSecrets;
pub use self::sensitive_file::Hint;
