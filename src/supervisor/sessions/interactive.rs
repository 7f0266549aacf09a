//! Runs bash on this process's terminal, redacted.

use std::sync::Arc;

use super::terminal::{self, Terminal};
use crate::failure::{Cannot, Result};
use crate::host::{Host, Snapshot};
use crate::policy::{Decided, Launch};
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::End;
use crate::supervisor::redaction::Redaction;
use crate::supervisor::running::runner::Runner;

pub async fn run(
    host: &Host,
    launch: &Decided<Launch>,
    snapshot: &Arc<Snapshot>,
    runner: &Runner,
    redaction: &Arc<Redaction>,
    call: &mut ActiveCall,
) -> Result<End> {
    let (terminal, streams) = Terminal::open(Some(redaction.clone())).cannot("open a terminal")?;
    let sandbox = runner.start_persistent(launch, streams, snapshot, call).await?;
    let update_covers = || {
        let snapshot = host.scan()?;
        redaction.secrets.learn_files(&snapshot.files_to_mask);
        sandbox.update_covers(&snapshot)
    };
    terminal::run_until_exit(&sandbox, terminal, update_covers, call).await
}
