//! Runs one sandbox to its end: its pipes, its signals, its time limit and what it starts.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Caller, End, Outcome, Sink, Supervisor, input, pump, server};
use crate::credential::Injection;
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::output::Bound;
use crate::policy::Launch;
use crate::registry::Class;
use crate::sandbox::{self, Sandbox, Started, Watch};

/// Between SIGTERM and SIGKILL at a time-out: enough for git to remove its lock files.
const LAST_WORDS: Duration = Duration::from_secs(1);

impl Supervisor {
    /// Bounds and the masking of e-mail addresses are for the last exit to the agent. On the way
    /// back into the shell they would spoil `tool | jq`.
    pub(super) async fn launch(
        self: &Arc<Self>,
        launch: &Launch,
        credential: Injection,
        mut caller: Caller,
        is_last_exit: bool,
        outcome: &mut Outcome,
    ) -> Result<End> {
        let (mut descriptors, mut pumps, mut helpers) =
            (Vec::new(), JoinSet::new(), JoinSet::new());
        for (number, source) in caller.inputs {
            descriptors.extend(
                input::connect(source, &mut helpers)
                    .cannot("pass on the input")?
                    .map(|fd| (number, fd)),
            );
        }
        let rules = self.rules(Some(launch));
        let rules = if is_last_exit { rules } else { rules.without(Class::Email) };
        let mut output = |stream: usize, sink: Sink| {
            let (writer, reader) = pipe::pipe()?;
            let bound = is_last_exit.then(|| Bound::new(launch.max_output, self.policy.outputs()));
            let pump = pump::run(self.clone(), reader, rules.clone(), bound, sink);
            pumps.spawn(async move { (stream, pump.await) });
            writer.into_blocking_fd()
        };
        let stdout = output(0, caller.stdout).cannot("open a pipe")?;
        let stderr = caller
            .stderr
            .map_or_else(|| stdout.try_clone(), |sink| output(1, sink))
            .cannot("open a pipe")?;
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
        let pumped = tokio::select! {
            pumped = pumps.join_all() => pumped,
            Some(signal) = caller.signals.recv() => return Ok(End::Signalled(signal.as_raw())),
        };
        for (stream, (counts, cut)) in pumped {
            counts
                .into_iter()
                .for_each(|(label, count)| *outcome.redactions.entry(label).or_default() += count);
            outcome.cuts[stream] = cut;
        }
        if used_git && !matches!(end, Ok(End::Exited(0))) {
            outcome.messages.extend(self.policy.git_advice());
        }
        end
    }

    /// Answers each start of a program. It never returns.
    async fn watch(&self, launch: &Launch, watch: Watch, used_git: &mut bool) -> Result<End> {
        let mut last_refused = 0;
        while let Some(start) = watch.next().await {
            let Some(program) = start.program() else { continue };
            *used_git |= program.ends_with("git");
            if let Err(refusal) = self.policy.judge_start(launch, &program, &|| start.arguments()) {
                // `execvp` goes on to the next folder of the PATH; say it once.
                let is_repeat =
                    std::mem::replace(&mut last_refused, start.process()) == start.process();
                let line = if is_repeat { String::new() } else { self.message(&refusal.message) };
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
