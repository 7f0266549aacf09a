//! wardsh: a shell for AI agents. They can use every declared credential, and read none.
//!
//! `ARCHITECTURE.md` is the map.

mod cli;

mod mcp;

mod supervisor;

mod policy;

mod sandbox;

mod audit;
mod egress;
mod ledger;
mod output;

mod credential;
mod redact;
mod registry;

mod failure;
mod places;

fn main() -> std::process::ExitCode {
    cli::main().into()
}
