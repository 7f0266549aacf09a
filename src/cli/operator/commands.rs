//! The list of the operator's commands, and what each one runs.

use std::path::PathBuf;

use clap::Subcommand;

use super::open_ledger::with_ledger;
use super::show::Format;
use super::{allow, approve, check, clean, doctor, explain, init, ledger, log, reference, setup};
use crate::cli::filters;
use crate::cli::options::Options;
use crate::failure::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Write a registry for the toolchains and command lines on this machine
    #[command(after_help = init::EXAMPLES)]
    Init {
        /// Print it, and write nothing
        #[arg(long)]
        print: bool,
        /// Take the hosts for packages from settings alone, and try no package manager
        #[arg(long)]
        offline: bool,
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
    /// Let the shell reach a host, by adding it to the registry
    #[command(after_help = allow::EXAMPLES)]
    Allow(allow::Args),
    /// Approve or deny the writes that wait for a person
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
        /// Run only that one of doctor's own trials, in this process
        #[arg(long, hide = true)]
        proof: Option<usize>,
        #[arg(long, default_value = "text")]
        format: Format,
    },
    /// Read the audit log
    #[command(after_help = "Examples:\n  wardsh log --follow\n  wardsh log --since 7d --summary")]
    Log(log::Args),
    /// Route a harness through wardsh, and turn its own shell off
    #[command(after_help = setup::EXAMPLES)]
    Setup(setup::Args),
    /// Show what wardsh keeps for each workspace, and free it
    #[command(after_help = clean::EXAMPLES)]
    Clean {
        /// Show the sizes, and remove nothing
        #[arg(long)]
        dry_run: bool,
        #[arg(long, default_value = "text")]
        format: Format,
    },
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

/// Returns the exit status. `grammar` is that of the whole command line.
pub fn run(command: Command, options: &Options, grammar: clap::Command) -> Result<u8> {
    filters::print(&match command {
        Command::Check { file, format } => return check::run(file, format, options),
        Command::Explain(args) => return explain::run(args, options),
        Command::Doctor { proof: Some(number), .. } => return doctor::run_proof(number),
        Command::Doctor { proof: None, format } => return doctor::run(format, options),
        Command::Log(args) => return log::run(&args, options),
        Command::Setup(args) => return setup::run(&args, options),
        Command::Init { print, offline, format } => init::run(print, offline, format, options)?,
        Command::Approve(arguments) => with_ledger(options, async |ledger, person| {
            approve::run(arguments, &ledger, &person).await
        })?,
        Command::Ledger { command, format } => with_ledger(options, async |ledger, person| {
            ledger::run(command, format, ledger, &person).await
        })?,
        Command::Allow(args) => allow::run(&args, options)?,
        Command::Clean { dry_run, format } => clean::run(dry_run, format)?,
        Command::Schema => reference::schema(),
        Command::Completions { shell } => reference::completions(grammar, shell),
        Command::Man { folder } => reference::manual(grammar, folder)?,
    })
}
