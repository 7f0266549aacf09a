//! The settings of each harness that route it through wardsh: what they must be, whether they are
//! so, and how to merge them into a user's file.

mod inspect;
mod routing;
pub mod settings_file;

pub use self::inspect::{fault, pinned_registry};
pub use self::routing::{Harness, Wanted};
