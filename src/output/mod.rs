//! Bounds what the agent is shown, and saves the whole of what was cut.
//!
//! The text has been redacted before it comes here, so a cut cannot split a secret and show half.

mod bound;
mod json;
mod lines;
mod saved;

pub use self::bound::{Bound, Cut};
pub use self::json::bound_json;
pub use self::lines::{Lines, show};
pub use self::saved::find;
