//! Runs a harness in a sandbox of its own, from which its calls reach this supervisor.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use rustix::process::Signal;
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::record::Record;
use super::served::Served;
use super::terminal::Terminal;
use super::{End, Outcome, Supervisor};
use crate::credential::Injection;
use crate::failure::{Cannot, Failure, Result};
use crate::policy::{Call, Launch, Policy};

/// `wardsh mcp` inside has handed over its streams, and says where it was started.
pub type Connection = (UnixStream, PathBuf);

pub struct Harness {
    policy: Policy,
    served: Weak<Served>,
    pub connections: mpsc::Sender<Connection>,
}

impl Supervisor {
    /// `policy` is the harness's own. Its output is for a person, and is passed on as it is.
    pub async fn run_harness(
        self: &Arc<Self>,
        (policy, launch): (Policy, Launch),
        connections: mpsc::Sender<Connection>,
        signals: mpsc::Receiver<Signal>,
    ) -> Outcome {
        let (name, args) = (launch.plan.argv[0].clone(), launch.plan.argv[1..].to_vec());
        let record = Record::new(self, &Call::Program { name, args });
        let run = async {
            let (terminal, streams) = Terminal::open(false).cannot("open a terminal")?;
            let served =
                Arc::new(self.open(&launch, Injection::default(), streams, &record.scribe).await?);
            let _ =
                self.harness.set(Harness { policy, served: Arc::downgrade(&served), connections });
            self.attend(&served, terminal, signals, || self.guard_harness(), &record.scribe).await
        };
        let end = run.await;
        self.close(record, end)
    }

    /// Hides from the harness, if there is one, every secret file that there is now.
    pub(super) fn guard_harness(&self) -> Result<()> {
        let Some(Harness { policy, served, .. }) = self.harness.get() else { return Ok(()) };
        let Some(served) = served.upgrade() else { return Ok(()) };
        policy.survey_again().inspect_err(|_| served.sandbox.signal(Signal::KILL))?;
        served.renew(policy)
    }

    /// Runs bash on this process's terminal, redacted.
    pub async fn run_interactive(
        self: &Arc<Self>,
        launch: Launch,
        signals: mpsc::Receiver<Signal>,
    ) -> Outcome {
        let record = Record::new(self, &Call::Shell(launch.plan.argv[1..].to_vec()));
        let run = async {
            let (terminal, streams) = Terminal::open(true).cannot("open a terminal")?;
            let served = self.open(&launch, Injection::default(), streams, &record.scribe).await?;
            let renew = || self.survey_again().and_then(|()| served.renew(&self.policy));
            self.attend(&served, terminal, signals, renew, &record.scribe).await
        };
        let end = run.await;
        self.close(record, end)
    }

    fn close(&self, record: Record, end: std::result::Result<End, Failure>) -> Outcome {
        let mut outcome = end.as_ref().map_or_else(Outcome::failed, |end| Outcome::new(*end));
        let messages = [self.policy.mend_git(), record.close(&outcome, end.as_ref().err())];
        outcome.messages.extend(messages.iter().flatten().map(|message| self.message(message)));
        outcome
    }
}
