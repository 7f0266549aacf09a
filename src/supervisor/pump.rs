//! Carries one of a program's streams through the redactor and the bound to its caller.

use std::sync::Arc;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::{Sink, Supervisor};
use crate::output::{Bound, Cut};
use crate::redact::{Counts, Redacted, Redactor, Rules};

pub async fn run(
    supervisor: Arc<Supervisor>,
    mut reader: pipe::Receiver,
    rules: Rules,
    mut bound: Option<Bound>,
    sink: Sink,
) -> (Counts, Option<Cut>) {
    let (mut redactor, mut buffer) =
        (Redactor::new(rules, Arc::default()), Vec::with_capacity(1 << 16));
    let send = async |text: Redacted| text.bytes().is_empty() || sink.send(text).await.is_ok();
    loop {
        buffer.clear();
        let more = tokio::select! {
            read = reader.read_buf(&mut buffer) => read.is_ok_and(|length| length > 0),
            () = sink.closed() => return (redactor.counts, None),
        };
        if more {
            // A tool that the shell called meanwhile may have loaded another credential.
            redactor.hold(supervisor.known.held());
        }
        let text = if more { redactor.push(&buffer) } else { redactor.finish(&[]) };
        let text = match &mut bound {
            Some(bound) => bound.push(text),
            None => text,
        };
        if !send(text).await || !more {
            break;
        }
    }
    let (tail, cut) = bound.map(Bound::finish).unwrap_or_default();
    send(tail).await;
    (redactor.counts, cut)
}
