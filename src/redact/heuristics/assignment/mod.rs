//! Finds values that are given to a secret's name, in settings, markup, code and query strings.
//!
//! The name alone proves little: `token = get_token()` is code. So the less the syntax looks like
//! a setting, the more the value has to look like a secret.

mod code;
mod extent;
mod mask;
mod next_line;
mod search;
mod syntax;
mod value;

pub use self::next_line::follow;
pub use self::search::find;
