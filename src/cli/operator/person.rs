//! Logs what a person does through wardsh: approvals, and changes to the ledger or the registry.

use crate::audit::{self, Actor, Entry, Event, Log};
use crate::dirs::{Dirs, private_folder};
use crate::failure::Result;
use crate::ledger::{Approval, ApprovalState, Ledger};
use crate::redact::{Redactor, Rules};
use crate::registry::Registry;

pub struct Person {
    log: Log,
    rules: Rules,
}

impl Person {
    pub fn new(dirs: &Dirs, registry: &Registry) -> Self {
        let settings = registry.audit.clone();
        Self {
            log: Log { state: dirs.state.clone(), settings, actor: Actor::of_this_process() },
            rules: Rules::new(&registry.redaction(None)),
        }
    }

    pub async fn decide(
        &self,
        ledger: &Ledger,
        id: &str,
        state: ApprovalState,
    ) -> Result<Approval> {
        let approval = ledger.decide(id, state).await?;
        self.record(Event::Approval, state.name(), format!("{id}: {}", approval.command))?;
        Ok(approval)
    }

    pub fn record(&self, event: Event, verdict: &str, subject: String) -> Result<()> {
        private_folder(&self.log.state)?;
        let entry = Entry {
            event,
            call: audit::new_id(),
            verdict: verdict.into(),
            request: Some(Redactor::new(self.rules.clone(), Default::default()).whole(subject)),
            ..Entry::default()
        };
        self.log.append(entry, true)
    }
}
