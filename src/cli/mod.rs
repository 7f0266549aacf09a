//! Turns the command line into a request, and shows the result.

mod bash;
mod call;
mod filters;
mod format;
mod grammar;
mod lasting;
mod operator;
mod setting;
mod streams;

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::{env, io};

use clap::{CommandFactory, Parser};

use self::grammar::{Cli, Command, Options};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::policy::{Call, HARNESS, SHIMS};
use crate::registry::listing;
use crate::sandbox::{keeper, warden};
use crate::supervisor::{Outcome, client};

/// Returns the exit status.
pub fn main() -> u8 {
    dispatch().unwrap_or_else(|failure| {
        let _ = io::stderr().write_all(Outcome::failed(&failure).messages.concat().as_bytes());
        failure.kind as u8
    })
}

fn dispatch() -> Result<u8> {
    streams::prepare().cannot("open /dev/null")?;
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
        None if bash.first().is_some_and(|word| word.to_string_lossy().starts_with("--format")) => {
            Err(Failure::error("--format follows the command, as in `wardsh run --format json ls`"))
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
