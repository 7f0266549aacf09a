//! Keeps a write's stdout back for as long as the write may turn out to be a duplicate or to
//! need a person. The gate's answer is then all that the caller gets.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc;

use crate::redact::Redacted;
use crate::supervisor::caller::Sink;
use crate::supervisor::running::output::MAX_KEPT;

#[derive(Default)]
pub struct HeldOutput {
    pub text: Redacted,
    /// Whether what was passed on before it ends in the middle of a line.
    pub is_mid_line: bool,
}

/// Passes on all that comes `from` the program, and returns what is still held at its end.
pub async fn relay(
    mut from: mpsc::Receiver<Redacted>,
    to: &Sink,
    is_held: &AtomicBool,
) -> HeldOutput {
    let mut held = HeldOutput::default();
    while let Some(text) = from.recv().await {
        held.text.append(text);
        if !is_held.load(Ordering::Relaxed) || held.text.bytes().len() > MAX_KEPT {
            held.is_mid_line =
                held.text.bytes().last().map_or(held.is_mid_line, |last| *last != b'\n');
            // A write goes on even if its reader has left.
            let _ = to.send(std::mem::take(&mut held.text)).await;
        }
    }
    held
}
