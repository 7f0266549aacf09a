//! Runs one sandbox to its end: its pipes, its signals, its time limit and what it starts.

use std::future::pending;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Caller, End, Sink, Supervisor, input, server};
use crate::credential::Injection;
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::policy::Launch;
use crate::redact::Redactor;
use crate::sandbox::{self, Sandbox, Started, Watch};

/// Between SIGTERM and SIGKILL at a time-out: enough for git to remove its lock files.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub struct Ran {
    pub end: End,
    pub used_git: bool,
}

impl Supervisor {
    pub(super) async fn launch(
        self: &Arc<Self>,
        launch: &Launch,
        credential: Injection,
        mut caller: Caller,
    ) -> Result<Ran> {
        let (mut descriptors, mut pumps, mut helpers) =
            (Vec::new(), JoinSet::new(), JoinSet::new());
        for (number, source) in caller.inputs {
            descriptors.extend(
                input::connect(source, &mut helpers)
                    .cannot("pass on the input")?
                    .map(|fd| (number, fd)),
            );
        }
        let stdout = self.output(caller.stdout, &mut pumps)?;
        let stderr = match caller.stderr {
            Some(sink) => self.output(sink, &mut pumps)?,
            None => stdout.try_clone().cannot("open a pipe")?,
        };
        descriptors.extend([(1, stdout), (2, stderr)]);

        let Started { sandbox, watch, shims } =
            sandbox::start(&launch.plan, credential, descriptors).await?;
        if let Some(socket) = shims {
            helpers.spawn(server::serve(self.clone(), socket));
        }
        let mut used_git = launch.plan.program.ends_with("git");
        let end = tokio::select! {
            end = wait(&sandbox, launch.timeout, &mut caller.signals) => end,
            end = self.watch(launch, watch, &mut used_git) => end,
        };
        // With the sandbox gone no process holds the pipes, so the pumps reach their end.
        drop(sandbox);
        helpers.shutdown().await;
        tokio::select! {
            _ = pumps.join_all() => Ok(Ran { end: end?, used_git }),
            Some(signal) = caller.signals.recv() => Ok(Ran { end: End::Signalled(signal.as_raw()), used_git }),
        }
    }

    /// Returns the end of a pipe whose contents reach `sink` through the redactor.
    fn output(self: &Arc<Self>, sink: Sink, pumps: &mut JoinSet<()>) -> Result<OwnedFd> {
        let (writer, mut reader) = pipe::pipe().cannot("open a pipe")?;
        let supervisor = self.clone();
        pumps.spawn(async move {
            let (mut redactor, mut buffer) = (Redactor::default(), Vec::with_capacity(1 << 16));
            loop {
                buffer.clear();
                let more = tokio::select! {
                    read = reader.read_buf(&mut buffer) => read.is_ok_and(|length| length > 0),
                    () = sink.closed() => return,
                };
                redactor.hold(supervisor.held());
                let text = if more { redactor.push(&buffer) } else { redactor.finish(&[]) };
                if !text.bytes().is_empty() && sink.send(text).await.is_err() || !more {
                    return;
                }
            }
        });
        writer.into_blocking_fd().cannot("open a pipe")
    }

    /// Answers each start of a program. It never returns.
    async fn watch(&self, launch: &Launch, watch: Watch, used_git: &mut bool) -> Result<End> {
        let mut last_refused = 0;
        while let Some(start) = watch.next().await {
            let Some(program) = start.program() else { continue };
            *used_git |= program.ends_with("git");
            if let Err(refusal) = self.policy.judge_start(launch, &program, || start.arguments()) {
                // `execvp` goes on to the next folder of the PATH; say it once.
                let is_repeat =
                    std::mem::replace(&mut last_refused, start.process()) == start.process();
                let line = if is_repeat { String::new() } else { self.line(&refusal.message) };
                tokio::task::spawn_blocking(move || start.refuse(line.as_bytes()));
            }
        }
        pending().await
    }
}

async fn wait(
    sandbox: &Sandbox,
    timeout: Duration,
    signals: &mut mpsc::Receiver<Signal>,
) -> Result<End> {
    let mut ended = std::pin::pin!(sandbox.wait());
    let mut deadline = std::pin::pin!(tokio::time::sleep(timeout));
    loop {
        tokio::select! {
            status = &mut ended => {
                let status = status?;
                return Ok(status.signal().map_or(End::Exited(status.code().unwrap_or(1) as u8), End::Signalled));
            }
            Some(signal) = signals.recv() => sandbox.signal(signal),
            () = &mut deadline => break,
        }
    }
    sandbox.signal(Signal::TERM);
    let _ = tokio::time::timeout(LAST_WORDS, ended).await;
    let limit = humantime::format_duration(timeout);
    let message = format!(
        "timed out after {limit}, and every process was ended. Do less in one call, or ask the operator to raise `timeout`"
    );
    Err(Failure { kind: Kind::TimedOut, message })
}
