//! Looks at the machine and says what is there: the workspace, the declared programs, the secret
//! files and the repositories. The result is the policy's `HostFacts`.
//!
//! An [`Inventory`] only reads. Everything that changes the disk is in `prepare/`, which only a
//! [`Host`] calls, and `wardsh explain` makes none.

mod authorship;
mod disk;
mod dotenv;
mod edits;
mod evidence;
mod git;
mod harness;
mod inventory;
mod machine;
pub mod mirrors;
pub mod notice;
mod prepare;
mod prepared;
mod programs;
mod scan;
mod snapshot;
mod substitute;
mod tools;
mod workspace;

pub use self::disk::{open_folder, read_start};
pub use self::dotenv::{is_secret_name, secret_keys};
pub use self::edits::{Edits, Verdict};
pub use self::git::branch::branch;
pub use self::harness::{dropped_variables, holds_secret, logins};
pub use self::inventory::{Inventory, Invocation};
pub use self::machine::for_operator;
pub use self::prepare::clean::{Kept, clean};
pub use self::prepare::copies::Writer;
pub use self::prepared::Host;
pub use self::scan::files_to_mask::FileToMask;
pub use self::snapshot::Snapshot;
pub use self::workspace::all_outputs;
