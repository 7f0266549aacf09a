//! Makes one call, from outside a sandbox or from inside one, and ends as the program did.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, process};

use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit,
};
use rustix::stdio;
use tokio::sync::mpsc;

use super::Options;
use super::format::Format;
use super::streams::{self, Standard};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::places::Places;
use crate::policy::{Call, Choices, Policy, Request, SHIMS};
use crate::supervisor::{Caller, End, Outcome, Supervisor, client};
use crate::{registry, sandbox};

/// Calls from outside: this process is the supervisor.
pub fn supervise(
    options: &Options,
    call: Call,
    script: Option<&Path>,
    format: Option<Format>,
) -> u8 {
    let inputs = streams::inputs(script.map(Into::into).as_slice());
    let handle = async |caller| {
        let cwd = working_directory()?;
        let supervisor = supervisor(options, &cwd, script)?;
        Ok(supervisor
            .handle(Request { call, cwd: cwd.into(), shell: None, echo: format.is_some() }, caller)
            .await)
    };
    attend(inputs, format, handle).exit_status()
}

fn supervisor(options: &Options, cwd: &Path, script: Option<&Path>) -> Result<Arc<Supervisor>> {
    // Credentials pass through this process: no core dump, and no debugger of the same user.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).cannot("shield the supervisor")?;
    let files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files });

    let places = Places::find()?;
    let file = registry::find(options.registry(), &places.config);
    let workspace = options.workspace();
    let choices =
        Choices { registry_file: file.as_deref(), workspace: workspace.as_deref(), cwd, script };
    Ok(Supervisor::new(Policy::new(registry::load(file.as_deref())?, &places, &choices)?))
}

/// Calls from inside: this process stands in for the program.
pub fn stand_in(name: OsString, args: Vec<OsString>, format: Option<Format>) -> Result<u8> {
    let handle = async |caller| {
        let call = Call::Program { name: name.clone(), args: args.clone() };
        let request = Request {
            call,
            cwd: working_directory()?.into(),
            shell: Some(env::vars_os().collect()),
            echo: format.is_some(),
        };
        match client::handle(request, caller).await.cannot("reach the supervisor")? {
            Outcome { end: End::InShell, .. } if format.is_some() => Err(Failure::error(
                "inside the shell, --format is for tools only. Run the command as it is",
            )),
            outcome => Ok(outcome),
        }
    };
    let end = attend(streams::inputs(&args), format, handle);
    match end {
        End::InShell => return Err(become_command(name, args)),
        End::Signalled(signal) => sandbox::die_by(signal),
        End::Exited(_) | End::Failed(_) => {}
    }
    Ok(end.exit_status())
}

/// Replaces this process with the shell command `name`. Returns only on failure.
pub fn become_command(name: OsString, args: Vec<OsString>) -> Failure {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_shims =
        |folder: &PathBuf| folder.canonicalize().is_ok_and(|folder| folder == Path::new(SHIMS));
    let found = env::split_paths(&path)
        .filter(|folder| !is_shims(folder))
        .map(|folder| folder.join(&name))
        .find(|file| file.is_file());
    let Some(program) =
        found.or_else(|| Some(PathBuf::from(&name)).filter(|path| path.components().count() > 1))
    else {
        return Failure::not_found(format!("{}: no such tool or program", name.display()));
    };
    let cause = process::Command::new(program).arg0(&name).args(args).exec();
    let kind =
        if cause.kind() == std::io::ErrorKind::NotFound { Kind::NotFound } else { Kind::Refused };
    Failure { kind, message: format!("cannot start {}: {cause}", name.display()) }
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().cannot("start")
}

fn working_directory() -> Result<PathBuf> {
    env::current_dir().cannot("find the working directory")
}

/// Runs `call` with this process's streams and signals, and shows its result.
fn attend(
    inputs: Vec<(RawFd, OwnedFd)>,
    format: Option<Format>,
    call: impl AsyncFnOnce(Caller) -> Result<Outcome>,
) -> End {
    let (mut stdout, mut stderr) = (Standard(stdio::stdout()), Standard(stdio::stderr()));
    let mut texts = [Vec::new(), Vec::new()];
    let attend = async {
        let [(out, out_texts), (err, err_texts)] = [(); 2].map(|()| mpsc::channel(2));
        let signals = streams::signals().cannot("catch signals")?;
        let is_merged = format.is_none() && streams::are_merged();
        let call =
            call(Caller { inputs, stdout: out, stderr: Some(err).filter(|_| !is_merged), signals });
        let [out, err] = &mut texts;
        match format {
            Some(_) => {
                tokio::join!(
                    call,
                    streams::collect(out_texts, out),
                    streams::collect(err_texts, err)
                )
                .0
            }
            None => {
                let (outcome, out, err) = tokio::join!(
                    call,
                    streams::deliver(out_texts, stdout),
                    streams::deliver(err_texts, stderr)
                );
                out.and(err).cannot("write the output").and(outcome)
            }
        }
    };
    let outcome = runtime().and_then(|runtime| {
        let outcome = runtime.block_on(attend);
        // This drops what is still running, which ends its sandboxes.
        runtime.shutdown_background();
        outcome
    });
    let outcome = outcome.unwrap_or_else(|failure| Outcome::failed(&failure));
    if let Some(format) = format {
        let _ = stdout.write_all(format.render(&outcome, &texts).as_bytes());
    }
    let _ = stderr.write_all(outcome.messages.concat().as_bytes());
    outcome.end
}
