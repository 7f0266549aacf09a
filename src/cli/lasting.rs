//! The commands that last for many calls: `mcp`, `launch` and `-i`.

use std::ffi::OsString;
use std::io::Write;

use tokio::sync::mpsc;

use super::call::block_on;
use super::setting::{Setting, working_directory};
use super::{Options, streams};
use crate::failure::{Cannot, Result};
use crate::mcp;
use crate::supervisor::{Connection, Outcome, Session, client};

pub fn mcp(options: &Options) -> Result<u8> {
    let setting = Setting::read(options)?;
    let session = Session::new(setting.supervisor()?, setting.start, false);
    block_on(async {
        // Ending by ourselves lets the calls that are running be recorded.
        let mut signals = streams::signals().cannot("catch signals")?;
        tokio::select! {
            served = mcp::serve(session, tokio::io::stdin(), tokio::io::stdout()) => served.map(|()| 0),
            Some(signal) = signals.recv() => Ok(128 + signal.as_raw() as u8),
        }
    })
}

pub fn mcp_in_harness() -> Result<u8> {
    block_on(async {
        client::mcp(&working_directory()?).await.map(|()| 0).cannot("reach the supervisor")
    })
}

pub fn launch(options: &Options, argv: &[OsString]) -> Result<u8> {
    let setting = Setting::read(options)?;
    let supervisor = setting.supervisor()?;
    let harness = supervisor.policy.for_harness(
        setting.registry()?,
        &setting.places,
        &setting.choices(None),
        &setting.start,
        argv,
    )?;
    block_on(async {
        let (connections, mut arrivals) = mpsc::channel::<Connection>(1);
        let shared = supervisor.clone();
        tokio::spawn(async move {
            while let Some((stream, cwd)) = arrivals.recv().await {
                let (input, output) = stream.into_split();
                tokio::spawn(mcp::serve(Session::new(shared.clone(), cwd, true), input, output));
            }
        });
        let signals = streams::signals().cannot("catch signals")?;
        Ok(status(supervisor.run_harness(harness, connections, signals).await))
    })
}

pub fn interactive(options: &Options, args: &[OsString]) -> Result<u8> {
    let setting = Setting::read(options)?;
    let supervisor = setting.supervisor()?;
    let launch = supervisor.policy.interactive(args, &setting.start)?;
    block_on(async {
        let signals = streams::signals().cannot("catch signals")?;
        Ok(status(supervisor.run_interactive(launch, signals).await))
    })
}

fn status(outcome: Outcome) -> u8 {
    let _ = std::io::stderr().write_all(outcome.messages.concat().as_bytes());
    outcome.end.exit_status()
}
