//! Runs one sandbox to its end: its pipes, its signals, its time limit and what it starts.

use std::borrow::Cow;
use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::pump::Pump;
use super::{End, Job, Sink, Supervisor, input, server};
use crate::credential::Injection;
use crate::egress::{Changes, Gateway, Swap};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::output::Bound;
use crate::policy::{self, Launch};
use crate::sandbox::{self, Sandbox, Started, Watch};

/// Between SIGTERM and SIGKILL at a time-out: enough for git to remove its lock files.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Whether the supervisor itself needs the program's output.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    AndShow,
    Only,
}

pub struct Ran {
    pub end: Result<End>,
    /// The start of stdout and of stderr, redacted.
    pub kept: [Vec<u8>; 2],
    pub changes: Changes,
}

impl Supervisor {
    /// An error means that the program did not start.
    pub(super) async fn launch(
        self: &Arc<Self>,
        launch: &Launch,
        mut credential: Injection,
        keep: Keep,
        job: &mut Job,
    ) -> Result<Ran> {
        let (mut descriptors, mut pumps, mut helpers) =
            (Vec::new(), JoinSet::new(), JoinSet::new());
        for (number, source) in job.caller.inputs.drain(..).filter(|_| launch.takes_input) {
            descriptors.extend(
                input::connect(source, &mut helpers)
                    .cannot("pass on the input")?
                    .map(|fd| (number, fd)),
            );
        }
        if launch.plan.shims {
            let stdin = descriptors.iter().find(|(number, _)| *number == 0);
            let _ = self
                .shell_stdin
                .set(stdin.and_then(|(_, pipe)| Some(rustix::fs::fstat(pipe).ok()?.st_ino)));
        }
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
            let pumped = pump.run(self.clone(), reader);
            pumps.spawn(async move { (stream, pumped.await) });
            writer.into_blocking_fd()
        };
        let stdout = output(0, &job.caller.stdout).cannot("open a pipe")?;
        let stderr = match &job.caller.stderr {
            None if keep == Keep::Nothing => stdout.try_clone(),
            sink => output(1, sink.as_ref().unwrap_or(&job.caller.stdout)),
        };
        descriptors.extend([(1, stdout), (2, stderr.cannot("open a pipe")?)]);

        let mut plan = Cow::Borrowed(&launch.plan);
        let swap = credential
            .placeholder
            .take()
            .map(|placeholder| {
                Swap::new(placeholder, launch.read_only.clone(), launch.ca_file.clone())
            })
            .transpose()?;
        if let Some(swap) = &swap {
            policy::trust(plan.to_mut(), swap.authority_pem().into(), true);
        }
        let gateway = Gateway::new(launch.hosts.clone(), swap);
        let Started { sandbox, watch, shims, gateway: sockets } =
            sandbox::start(&plan, credential, descriptors).await?;
        let is_served = gateway.serve(sockets, &mut helpers).cannot("serve the sandbox's network");
        if let Some(socket) = shims {
            helpers.spawn(server::serve(self.clone(), socket));
        }
        let mut used_git = launch.plan.program.ends_with("git");
        let end = tokio::select! {
            Err(failure) = async { is_served } => Err(failure),
            end = wait(&sandbox, launch.timeout, &mut job.caller.signals) => end,
            end = self.watch(launch, watch, &gateway, &mut used_git) => end,
        };
        // With the sandbox gone no process holds the pipes, so the pumps reach their end.
        drop(sandbox);
        helpers.shutdown().await;
        let mut ran = Ran { end, kept: Default::default(), changes: gateway.changes() };
        for (stream, pumped) in
            job.unless_signalled(async { Ok(pumps.join_all().await) }).await.unwrap_or_default()
        {
            pumped.counts.into_iter().for_each(|(label, count)| {
                *job.outcome.redactions.entry(label).or_default() += count
            });
            (job.outcome.cuts[stream], ran.kept[stream]) = (pumped.cut, pumped.kept);
        }
        job.outcome.messages.extend(gateway.notices());
        if used_git && !matches!(ran.end, Ok(End::Exited(0))) {
            job.outcome.messages.extend(self.policy.git_advice());
        }
        Ok(ran)
    }

    /// Answers each start of a program. It never returns.
    async fn watch(
        &self,
        launch: &Launch,
        watch: Watch,
        gateway: &Gateway,
        used_git: &mut bool,
    ) -> Result<End> {
        let mut last_refused = 0;
        while let Some(start) = watch.next().await {
            start
                .destination()
                .into_iter()
                .for_each(|address| gateway.foresee(address, || start.has_server(address)));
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
