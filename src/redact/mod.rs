//! The stream filter that all output passes. It puts a mask, `[REDACTED:name]`, over each secret.
//!
//! Two searches feed it, and they promise different things:
//!
//! - `known` finds the values that wardsh has read, in the forms that programs print them in.
//!   This is the promise, and no setting turns it off.
//! - `heuristics` finds text that looks like a secret. This is best effort.
//!
//! Neither uses the other. What they share is in `text`. Start reading in `redactor.rs`.
//!
//! Text for the agent has the type [`Redacted`], which only this module can make.

mod call_memory;
mod continuation;
mod findings;
mod heuristics;
mod json_line;
mod known;
mod mask;
mod numbers;
mod redacted;
mod redacted_json;
mod redactor;
mod rules;
mod scan;
#[cfg(test)]
mod tests;
mod text;

pub use self::call_memory::CallMemory;
pub use self::known::{Hint, KnownSecrets};
pub use self::mask::{LONGEST_MASK_PREFIX, MASK_PREFIX, find_mask, has_mask, whole_mask};
pub use self::redacted::Redacted;
pub use self::redacted_json::RedactedJson;
pub use self::redactor::{Counts, Redactor};
pub use self::rules::Rules;
pub use self::text::appearance::is_random;
