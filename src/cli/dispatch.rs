//! Finds out as what wardsh was started, and hands over to that.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::{env, io};

use clap::{CommandFactory, Parser};

use super::grammar::{Cli, Command};
use super::options::Options;
use super::startup::Startup;
use super::{bash, call, filters, operator, persistent, streams};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::policy::{Call, HARNESS_FILE, SESSION_SHELL, SHIMS};
use crate::registry::listing;
use crate::sandbox::{self, session_shell};
use crate::supervisor::shims::client;
use crate::supervisor::{Outcome, Supervisor, server_tools};

/// Where this process runs. No promise rests on it, since the supervisor decides for itself.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Host,
    Shell,
    Harness,
}

impl Place {
    fn find() -> Self {
        if !Path::new(SHIMS).exists() {
            Self::Host
        } else if Path::new(HARNESS_FILE).exists() {
            Self::Harness
        } else {
            Self::Shell
        }
    }
}

/// Returns the exit status.
pub fn main() -> u8 {
    by_name().unwrap_or_else(|failure| {
        let _ = io::stderr().write_all(Outcome::failed(&failure).messages.concat().as_bytes());
        failure.kind as u8
    })
}

/// Under another name than its own, wardsh is a part of a sandbox or the shim of a tool.
fn by_name() -> Result<u8> {
    streams::prepare().cannot("open /dev/null")?;
    let mut args = env::args_os();
    let name = Path::new(&args.next().unwrap_or_default())
        .file_name()
        .unwrap_or("wardsh".as_ref())
        .to_owned();
    if let Some(monitor) = sandbox::monitor_named(&name) {
        return monitor().map(|()| 0).cannot("run a sandbox's monitor");
    }
    let place = Place::find();
    if place != Place::Host && name == SESSION_SHELL {
        return session_shell::run(args.next().unwrap_or_default())
            .map(|()| 0)
            .cannot("serve the connection's shell");
    }
    if place == Place::Shell && name != "wardsh" {
        return call::forward(Call::Program { name, args: args.collect() }, None, None);
    }
    match Cli::try_parse() {
        Ok(Cli { options, command: Some(command), .. }) => subcommand(command, &options, place),
        Ok(Cli { options, command: None, bash }) => as_bash(bash, &options, place),
        Err(error) => Ok(usage(&error)),
    }
}

fn subcommand(command: Command, options: &Options, place: Place) -> Result<u8> {
    let program = |mut argv: Vec<OsString>| Call::Program { name: argv.remove(0), args: argv };
    match (command, place) {
        (Command::Run { format, argv }, Place::Host) => {
            Ok(call::supervise(options, program(argv), None, format))
        }
        (Command::Run { format, argv }, _) => call::forward(program(argv), None, format),
        (Command::Tools { format }, Place::Host) => list_tools(options, format),
        (Command::Tools { format }, _) => {
            let list = async { client::list_tools(format).await.cannot("reach the supervisor") };
            filters::print(&call::block_on(list)?)
        }
        (Command::Output { id, lines }, _) => filters::output(&id, &lines, place != Place::Host),
        (Command::Redact { secret_env }, _) => filters::redact(options, &secret_env),
        (Command::Mcp, Place::Host) => persistent::mcp(options),
        (Command::Mcp, Place::Harness) => persistent::mcp_in_harness(),
        (Command::Launch { argv }, Place::Host) => persistent::launch(options, program(argv)),
        (Command::Operator(command), Place::Host) => {
            operator::run(command, options, Cli::command())
        }
        (Command::Mcp | Command::Launch { .. } | Command::Operator(_), _) => {
            Err(Failure::refused("that command is the operator's. Ask them to run it"))
        }
    }
}

/// Only an MCP server has to be started for it, and so needs a workspace.
fn list_tools(options: &Options, form: listing::Form) -> Result<u8> {
    let registry = options.load_registry()?;
    let mut servers = listing::ServerTools::new();
    if registry.tools.values().any(|tool| tool.as_ref().mcp) {
        let supervisor = Supervisor::new(Startup::read(options)?.host()?);
        servers = call::block_on(async { Ok(server_tools::list(supervisor, false).await) })?;
    }
    filters::print(&listing::render(&registry, &servers, form))
}

fn as_bash(given: Vec<OsString>, options: &Options, place: Place) -> Result<u8> {
    if given.is_empty() && io::stdin().is_terminal() {
        let _ = Cli::command().print_help();
        return Ok(0);
    }
    if given.first().is_some_and(|word| word.to_string_lossy().starts_with("--format")) {
        return Err(Failure::error(
            "--format follows the command, as in `wardsh run --format json ls`",
        ));
    }
    let bash::Arguments { args, script, is_interactive } = bash::read(given);
    if let Some(script) = script.as_ref().filter(|script| !script.exists()) {
        return Err(Failure::not_found(format!(
            "{}: no such command or script. See `wardsh --help`",
            script.display()
        )));
    }
    match place {
        Place::Host if is_interactive && io::stdin().is_terminal() => {
            persistent::interactive(options, Call::Shell(args))
        }
        Place::Host => Ok(call::supervise(options, Call::Shell(args), script.as_deref(), None)),
        Place::Shell => Err(call::become_command("bash".into(), args)),
        Place::Harness if is_interactive => Err(Failure::error(
            "under `wardsh launch` there is no -i. Have the harness use -c or MCP",
        )),
        Place::Harness => call::forward(Call::Shell(args), script.as_deref(), None),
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
