//! Carries one of a program's streams through the redactor and the bound to its caller.

use std::sync::Arc;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::{Sink, Supervisor};
use crate::output::{Bound, Cut};
use crate::redact::{Counts, Redacted, Redactor, Rules};

const MAX_KEPT: usize = 1 << 20;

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
    pub async fn run(mut self, supervisor: Arc<Supervisor>, mut reader: pipe::Receiver) -> Pumped {
        let mut redactor = Redactor::new(std::mem::take(&mut self.rules), Arc::default());
        let (mut buffer, mut kept, mut more) = (Vec::with_capacity(1 << 16), Vec::new(), true);
        while more {
            buffer.clear();
            more = tokio::select! {
                read = reader.read_buf(&mut buffer) => read.is_ok_and(|length| length > 0),
                () = self.abandoned() => false,
            };
            if more {
                // A tool that the shell called meanwhile may have loaded another credential.
                redactor.hold(supervisor.known.held());
            }
            let text = if more { redactor.push(&buffer) } else { redactor.finish(&[]) };
            if self.keeps && kept.len() < MAX_KEPT {
                kept.extend(text.bytes());
            }
            let text = match &mut self.bound {
                Some(bound) => bound.push(text),
                None => text,
            };
            more &= self.send(text).await || self.keeps;
        }
        let (tail, cut) = self.bound.take().map(Bound::finish).unwrap_or_default();
        self.send(tail).await;
        Pumped { counts: redactor.counts, cut, kept }
    }

    async fn abandoned(&self) {
        match self.sink.as_ref().filter(|_| !self.keeps) {
            Some(sink) => sink.closed().await,
            None => std::future::pending().await,
        }
    }

    async fn send(&self, text: Redacted) -> bool {
        match self.sink.as_ref().filter(|_| !text.bytes().is_empty()) {
            Some(sink) => sink.send(text).await.is_ok(),
            None => true,
        }
    }
}
