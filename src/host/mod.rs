//! Looks at the machine and says what is there: the workspace, the declared programs, the secret
//! files and the repositories. The result is the policy's `HostFacts`.
//!
//! An [`Inventory`] only reads. Everything that changes the disk is in `prepare.rs`, which only a
//! [`Host`] calls, and `wardsh explain` makes none.

mod cache_links;
mod disk;
mod git;
mod harness;
mod home_files;
mod inventory;
mod machine;
pub mod mirrors;
mod prepare;
mod prepared;
mod programs;
mod scan;
mod tools;
mod workspace;

pub use self::git::branch::branch;
pub use self::inventory::{Inventory, Invocation};
pub use self::machine::for_operator;
pub use self::prepared::Host;
pub use self::scan::files_to_mask::FileToMask;
pub use self::workspace::all_outputs;
