//! Makes one call, from outside a sandbox or from inside one, and ends as the program did.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::{env, process};

use rustix::stdio;
use tokio::sync::mpsc;

use super::format::Format;
use super::options::Options;
use super::startup::{Startup, working_directory};
use super::streams::{self, Standard};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::policy::{Call, Origin, Request, SHIMS};
use crate::sandbox;
use crate::supervisor::shims::client;
use crate::supervisor::shims::protocol::ShimCall;
use crate::supervisor::{Caller, End, Outcome, Supervisor};

/// Makes a call from outside any sandbox. This process is the supervisor.
pub fn supervise(
    options: &Options,
    mut call: Call,
    script: Option<&Path>,
    format: Option<Format>,
) -> u8 {
    let inputs = streams::inputs(script.map(Into::into).as_slice());
    let handle = async |caller| {
        let mut startup = Startup::read(options)?;
        if let (Call::Shell(args), Some(script)) = (&mut call, script)
            && let Some(word) = args.iter_mut().find(|word| *word == script)
        {
            *word = startup.given_path(script).into();
            startup.invocation.script = Some(script.to_owned());
        }
        let supervisor = Supervisor::new(startup.host()?);
        let request =
            Request { stdin: streams::offered(), ..startup.request(call, Origin::CommandLine) };
        Ok(supervisor.handle(request, caller, None).await)
    };
    with_own_streams(inputs, format, handle).exit_status()
}

/// Makes a call from inside a sandbox. This process is a shim, and ends as the program does.
pub fn forward(call: Call, script: Option<&Path>, format: Option<Format>) -> Result<u8> {
    let inputs = match &call {
        Call::Program { args, .. } => streams::inputs(args),
        Call::Shell(_) => streams::inputs(script.map(Into::into).as_slice()),
    };
    let handle = async |caller: Caller| {
        let call = ShimCall {
            call: call.clone(),
            cwd: working_directory()?.into(),
            variables: env::vars_os().collect(),
            stdin: streams::offered(),
            is_merged: caller.stderr.is_none(),
            wants_command: caller.wants_command,
        };
        let outcome = client::call(call, caller).await.cannot("reach the supervisor")?;
        if outcome.end == End::InCallersShell && format.is_some() {
            return Err(Failure::error(
                "inside the shell, --format is for tools only. Run the command as it is",
            ));
        }
        Ok(outcome)
    };
    let end = with_own_streams(inputs, format, handle);
    match (end, call) {
        (End::InCallersShell, Call::Program { name, args }) => {
            return Err(become_command(name, args));
        }
        (End::Signalled(signal), _) => sandbox::die_by(signal),
        _ => {}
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
pub fn with_own_streams(
    inputs: Vec<(RawFd, OwnedFd)>,
    format: Option<Format>,
    call: impl AsyncFnOnce(Caller) -> Result<Outcome>,
) -> End {
    let mut stdout = Standard(stdio::stdout());
    let mut stderr = Standard(stdio::stderr());
    let mut collected = [Vec::new(), Vec::new()];
    let run = async {
        let (out, out_texts) = mpsc::channel(2);
        let (err, err_texts) = mpsc::channel(2);
        let is_merged = format.is_none() && streams::are_merged();
        let call = call(Caller {
            inputs,
            stdout: out,
            stderr: Some(err).filter(|_| !is_merged),
            signals: streams::signals().cannot("catch signals")?,
            wants_command: format.is_some(),
        });
        if format.is_some() {
            let [out, err] = &mut collected;
            let (outcome, (), ()) = tokio::join!(
                call,
                streams::collect(out_texts, out),
                streams::collect(err_texts, err)
            );
            return outcome;
        }
        let (outcome, out, err) = tokio::join!(
            call,
            streams::deliver(out_texts, stdout),
            streams::deliver(err_texts, stderr)
        );
        out.and(err).cannot("write the output")?;
        outcome
    };
    let outcome = block_on(run).unwrap_or_else(|failure| Outcome::failed(&failure));
    if let Some(format) = format {
        let _ = stdout.write_all(format.render(&outcome, &collected).as_bytes());
    }
    if outcome.ends_mid_line && format.is_none() && !outcome.messages.is_empty() {
        let _ = stderr.write_all(b"\n");
    }
    let _ = stderr.write_all(outcome.messages.concat().as_bytes());
    outcome.end
}
