//! Carries one of a program's streams through the redactor and the bound to its caller.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;

use super::{Sink, Supervisor};
use crate::output::{Bound, Cut};
use crate::redact::{Counts, Redacted, Redactor, Rules};

/// A little more than this is kept of a longer stream, which shows that it was cut.
pub const MAX_KEPT: usize = 4 << 20;
/// How long a background process that holds the pipe can add to a call's output.
const GRACE: Duration = Duration::from_millis(250);

pub struct Pump {
    pub rules: Rules,
    pub bound: Option<Bound>,
    pub sink: Option<Sink>,
    /// Keep the start of the stream, and read on if the caller leaves: SIGPIPE must not cut a
    /// write off halfway.
    pub keeps: bool,
}

#[derive(Default)]
pub struct Pumped {
    pub counts: Counts,
    pub cut: Option<Cut>,
    pub kept: Vec<u8>,
}

impl Pump {
    /// The sender of `ended` is dropped when the program has ended.
    pub async fn run(
        mut self,
        supervisor: Arc<Supervisor>,
        reader: pipe::Receiver,
        mut ended: watch::Receiver<()>,
    ) -> Pumped {
        let mut redactor = Redactor::new(std::mem::take(&mut self.rules), Arc::default());
        let (mut buffer, mut kept, mut more) = (Vec::with_capacity(1 << 16), Vec::new(), true);
        let mut overdue = std::pin::pin!(async {
            let _ = ended.changed().await;
            tokio::time::sleep(GRACE).await
        });
        let (mut reader, mut is_overdue) = (reader.take(u64::MAX), false);
        while more {
            buffer.clear();
            more = tokio::select! {
                read = reader.read_buf(&mut buffer) => read.is_ok_and(|length| length > 0),
                () = self.abandoned() => false,
                () = &mut overdue, if !is_overdue => {
                    reader.set_limit(rustix::io::ioctl_fionread(reader.get_ref()).unwrap_or(0));
                    is_overdue = true;
                    continue;
                }
            };
            if more {
                // A tool that the shell called meanwhile may have loaded another credential.
                redactor.hold(supervisor.known.held());
            }
            let text = if more { redactor.push(&buffer) } else { redactor.finish(&[]) };
            if self.keeps && kept.len() <= MAX_KEPT {
                kept.extend(text.bytes());
            }
            let text = match &mut self.bound {
                Some(bound) => bound.push(text),
                None => text,
            };
            more &= self.send(text, more).await || self.keeps;
        }
        if is_overdue {
            // A server that was left running must get no SIGPIPE for its next line.
            tokio::spawn(async {
                tokio::io::copy(&mut reader.into_inner(), &mut tokio::io::sink()).await
            });
        }
        let (tail, cut) = self.bound.take().map(Bound::finish).unwrap_or_default();
        self.send(tail, false).await;
        Pumped { counts: redactor.counts, cut, kept }
    }

    async fn abandoned(&self) {
        match self.sink.as_ref().filter(|_| !self.keeps) {
            Some(sink) => sink.closed().await,
            None => std::future::pending().await,
        }
    }

    /// An empty text is worth sending only while `more` may follow.
    async fn send(&self, text: Redacted, more: bool) -> bool {
        match self.sink.as_ref().filter(|_| more || !text.bytes().is_empty()) {
            Some(sink) => sink.send(text).await.is_ok(),
            None => true,
        }
    }
}
