//! The operator's commands. None of them can be reached from inside a sandbox.

mod doctor;
mod explain;
mod ledger;
mod log;
mod proofs;
mod routing;
mod settings_file;
mod setup;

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
    /// Say what a call would do and why, without running it
    #[command(after_help = "Example: wardsh explain -- gh pr merge 12")]
    Explain(explain::Args),
    /// Prove the promises on this machine, and check the credentials and the harnesses
    Doctor {
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Read the audit log
    #[command(after_help = "Examples:\n  wardsh log --follow\n  wardsh log --since 7d --summary")]
    Log(log::Args),
    /// Route a harness through wardsh, and turn its own shell off
    #[command(after_help = "Example: wardsh setup claude --write")]
    Setup(setup::Args),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Returns the exit status.
pub fn run(command: Command, options: &Options) -> Result<u8> {
    match command {
        Command::Ledger { command, format } => filters::print(&ledger::run(command, format)?),
        Command::Explain(args) => explain::run(args, options),
        Command::Doctor { format } => doctor::run(format, options),
        Command::Log(args) => log::run(&args, options),
        Command::Setup(args) => setup::run(&args, options),
    }
}
