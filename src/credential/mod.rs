//! Reads a credential when a tool needs it. Only this module, the redactor and the gateway look at
//! a value.
//!
//! The policy issues a `Grant`. The [`Vault`] reads the grant's source, picks out its key, and
//! returns an [`Injection`]: the value, or a placeholder for it, in the form that the tool takes.
//!
//! No error from here quotes anything that was read.

pub mod command;
mod error;
pub mod fields;
mod injection;
mod keys;
pub mod oauth;
mod placeholder;
mod read;
mod url_login;
mod value;
mod vault;

pub use self::error::Unavailable;
pub use self::injection::Injection;
pub use self::keys::has_same_value;
pub use self::placeholder::{AwsKeys, Pair, Placeholder, Token, lookalike};
pub use self::read::read_file;
pub use self::url_login::password_in_url;
pub use self::value::Value;
pub use self::vault::Vault;
