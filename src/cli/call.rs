//! Makes one call, from outside a sandbox or from inside one, and ends as the program did.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, process};

use rustix::stdio;
use tokio::sync::mpsc;

use super::Options;
use super::format::Format;
use super::setting::{Setting, become_supervisor, working_directory};
use super::streams::{self, Standard};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::policy::{Call, Policy, Request, SHIMS};
use crate::sandbox;
use crate::supervisor::{Caller, End, Outcome, Supervisor, client};

/// Calls from outside: this process is the supervisor.
pub fn supervise(
    options: &Options,
    mut call: Call,
    script: Option<&Path>,
    format: Option<Format>,
) -> u8 {
    let inputs = streams::inputs(script.map(Into::into).as_slice());
    let handle = async |caller| {
        let setting = Setting::read(options)?;
        become_supervisor()?;
        let policy = Policy::new(setting.registry()?, &setting.places, &setting.choices(script))?;
        if let (Call::Shell(args), Some(script)) = (&mut call, script)
            && let Some(word) = args.iter_mut().find(|word| *word == script)
        {
            *word = setting.given_path(script).into();
        }
        let supervisor = Supervisor::new(policy);
        let request = Request {
            echo: format.is_some(),
            stdin: streams::offered(),
            ..Request::new(call, &setting.start)
        };
        Ok(supervisor.handle(request, caller).await)
    };
    attend(inputs, format, handle).exit_status()
}

/// Calls from inside: this process stands in for the program.
pub fn stand_in(call: Call, script: Option<&Path>, format: Option<Format>) -> Result<u8> {
    let handle = async |caller| {
        let shell = Some(env::vars_os().collect());
        let request = Request {
            shell,
            echo: format.is_some(),
            stdin: streams::offered(),
            ..Request::new(call.clone(), &working_directory()?)
        };
        match client::handle(request, caller).await.cannot("reach the supervisor")? {
            Outcome { end: End::InShell, .. } if format.is_some() => Err(Failure::error(
                "inside the shell, --format is for tools only. Run the command as it is",
            )),
            outcome => Ok(outcome),
        }
    };
    let inputs = match &call {
        Call::Program { args, .. } => streams::inputs(args),
        Call::Shell(_) => streams::inputs(script.map(Into::into).as_slice()),
    };
    match (attend(inputs, format, handle), call) {
        (End::InShell, Call::Program { name, args }) => Err(become_command(name, args)),
        (end, _) => {
            if let End::Signalled(signal) = end {
                sandbox::die_by(signal);
            }
            Ok(end.exit_status())
        }
    }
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
    Failure::new(kind, format!("cannot start {}: {cause}", name.display()))
}

/// Runs `work` on this thread, with which every sandbox dies.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().cannot("start")?;
    let done = runtime.block_on(work);
    // This drops what is still running, which ends its sandboxes.
    runtime.shutdown_background();
    done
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
    let outcome = block_on(attend).unwrap_or_else(|failure| Outcome::failed(&failure));
    if let Some(format) = format {
        let _ = stdout.write_all(format.render(&outcome, &texts).as_bytes());
    }
    let _ = stderr.write_all(outcome.messages.concat().as_bytes());
    outcome.end
}
