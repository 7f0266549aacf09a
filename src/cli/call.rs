//! Makes one call, from outside a sandbox or from inside one, and ends as the program did.

use std::ffi::OsString;
use std::io::Write;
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
use super::streams::{self, Standard};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::places::Places;
use crate::policy::{Call, Choices, Policy, Request, SHIMS};
use crate::supervisor::{Caller, End, Outcome, Supervisor, client};
use crate::{registry, sandbox};

/// Calls from outside: this process is the supervisor.
pub fn supervise(options: &Options, call: Call, script: Option<&Path>) -> Result<u8> {
    let inputs = streams::inputs(script.map(Into::into).as_slice());
    let cwd = working_directory()?;
    let supervisor = supervisor(options, &cwd, script)?;
    let request = Request { call, cwd: cwd.into(), shell: None };
    Ok(status(attend(inputs, async |caller| Ok(supervisor.handle(request, caller).await))?))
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
pub fn stand_in(name: OsString, args: Vec<OsString>) -> Result<u8> {
    let inputs = streams::inputs(&args);
    let call = Call::Program { name: name.clone(), args: args.clone() };
    let request =
        Request { call, cwd: working_directory()?.into(), shell: Some(env::vars_os().collect()) };
    match attend(inputs, async |caller| {
        client::handle(request, caller).await.cannot("reach the supervisor")
    })? {
        End::InShell => return Err(become_command(name, args)),
        End::Signalled(signal) => {
            sandbox::die_by(signal);
            Ok(status(End::Signalled(signal)))
        }
        end => Ok(status(end)),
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
    Failure { kind, message: format!("cannot start {}: {cause}", name.display()) }
}

fn working_directory() -> Result<PathBuf> {
    env::current_dir().cannot("find the working directory")
}

/// Runs `call` with this process's streams and signals.
fn attend(
    inputs: Vec<(i32, std::os::fd::OwnedFd)>,
    call: impl AsyncFnOnce(Caller) -> Result<Outcome>,
) -> Result<End> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().cannot("start")?;
    let outcome = runtime.block_on(async {
        let [(stdout, out), (stderr, err)] = [(); 2].map(|()| mpsc::channel(2));
        let signals = streams::signals().cannot("catch signals")?;
        let caller = Caller {
            inputs,
            stdout,
            stderr: Some(stderr).filter(|_| !streams::are_merged()),
            signals,
        };
        let (out, err) = (
            streams::deliver(out, Standard(stdio::stdout())),
            streams::deliver(err, Standard(stdio::stderr())),
        );
        tokio::join!(call(caller), out, err).0
    });
    // This drops what is still running, which ends its sandboxes.
    runtime.shutdown_background();
    let outcome = outcome?;
    let _ = Standard(stdio::stderr()).write_all(outcome.messages.concat().as_bytes());
    Ok(outcome.end)
}

fn status(end: End) -> u8 {
    match end {
        End::Exited(code) => code,
        End::Signalled(signal) => 128 + signal as u8,
        End::Failed(kind) => kind as u8,
        End::InShell => Kind::Error as u8,
    }
}
