//! The steps of a write: lock it, look for an earlier run, then answer, ask a person, or launch it.

use std::sync::Arc;
use std::time::SystemTime;

use super::answer::Answers;
use super::approval::Approvals;
use super::earlier::{self, Earlier};
use super::launch::Launcher;
use super::locked::{LockedWrite, within_time_limit};
use super::preview;
use crate::credential::Unavailable;
use crate::failure::Result;
use crate::host::{Host, Snapshot};
use crate::ledger::{Ledger, Record, Server, State};
use crate::policy::{Decided, Launch, Stdin, Write};
use crate::supervisor::call::ActiveCall;
use crate::supervisor::credentials::Credentials;
use crate::supervisor::outcome::End;
use crate::supervisor::redaction::Redaction;
use crate::supervisor::running::runner::Runner;

/// A check's exit status for "it certainly did not happen". Not 1, which any crash gives.
const DID_NOT_HAPPEN: End = End::Exited(3);
const INPUT_WITHHELD: &str = "this write gets no input, because it needs a person's approval and no argument names its \
    input. To send it, name it, as `-` or `@-` does";

pub struct Gate {
    host: Arc<Host>,
    redaction: Arc<Redaction>,
    credentials: Arc<Credentials>,
    runner: Arc<Runner>,
}

impl Gate {
    pub fn new(
        host: Arc<Host>,
        redaction: Arc<Redaction>,
        credentials: Arc<Credentials>,
        runner: Arc<Runner>,
    ) -> Self {
        Self { host, redaction, credentials, runner }
    }

    pub async fn handle(
        &self,
        write: &Decided<Write>,
        snapshot: &Arc<Snapshot>,
        call: &mut ActiveCall,
    ) -> Result<End> {
        let inputs = std::mem::take(&mut call.caller.inputs);
        let look_up = async {
            let mut locked = LockedWrite::new(
                write,
                snapshot,
                inputs,
                self.open_ledger(snapshot),
                &self.redaction,
            )
            .await?;
            let earlier = within_time_limit(write, earlier::find(&mut locked)).await?;
            Ok((locked, earlier))
        };
        let (locked, earlier) = call.unless_signalled(look_up).await?;
        let answers =
            Answers { redaction: &self.redaction, launch: &write.launch, facts: &snapshot.facts };

        let reads_all_input = match earlier {
            Earlier::None { reads_all_input } => reads_all_input,
            Earlier::Found { mut record, input_length } => {
                if let Some(check) = write.check.as_ref().filter(|_| record.state == State::Unknown)
                {
                    self.check(check, &mut record, &locked, call).await?;
                }
                if record.state != State::Failed && write.is_confirmed {
                    locked.input.discard(input_length)?.warn(call);
                }
                match record.state {
                    State::Done => return answers.duplicate(&record, call).await,
                    State::Unknown => return answers.unknown_outcome(&record, call).await,
                    State::Failed => write.stdin == Stdin::ReadWhole,
                }
            }
        };

        if locked.input.is_withheld {
            call.say(INPUT_WITHHELD);
        }
        if !write.is_confirmed {
            let preview = preview::make(&locked, &locked.intent()?, &self.runner, call).await?;
            return answers.dry_run(preview, write.needs_approval, call).await;
        }
        let mut approval = None;
        if write.needs_approval {
            let approvals =
                Approvals { registry: self.host.registry(), runner: &self.runner, answers };
            approval = Some(approvals.require(&locked, call).await?);
        }
        let launcher = Launcher { runner: &self.runner, redaction: &self.redaction };
        launcher.launch_once(locked, reads_all_input, approval, call).await
    }

    async fn open_ledger(&self, snapshot: &Arc<Snapshot>) -> Result<Ledger> {
        let state = self.host.inventory.state();
        let Some(server) = Server::of(self.host.registry(), &snapshot.facts.machine)? else {
            return Ledger::open(state, None).await;
        };
        let url = self.credentials.value(&server.url).await.map_err(Unavailable::for_agent)?;
        Ledger::open(state, Some((server, url))).await
    }

    /// Has an action's own check settle `record`, if it can.
    async fn check(
        &self,
        check: &Decided<Launch>,
        record: &mut Record,
        locked: &LockedWrite<'_>,
        call: &mut ActiveCall,
    ) -> Result<()> {
        let started = record.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let variables = vec![
            ("WARDSH_WRITE_KEY", record.key.clone()),
            ("WARDSH_WRITE_STARTED", started.as_secs().to_string()),
        ];
        let intent = locked.intent()?;
        let mut inputs = locked.input.copy(&intent.stdin.bytes)?;
        let ran =
            self.runner.run_quietly(check, variables, &mut inputs, locked.snapshot, call).await?;
        record.result = self.redaction.for_ledger(&ran.kept.stdout);
        record.state = match ran.end {
            Ok(End::Exited(0)) => State::Done,
            // "Not yet" does not mean "never".
            Ok(DID_NOT_HAPPEN) if !record.may_be_running => State::Failed,
            _ => return Ok(()),
        };
        let key_after = Some(&*intent.key.whole).filter(|now| *now != record.key);
        locked.ledger.settle(&record.key, record.state, &record.result, key_after).await
    }
}
