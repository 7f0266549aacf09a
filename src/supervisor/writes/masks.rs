//! Refuses a write that has a mask in it, which would take the place of a real value.

use std::path::PathBuf;

use super::locked::{Intent, LockedWrite};
use crate::failure::{Cannot, Result};
use crate::ledger::open_regular;
use crate::policy::Stdin;
use crate::redact::{find_mask, has_mask};
use crate::supervisor::running::input::mask_refusal;

/// This is what can be seen before the program starts. Later input is checked on its way to the
/// program, and a request at the gateway.
pub async fn check(locked: &LockedWrite<'_>, intent: &Intent) -> Result<()> {
    let write = locked.write;
    if find_mask(write.command.as_bytes()).is_some() {
        return Err(mask_refusal("an argument"));
    }
    let mut inputs = Vec::from_iter(locked.input.pipes.iter().map(|(_, bytes)| bytes));
    // A loop's input is not this write's, unless the program turns out to read it.
    if !(write.is_stdin_shared && write.stdin == Stdin::Lazy) {
        inputs.push(&intent.stdin.bytes);
    }
    if inputs.iter().any(|bytes| find_mask(bytes).is_some()) {
        return Err(mask_refusal("the input"));
    }
    // With a placeholder, the request shows whether a file is really sent.
    if write.launch.has_placeholder() {
        return Ok(());
    }
    let files = locked.named_files();
    let search = move || -> std::io::Result<Option<PathBuf>> {
        for file in files {
            if open_regular(&file.source).map_or(Ok(false), has_mask)? {
                return Ok(Some(file.path));
            }
        }
        Ok(None)
    };
    let attempt = "read a file that the write names";
    match tokio::task::spawn_blocking(search).await.cannot(attempt)?.cannot(attempt)? {
        Some(file) => Err(mask_refusal(&locked.snapshot.facts.machine.workspace.name_of(&file))),
        None => Ok(()),
    }
}
