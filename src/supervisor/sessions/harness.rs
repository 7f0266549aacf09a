//! Runs a harness in a sandbox of its own, from which its calls reach this supervisor.

use std::sync::{Arc, OnceLock, Weak};

use rustix::process::Signal;

use super::terminal::{self, Terminal};
use crate::failure::{Cannot, Result};
use crate::host::notice::{self, Notice};
use crate::host::{self, FileToMask, Host, Snapshot};
use crate::policy::{Decided, Launch};
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::End;
use crate::supervisor::running::runner::Runner;
use crate::supervisor::running::sandbox::RunningSandbox;

/// The harness of a supervisor, if it has one.
#[derive(Default)]
pub struct RunningHarness(OnceLock<(Weak<Host>, Weak<RunningSandbox>)>);

impl RunningHarness {
    /// `host` is the harness's own. Its output is for a person, and is passed on as it is.
    pub async fn run(
        &self,
        host: Arc<Host>,
        launch: &Decided<Launch>,
        snapshot: &Arc<Snapshot>,
        runner: &Runner,
        call: &mut ActiveCall,
    ) -> Result<End> {
        let (terminal, streams) = Terminal::open(None).cannot("open a terminal")?;
        let runner = runner.with_host(host.clone());
        let sandbox = Arc::new(runner.start_persistent(launch, streams, snapshot, call).await?);
        let _ = self.0.set((Arc::downgrade(&host), Arc::downgrade(&sandbox)));
        let end = terminal::run_until_exit(&sandbox, terminal, || self.update_covers(), call).await;
        host.save_answers();
        host.finish_call();
        call.outcome.messages.extend(notice::lines(&host.take_notices()));
        end
    }

    /// What wardsh has to say about the harness's own edits.
    pub fn take_notices(&self) -> Vec<Notice> {
        self.host().map(|host| host.take_notices()).unwrap_or_default()
    }

    pub fn logins(&self) -> Vec<FileToMask> {
        let Some(host) = self.host() else { return Vec::new() };
        let harness = host.inventory.installed.harness.iter();
        harness.flat_map(|harness| host::logins(&host.inventory.machine, &harness.name)).collect()
    }

    /// Covers every secret file that there is now, or else ends the harness.
    pub fn update_covers(&self) -> Result<()> {
        let Some((host, sandbox)) = self.0.get() else { return Ok(()) };
        let Some((host, sandbox)) = host.upgrade().zip(sandbox.upgrade()) else { return Ok(()) };
        let snapshot = host.scan().inspect_err(|_| sandbox.signal(Signal::KILL))?;
        sandbox.update_covers(&snapshot)
    }

    fn host(&self) -> Option<Arc<Host>> {
        self.0.get()?.0.upgrade()
    }
}
