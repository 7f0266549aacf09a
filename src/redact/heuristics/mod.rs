//! Finds text that looks like a secret, although wardsh does not know its value. This is best
//! effort: it misses some secrets, and masks some text that is none. No promise rests on it.
//!
//! `search` runs the operator's own patterns, `tokens`, `keywords` and `email`. `keywords` shows
//! each word such as `password` or `://` to the finder for it, and those are the other files.

mod assignment;
mod command_line;
mod email;
mod header;
mod keywords;
mod private_key;
mod quotes;
mod search;
mod token_patterns;
mod tokens;
mod url;

pub use self::assignment::follow as follow_assignment;
pub use self::private_key::follow as follow_key;
pub use self::search::find;
#[cfg(test)]
pub use self::token_patterns::samples as token_samples;
