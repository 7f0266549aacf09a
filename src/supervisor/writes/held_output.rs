//! Keeps a write's stdout back for as long as the write may turn out to be a duplicate, whose
//! answer is then all that the caller gets.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc;

use crate::redact::Redacted;
use crate::supervisor::caller::Sink;
use crate::supervisor::running::output::MAX_KEPT;

/// Passes on all that comes `from` the program, and returns what is still held at its end.
pub async fn relay(
    mut from: mpsc::Receiver<Redacted>,
    to: &Sink,
    is_held: &AtomicBool,
) -> Redacted {
    let mut held = Redacted::default();
    while let Some(text) = from.recv().await {
        held.append(text);
        if !is_held.load(Ordering::Relaxed) || held.bytes().len() > MAX_KEPT {
            // A write goes on even if its reader has left.
            let _ = to.send(std::mem::take(&mut held)).await;
        }
    }
    held
}
