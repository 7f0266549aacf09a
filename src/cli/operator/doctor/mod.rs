//! `wardsh doctor`: tries what should hold on this machine, and gives the fix for whatever does not.

mod command;
mod declarations;
mod finding;
mod harnesses;
mod mcp_trial;
mod proofs;

pub use self::command::run;
pub use self::proofs::run_one as run_proof;
