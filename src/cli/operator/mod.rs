//! The operator's commands. None of them can be reached from inside a sandbox.

mod approve;
mod check;
mod doctor;
mod explain;
mod init;
mod ledger;
mod log;
mod proofs;
mod reference;
mod routing;
mod settings_file;
mod setup;
mod show;
mod warnings;

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use super::{Options, call, filters};
use crate::credential::Vault;
use crate::failure::{Cannot, Result};
use crate::ledger::Ledger;
use crate::places::Places;
use crate::policy::Machine;

#[derive(Subcommand)]
pub enum Command {
    /// Write a registry for the toolchains and command lines on this machine
    #[command(after_help = init::EXAMPLES)]
    Init {
        /// Print it, and write nothing
        #[arg(long)]
        print: bool,
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Report every error in a registry, and what is risky in it
    #[command(after_help = check::EXAMPLES)]
    Check {
        /// The registry [default: the one in use]
        file: Option<PathBuf>,
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// List the writes that wait for a person, or approve or deny one
    #[command(after_help = approve::EXAMPLES)]
    Approve(approve::Arguments),
    /// See and settle past writes
    #[command(after_help = ledger::EXAMPLES)]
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
    /// Print the registry's JSON Schema, for editors
    Schema,
    /// Print a completion script for your shell
    #[command(after_help = reference::COMPLETION_EXAMPLES)]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(after_help = reference::MANUAL_EXAMPLES)]
    Man {
        /// Write it there instead, with a page for each command
        folder: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Returns the exit status.
pub fn run(command: Command, options: &Options) -> Result<u8> {
    filters::print(&match command {
        Command::Check { file, format } => return check::run(file, format, options),
        Command::Explain(args) => return explain::run(args, options),
        Command::Doctor { format } => return doctor::run(format, options),
        Command::Log(args) => return log::run(&args, options),
        Command::Setup(args) => return setup::run(&args, options),
        Command::Init { print, format } => init::run(print, format, options)?,
        Command::Approve(arguments) => {
            with_ledger(options, async |ledger| approve::run(arguments, &ledger).await)?
        }
        Command::Ledger { command, format } => {
            with_ledger(options, async |ledger| ledger::run(command, format, ledger).await)?
        }
        Command::Schema => reference::schema(),
        Command::Completions { shell } => reference::completions(shell),
        Command::Man { folder } => reference::manual(folder)?,
    })
}

/// Opens the ledger that the registry names.
fn with_ledger<T>(options: &Options, work: impl AsyncFnOnce(Ledger) -> Result<T>) -> Result<T> {
    // A server's URL passes through this process.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).cannot("shield this process")?;
    let (places, registry) = (Places::find()?, options.load_registry()?);
    let machine = Machine::new(options.workspace(), &registry.paths, &places)?;
    let server = machine.ledger_server(&registry)?;
    call::block_on(async {
        let url = match &server {
            Some(server) => Some(Vault::default().value(&server.url).await?),
            None => None,
        };
        work(Ledger::open(&places.state, server.zip(url)).await?).await
    })
}
