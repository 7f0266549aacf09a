//! Waits for a program's end, passes signals on, and ends it at its time limit.

use std::time::Duration;

use rustix::process::Signal;
use tokio::sync::mpsc;

use crate::failure::{Failure, Kind, Result};
use crate::supervisor::outcome::End;

/// Between SIGTERM and SIGKILL: enough for git to remove its lock files.
pub const TERMINATION_GRACE: Duration = Duration::from_secs(1);

/// After a time-out the caller ends whatever is left.
pub async fn wait(
    ended: impl Future<Output = Result<End>>,
    send_signal: impl Fn(Signal),
    timeout: Duration,
    signals: &mut mpsc::Receiver<Signal>,
) -> Result<End> {
    let mut ended = std::pin::pin!(ended);
    let mut deadline = std::pin::pin!(tokio::time::sleep(timeout));
    loop {
        tokio::select! {
            end = &mut ended => return end,
            Some(signal) = signals.recv() => send_signal(signal),
            () = &mut deadline => break,
        }
    }
    send_signal(Signal::TERM);
    if tokio::time::timeout(TERMINATION_GRACE, &mut ended).await.is_err() {
        send_signal(Signal::KILL);
        let _ = tokio::time::timeout(TERMINATION_GRACE, ended).await;
    }
    let limit = humantime::format_duration(timeout);
    let message = format!(
        "timed out after {limit}, and every process was ended. Do less in one call, or ask the operator to raise `timeout`"
    );
    Err(Failure::new(Kind::TimedOut, message))
}
