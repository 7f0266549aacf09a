//! Carries a program's stdout and stderr through the redactor and the bound to its caller.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::error_lines::ErrorLines;
use crate::output::{Bound, Cut};
use crate::policy::Launch;
use crate::redact::{Counts, Redacted, Redactor};
use crate::supervisor::call::ActiveCall;
use crate::supervisor::caller::Sink;
use crate::supervisor::redaction::Redaction;

/// A little more than this is kept of a longer stream, which shows that it was cut.
pub const MAX_KEPT: usize = 4 << 20;
/// How long a background process that holds the pipe can add to a call's output.
const BACKGROUND_GRACE: Duration = Duration::from_millis(250);

/// Who gets a program's output.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Caller,
    /// As for a write, whose result the ledger keeps.
    CallerAndSupervisor,
    /// As for a preview or a check.
    Supervisor,
}

/// The start of each stream, redacted, if the supervisor is in the audience.
#[derive(Default)]
pub struct Kept {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// The ends of the pipes that the program writes to.
pub struct ProgramStreams {
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

/// The output of one running program.
pub struct Output {
    /// Each with 0 for stdout or 1 for stderr.
    pumps: JoinSet<(usize, Pumped)>,
    /// Dropping it tells the pumps that the program has ended.
    ended: watch::Sender<()>,
}

impl Output {
    /// What is cut is saved in the folder `saved`.
    pub fn start(
        launch: &Launch,
        audience: Audience,
        redaction: &Arc<Redaction>,
        saved: &Path,
        call: &ActiveCall,
    ) -> io::Result<(Self, ProgramStreams)> {
        let mut output = Self { pumps: JoinSet::new(), ended: watch::Sender::new(()) };
        let is_shown = audience != Audience::Supervisor;
        let mut open = |stream: usize, sink: &Sink| {
            let (writer, reader) = pipe::pipe()?;
            let pump = Pump {
                redaction: redaction.clone(),
                redactor: redaction.for_output(launch, call),
                bound: (is_shown && call.goes_to_agent)
                    .then(|| Bound::new(launch.max_output, saved.to_owned())),
                sink: is_shown.then(|| sink.clone()),
                errors: ErrorLines::default(),
                ends_mid_line: false,
                kept: (audience != Audience::Caller).then(Vec::new),
            };
            let pumped = pump.run(reader, output.ended.subscribe());
            output.pumps.spawn(async move { (stream, pumped.await) });
            writer.into_blocking_fd()
        };
        let stdout = open(0, &call.caller.stdout)?;
        let stderr = match &call.caller.stderr {
            // One pipe keeps the two in order.
            None if audience == Audience::Caller => stdout.try_clone()?,
            sink => open(1, sink.as_ref().unwrap_or(&call.caller.stdout))?,
        };
        Ok((output, ProgramStreams { stdout, stderr }))
    }

    /// Call it when the program has ended.
    pub async fn finish(self, call: &mut ActiveCall) -> Kept {
        drop(self.ended);
        let mut kept = [Vec::new(), Vec::new()];
        let all = call.unless_signalled(async { Ok(self.pumps.join_all().await) }).await;
        for (stream, pumped) in all.unwrap_or_default() {
            for (label, count) in pumped.counts {
                *call.outcome.redactions.entry(label).or_default() += count;
            }
            call.outcome.cuts[stream] = pumped.cut;
            call.error_lines.extend(pumped.errors.0);
            if stream == 1 || call.caller.stderr.is_none() {
                call.outcome.ends_mid_line = pumped.ends_mid_line;
            }
            kept[stream] = pumped.kept;
        }
        let [stdout, stderr] = kept;
        Kept { stdout, stderr }
    }
}

/// Carries one stream.
struct Pump {
    redaction: Arc<Redaction>,
    redactor: Redactor,
    bound: Option<Bound>,
    sink: Option<Sink>,
    /// A stream that is kept is read on if the caller leaves: SIGPIPE must not cut a write off.
    kept: Option<Vec<u8>>,
    errors: ErrorLines,
    ends_mid_line: bool,
}

struct Pumped {
    counts: Counts,
    cut: Option<Cut>,
    kept: Vec<u8>,
    errors: ErrorLines,
    ends_mid_line: bool,
}

impl Pump {
    async fn run(mut self, reader: pipe::Receiver, mut ended: watch::Receiver<()>) -> Pumped {
        let mut grace_over = std::pin::pin!(async {
            let _ = ended.changed().await;
            tokio::time::sleep(BACKGROUND_GRACE).await
        });
        let mut reader = reader.take(u64::MAX);
        let mut is_grace_over = false;
        let mut buffer = Vec::with_capacity(1 << 16);
        loop {
            buffer.clear();
            tokio::select! {
                read = reader.read_buf(&mut buffer) => if !matches!(read, Ok(1..)) { break },
                () = self.caller_left() => break,
                () = &mut grace_over, if !is_grace_over => {
                    // Only what is in the pipe by now is still this call's.
                    reader.set_limit(rustix::io::ioctl_fionread(reader.get_ref()).unwrap_or(0));
                    is_grace_over = true;
                    continue;
                }
            }
            // A tool that the shell called meanwhile may have loaded another credential.
            self.redactor.hold(self.redaction.secrets.known());
            let text = self.redactor.push(&buffer);
            let shown = self.keep_and_bound(text);
            if !self.send(shown).await && self.kept.is_none() {
                break;
            }
        }
        if is_grace_over {
            // A server that was left running must get no SIGPIPE for its next line.
            tokio::spawn(async {
                tokio::io::copy(&mut reader.into_inner(), &mut tokio::io::sink()).await
            });
        }

        let text = self.redactor.finish(&[]);
        let last = self.keep_and_bound(text);
        let (tail, cut) = self.bound.take().map(Bound::finish).unwrap_or_default();
        for text in [last, tail] {
            if !text.bytes().is_empty() {
                self.send(text).await;
            }
        }
        Pumped {
            counts: self.redactor.counts,
            cut,
            kept: self.kept.unwrap_or_default(),
            errors: self.errors,
            ends_mid_line: self.ends_mid_line,
        }
    }

    /// Returns the part of `text` that may be shown now.
    fn keep_and_bound(&mut self, text: Redacted) -> Redacted {
        if let Some(kept) = self.kept.as_mut().filter(|kept| kept.len() <= MAX_KEPT) {
            kept.extend(text.bytes());
        }
        match &mut self.bound {
            Some(bound) => {
                self.errors.read(text.bytes());
                bound.push(text)
            }
            None => text,
        }
    }

    async fn caller_left(&self) {
        match &self.sink {
            Some(sink) if self.kept.is_none() => sink.closed().await,
            _ => std::future::pending().await,
        }
    }

    /// False if the caller has left.
    async fn send(&mut self, text: Redacted) -> bool {
        if let Some(last) = text.bytes().last().filter(|_| self.sink.is_some()) {
            self.ends_mid_line = *last != b'\n';
        }
        match &self.sink {
            Some(sink) => sink.send(text).await.is_ok(),
            None => true,
        }
    }
}
