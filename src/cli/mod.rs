//! Turns the command line into a request, and shows the result.

mod bash;
mod call;
mod filters;
mod format;
mod lasting;
mod operator;
mod setting;
mod streams;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::{env, io};

use clap::{Args, CommandFactory, Parser, Subcommand};

use self::format::Format;
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::output::Lines;
use crate::places::Places;
use crate::policy::{Call, HARNESS, SHIMS};
use crate::registry::{self, Registry, listing};
use crate::sandbox::{keeper, warden};
use crate::supervisor::{Outcome, client};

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
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<Command>,
    /// Arguments for bash, such as -c 'make test'. With none, a script is read from stdin
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    bash: Vec<OsString>,
}

#[derive(Args)]
struct Options {
    /// The tools.toml to use [default: $WARDSH_REGISTRY, else the one in the config folder]
    #[arg(long, global = true, value_name = "FILE")]
    registry: Option<PathBuf>,
    /// The folder that the agent works in [default: $WARDSH_WORKSPACE, else the enclosing checkout]
    #[arg(long, global = true, value_name = "FOLDER")]
    workspace: Option<PathBuf>,
}

impl Options {
    fn registry(&self) -> Option<PathBuf> {
        self.registry.clone().or_else(|| path_variable("WARDSH_REGISTRY"))
    }

    fn load_registry(&self) -> Result<Registry> {
        registry::load(registry::find(self.registry(), &Places::find()?.config).as_deref())
    }

    fn workspace(&self) -> Option<PathBuf> {
        self.workspace.clone().or_else(|| path_variable("WARDSH_WORKSPACE"))
    }
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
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

/// Returns the exit status.
pub fn main() -> u8 {
    dispatch().unwrap_or_else(|failure| {
        let _ = io::stderr().write_all(Outcome::failed(&failure).messages.concat().as_bytes());
        failure.kind as u8
    })
}

fn dispatch() -> Result<u8> {
    let mut args = env::args_os();
    let name = args.next().and_then(|path| Some(Path::new(&path).file_name()?.to_owned()));
    if name.as_ref().is_some_and(|name| name == warden::NAME) {
        return warden::run().map(|()| 0).cannot("ward a sandbox");
    }
    let is_inside = Path::new(SHIMS).exists();
    let is_in_harness = is_inside && Path::new(HARNESS).exists();
    match name.filter(|name| is_inside && name != "wardsh") {
        Some(name) if name == keeper::NAME => {
            return keeper::run(args.next().unwrap_or_default())
                .map(|()| 0)
                .cannot("keep the shell");
        }
        Some(name) if !is_in_harness => {
            return call::stand_in(Call::Program { name, args: args.collect() }, None, None);
        }
        _ => {}
    }
    let Cli { options, command, bash } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return Ok(usage(&error)),
    };
    match command {
        Some(Command::Run { format, mut argv }) => {
            let call = Call::Program { name: argv.remove(0), args: argv };
            match is_inside {
                true => call::stand_in(call, None, format),
                false => Ok(call::supervise(&options, call, None, format)),
            }
        }
        Some(Command::Tools { format }) => filters::print(&match is_inside {
            true => {
                call::block_on(async { client::list(format).await.cannot("reach the supervisor") })?
            }
            false => listing::render(&options.load_registry()?, format),
        }),
        Some(Command::Mcp) if is_in_harness => lasting::mcp_in_harness(),
        Some(Command::Operator(_) | Command::Mcp | Command::Launch { .. }) if is_inside => {
            Err(Failure::refused("that command is the operator's. Ask them to run it"))
        }
        Some(Command::Operator(command)) => operator::run(command, &options),
        Some(Command::Mcp) => lasting::mcp(&options),
        Some(Command::Launch { argv }) => lasting::launch(&options, &argv),
        Some(Command::Output { id, lines }) => filters::output(&id, &lines, is_inside),
        Some(Command::Redact { secret_env }) => filters::redact(&options, &secret_env),
        None if bash.is_empty() && io::stdin().is_terminal() => {
            let _ = Cli::command().print_help();
            Ok(0)
        }
        None => {
            let bash::Invocation { args, script, is_interactive } = bash::read(bash);
            if let Some(script) = script.as_ref().filter(|script| !script.exists()) {
                return Err(Failure::not_found(format!(
                    "{}: no such command or script. See `wardsh --help`",
                    script.display()
                )));
            }
            match is_inside {
                true if is_in_harness && !is_interactive => {
                    call::stand_in(Call::Shell(args), script.as_deref(), None)
                }
                true if is_in_harness => Err(Failure::error(
                    "under `wardsh launch` there is no -i. Have the harness use -c or MCP",
                )),
                true => Err(call::become_command("bash".into(), args)),
                false if is_interactive && io::stdin().is_terminal() => {
                    lasting::interactive(&options, &args)
                }
                false => Ok(call::supervise(&options, Call::Shell(args), script.as_deref(), None)),
            }
        }
    }
}

fn usage(error: &clap::Error) -> u8 {
    if !error.use_stderr() {
        let _ = error.print();
        return 0;
    }
    let _ = write!(
        io::stderr(),
        "wardsh: {}",
        error.render().to_string().trim_start_matches("error: ")
    );
    Kind::Error as u8
}
