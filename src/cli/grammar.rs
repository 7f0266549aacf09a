//! wardsh's commands and options.

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use super::format::Format;
use super::operator;
use super::options::Options;
use crate::output::Lines;
use crate::registry::listing;

/// A shell for AI agents: they can use every declared credential, and read none.
#[derive(Parser)]
#[command(
    version,
    override_usage = "wardsh [OPTIONS] -c STRING\n       wardsh [OPTIONS] SCRIPT [ARG]...\n       wardsh [OPTIONS] -i\n       wardsh [OPTIONS] <COMMAND>",
    after_help = "Examples:
  wardsh init                     declare what is installed here
  wardsh run gh pr list           one tool, with its credential
  wardsh -c 'make test | tail'    bash, with none

Exit status: the program's own; 124 timed out; 125 wardsh failed; 126 refused; 127 not found."
)]
pub struct Cli {
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Arguments for bash, such as -c 'make test'. With none, a script is read from stdin
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub bash: Vec<OsString>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one tool or declared command, with no shell
    Run {
        /// Report the call as a whole, when it has ended
        #[arg(long)]
        format: Option<Format>,
        /// Its name, then its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "NAME")]
        argv: Vec<OsString>,
    },
    /// List what may be called
    Tools {
        #[arg(long, default_value = "text")]
        format: listing::Form,
    },
    /// Show the whole of an output that was cut
    Output {
        /// From the marker in that output
        id: String,
        /// Only these lines: 10-20, 10- or 10
        #[arg(long, value_name = "RANGE", default_value = "1-", allow_hyphen_values = true)]
        lines: Lines,
    },
    /// Copy stdin to stdout with secrets masked
    Redact {
        /// Also mask the values of the variables whose names match, as in 'MY_APP_*'
        #[arg(long, value_name = "GLOB")]
        secret_env: Vec<glob::Pattern>,
    },
    /// Serve the shell and the tools to an MCP client, on stdin and stdout
    Mcp,
    /// Run a harness in a sandbox, so that its own file tools reach no secret either
    Launch {
        /// Its name, then its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "HARNESS")]
        argv: Vec<OsString>,
    },
    #[command(flatten)]
    Operator(operator::Command),
}
