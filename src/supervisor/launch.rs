//! Runs one program to its end: its pipes, its signals and its time limit.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::input::Inputs;
use super::pump::{Pump, Pumped};
use super::served::Served;
use super::{End, Job, Sink, Supervisor};
use crate::credential::Injection;
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::gateway::Changes;
use crate::output::Bound;
use crate::policy::Launch;

/// Between SIGTERM and SIGKILL: enough for git to remove its lock files.
pub const LAST_WORDS: Duration = Duration::from_secs(1);

/// Whether the supervisor itself needs the program's output.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    AndShow,
    Only,
}

pub struct Ran {
    pub end: Result<End>,
    /// False if the sandbox was built but could not start the program.
    pub has_started: bool,
    /// The start of stdout and of stderr, redacted.
    pub kept: [Vec<u8>; 2],
    pub changes: Changes,
}

/// Those of one program's stdout and stderr.
pub struct Pumps {
    running: JoinSet<(usize, Pumped)>,
    ended: watch::Sender<()>,
}

impl Pumps {
    /// Call it when the program has ended. Returns what they kept.
    pub async fn finish(self, job: &mut Job) -> [Vec<u8>; 2] {
        drop(self.ended);
        let mut kept = [Vec::new(), Vec::new()];
        let all = job.unless_signalled(async { Ok(self.running.join_all().await) }).await;
        for (stream, pumped) in all.unwrap_or_default() {
            for (label, count) in pumped.counts {
                *job.outcome.redactions.entry(label).or_default() += count;
            }
            (job.outcome.cuts[stream], kept[stream]) = (pumped.cut, pumped.kept);
        }
        kept
    }
}

impl Supervisor {
    /// An error means that the program did not start.
    pub(super) async fn launch(
        self: &Arc<Self>,
        launch: &Launch,
        credential: Injection,
        inputs: &mut Inputs,
        keep: Keep,
        job: &mut Job,
    ) -> Result<Ran> {
        let mut descriptors = std::mem::take(&mut inputs.descriptors);
        let (pumps, [stdout, stderr]) = self.pumps(launch, keep, job).cannot("open a pipe")?;
        descriptors.extend([(1, stdout), (2, stderr)]);

        let served = self.open(launch, credential, descriptors, &job.record.scribe).await?;
        let signal = |signal| served.sandbox.signal(signal);
        let mut has_started = true;
        let end = tokio::select! {
            end = wait(served.wait(), signal, launch.timeout, &mut job.caller.signals) => {
                has_started = !matches!(end, Err(Failure { kind: Kind::Refused | Kind::NotFound, .. }));
                end
            }
            failure = inputs.feed() => Err(failure),
        };
        let Served { sandbox, seen, mut tasks, .. } = served;
        drop(sandbox);
        tasks.shutdown().await;

        let kept = pumps.finish(job).await;
        let has_failed = !matches!(end, Ok(End::Exited(0)));
        job.outcome.messages.extend(self.notices(&seen, has_failed, &job.record.scribe));
        Ok(Ran { end, has_started, kept, changes: seen.gateway.changes() })
    }

    /// Returns the program's stdout and stderr too.
    pub(super) fn pumps(
        self: &Arc<Self>,
        launch: &Launch,
        keep: Keep,
        job: &Job,
    ) -> std::io::Result<(Pumps, [OwnedFd; 2])> {
        let mut pumps = Pumps { running: JoinSet::new(), ended: watch::Sender::new(()) };
        let mut output = |stream: usize, sink: &Sink| {
            let (writer, reader) = pipe::pipe()?;
            let is_shown = keep != Keep::Only;
            let pump = Pump {
                rules: self.exit_rules(launch, job),
                bound: (job.is_last_exit && is_shown)
                    .then(|| Bound::new(launch.max_output, self.policy.outputs())),
                sink: is_shown.then(|| sink.clone()),
                keeps: keep != Keep::Nothing,
            };
            let pumped = pump.run(self.clone(), reader, pumps.ended.subscribe());
            pumps.running.spawn(async move { (stream, pumped.await) });
            writer.into_blocking_fd()
        };
        let stdout = output(0, &job.caller.stdout)?;
        let stderr = match &job.caller.stderr {
            None if keep == Keep::Nothing => stdout.try_clone(),
            sink => output(1, sink.as_ref().unwrap_or(&job.caller.stdout)),
        };
        Ok((pumps, [stdout, stderr?]))
    }
}

/// Passes signals on until the program has `ended`. After a time-out the caller ends what is left.
pub async fn wait(
    ended: impl Future<Output = Result<End>>,
    signal: impl Fn(Signal),
    timeout: Duration,
    signals: &mut mpsc::Receiver<Signal>,
) -> Result<End> {
    let mut ended = std::pin::pin!(ended);
    let mut deadline = std::pin::pin!(tokio::time::sleep(timeout));
    loop {
        tokio::select! {
            end = &mut ended => return end,
            Some(arrived) = signals.recv() => signal(arrived),
            () = &mut deadline => break,
        }
    }
    signal(Signal::TERM);
    if tokio::time::timeout(LAST_WORDS, &mut ended).await.is_err() {
        signal(Signal::KILL);
        let _ = tokio::time::timeout(LAST_WORDS, ended).await;
    }
    let limit = humantime::format_duration(timeout);
    let message = format!(
        "timed out after {limit}, and every process was ended. Do less in one call, or ask the operator to raise `timeout`"
    );
    Err(Failure::new(Kind::TimedOut, message))
}
