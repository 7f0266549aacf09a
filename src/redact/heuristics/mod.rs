//! Finds text that looks like a secret, although wardsh does not know its value. This is best
//! effort: it misses some secrets, and masks some text that is none. No promise rests on it.
//!
//! `search` runs the operator's own patterns, `tokens`, `keywords`, `long_words` and `email`.
//! `keywords` shows each word such as `password` or `://` to the finder for it, and `long_words`
//! does the same with each run of base64. `repeats` then looks for the values that were found.

mod assignment;
mod candidates;
mod command_line;
mod dotenv_diff;
mod email;
mod encoded;
mod header;
mod keywords;
mod kubernetes;
mod long_words;
mod private_key;
mod quotes;
mod repeats;
mod search;
mod token_patterns;
mod tokens;
mod url;
mod web_key;

pub use self::repeats::Repeats;
pub use self::search::{find, follow};
#[cfg(test)]
pub use self::token_patterns::samples as token_samples;
