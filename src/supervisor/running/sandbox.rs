//! A sandbox that is running, with the tasks that serve it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::task::JoinSet;

use crate::failure::Result;
use crate::gateway::checkpoint::Checkpoint;
use crate::gateway::{Gateway, Refusal, Traffic};
use crate::host::{Edits, Snapshot};
use crate::sandbox::Sandbox;
use crate::supervisor::audit_writer::{AuditWriter, CurrentCall};
use crate::supervisor::outcome::End;

const GUARD_PERIOD: Duration = Duration::from_millis(100);

/// Dropping it ends the sandbox, and the tools that it has called.
pub struct RunningSandbox {
    pub(super) sandbox: Sandbox,
    pub(super) tasks: JoinSet<()>,
    /// The program has started even if its network cannot be served.
    pub(super) is_served: Result<()>,
    pub(super) observed: Observed,
    pub backend: &'static str,
    pub current_call: CurrentCall,
}

/// What the supervisor has seen a sandbox do.
pub struct Observed {
    pub(super) edits: SharedEdits,
    pub(super) gateway: Arc<Gateway>,
    pub(super) used_git: Arc<AtomicBool>,
    /// `None` for the shell.
    pub(super) tool: Option<String>,
}

#[derive(Clone)]
pub struct SharedEdits(pub Arc<Mutex<Edits>>);

impl SharedEdits {
    /// With many protected files it looks less often, so that it takes a fiftieth of the time.
    pub async fn keep_guarded(self) {
        let mut pause = GUARD_PERIOD;
        loop {
            tokio::time::sleep(pause).await;
            let start = Instant::now();
            self.lock().guard_replaced_files();
            pause = (50 * start.elapsed()).clamp(GUARD_PERIOD, 10 * GUARD_PERIOD);
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Edits> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RunningSandbox {
    pub async fn wait(&self) -> Result<End> {
        self.is_served.clone()?;
        self.sandbox.wait().await.map(End::from)
    }

    /// Signals the program's process group. SIGKILL ends every process.
    pub fn signal(&self, signal: Signal) {
        self.sandbox.signal(signal);
    }

    /// Gives a persistent sandbox the covers of a new scan, or else ends it.
    pub fn update_covers(&self, snapshot: &Arc<Snapshot>) -> Result<()> {
        self.observed
            .edits
            .lock()
            .update(snapshot.clone())
            .inspect_err(|_| self.signal(Signal::KILL))
    }

    pub fn observed(&self) -> &Observed {
        &self.observed
    }

    /// Ends whatever is left of the sandbox and of the calls that it made.
    pub async fn stop(mut self) -> Observed {
        drop(self.sandbox);
        self.tasks.shutdown().await;
        self.observed
    }
}

impl Observed {
    pub fn traffic(&self) -> Traffic {
        self.gateway.traffic()
    }

    /// For a sandbox that outlives its calls: where its changes wait during a write.
    pub fn set_checkpoint(&self, checkpoint: Option<Checkpoint>) {
        self.gateway.set_checkpoint(checkpoint);
    }

    /// Records what the gateway has refused since this was last asked, and returns what the agent
    /// should hear.
    pub fn take_notices(&self, has_failed: bool, audit: &AuditWriter) -> Vec<String> {
        for refusal in self.gateway.refusals() {
            match refusal {
                Refusal::UndeclaredHost(host) => audit.refused_host(&host, self.tool.as_deref()),
                Refusal::Request(reason) => audit.refused_request(reason),
            }
        }
        let mut notices = self.gateway.notices();
        if self.used_git.swap(false, Ordering::Relaxed) && has_failed {
            notices.extend(self.edits.lock().snapshot.git_advice());
        }
        notices
    }
}
