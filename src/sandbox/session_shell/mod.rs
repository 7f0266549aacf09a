//! The program of a sandbox that persists for an MCP connection. It starts one bash for each command.
//!
//! Every bash descends from it, so a later command can see and signal a server that an earlier one
//! started. It is as confined as those are, and the supervisor trusts nothing that it says.

mod bash;
mod command;
mod process;
mod protocol;
mod state;

pub use self::command::{Changes, Command};
pub use self::process::run;
