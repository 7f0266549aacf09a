//! The operator's commands. None of them can be reached from inside a sandbox.

mod ledger;

use clap::{Subcommand, ValueEnum};

use super::{Options, filters};
use crate::failure::Result;

#[derive(Subcommand)]
pub enum Command {
    /// See and settle past writes
    Ledger {
        #[command(subcommand)]
        command: ledger::Command,
        #[arg(long, global = true, default_value = "text")]
        format: Format,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Returns the exit status.
pub fn run(command: Command, _options: &Options) -> Result<u8> {
    match command {
        Command::Ledger { command, format } => filters::print(&ledger::run(command, format)?),
    }
}
