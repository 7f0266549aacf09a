//! The commands that last for many calls: `mcp`, `launch` and `-i`.

use std::io::Write;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::call::block_on;
use super::options::Options;
use super::startup::{Startup, working_directory};
use super::streams;
use crate::failure::{Cannot, Result};
use crate::mcp;
use crate::policy::{Call, Origin, Request};
use crate::supervisor::shims::client;
use crate::supervisor::{Caller, LiveSupervisor};

pub fn mcp(options: &Options) -> Result<u8> {
    let startup = Startup::read(options)?;
    let supervisor = startup.live(None)?;
    block_on(async {
        // Catching a signal, rather than dying of it, lets the running calls be recorded.
        let mut signals = streams::signals().cannot("catch signals")?;
        let served = mcp::serve(
            supervisor,
            startup.working_directory(),
            tokio::io::stdin(),
            tokio::io::stdout(),
        );
        tokio::select! {
            served = served => served.map(|()| 0),
            Some(signal) = signals.recv() => Ok(128 + signal.as_raw() as u8),
        }
    })
}

pub fn mcp_in_harness() -> Result<u8> {
    block_on(async {
        client::mcp(working_directory()?).await.map(|()| 0).cannot("reach the supervisor")
    })
}

pub fn launch(options: &Options, harness: Call) -> Result<u8> {
    let startup = Startup::read(options)?;
    let (connections, mut arrivals) = mpsc::channel(1);
    let supervisor = startup.live(Some(connections))?;
    block_on(async {
        let shared = supervisor.clone();
        tokio::spawn(async move {
            while let Some((stream, cwd)) = arrivals.recv().await {
                let (input, output) = stream.into_split();
                tokio::spawn(mcp::serve(shared.clone(), cwd, input, output));
            }
        });
        run_on_terminal(supervisor, startup.request(harness, Origin::Launch)).await
    })
}

pub fn interactive(options: &Options, bash: Call) -> Result<u8> {
    let startup = Startup::read(options)?;
    let supervisor = startup.live(None)?;
    block_on(run_on_terminal(supervisor, startup.request(bash, Origin::Interactive)))
}

async fn run_on_terminal(supervisor: Arc<LiveSupervisor>, request: Request) -> Result<u8> {
    let signals = streams::signals().cannot("catch signals")?;
    let outcome =
        supervisor.current()?.handle(request, Caller::with_signals_only(signals), None).await;
    let _ = std::io::stderr().write_all(outcome.messages.concat().as_bytes());
    Ok(outcome.end.exit_status())
}
