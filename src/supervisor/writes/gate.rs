//! The steps of a write: lock it, look for an earlier run, then answer, ask a person, or launch it.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Map, Value};

use super::answer::{Answers, Obstacle};
use super::approval::Approvals;
use super::dry_run::{self, DryRunner};
use super::earlier::{self, Earlier};
use super::launch::{Launched, Launcher};
use super::locked::{Intent, LockedWrite, within_time_limit};
use super::requests::{Rulings, Stop};
use super::{masks, preview};
use crate::credential::Unavailable;
use crate::failure::{Failure, Result};
use crate::gateway::checkpoint::Change;
use crate::host::{Host, Snapshot};
use crate::ledger::{Ledger, Record, Server, State, key_of_repeat};
use crate::policy::{Decided, Launch, Stdin, Write};
use crate::redact::{Redacted, Redactor};
use crate::supervisor::call::ActiveCall;
use crate::supervisor::credentials::Credentials;
use crate::supervisor::outcome::End;
use crate::supervisor::redaction::Redaction;
use crate::supervisor::running::runner::{Given, Runner};

/// A check's exit status for "it certainly did not happen". Not 1, which any crash gives.
const DID_NOT_HAPPEN: End = End::Exited(3);
const INPUT_WITHHELD: &str = "this write gets no input, because it needs a person's approval and no argument names its \
    input. To send it, name it, as `-` or `@-` does";
const FAILED_AFTER_DUPLICATE: &str =
    "the program then failed, so any further change that it had to send was not sent";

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
        let (mut locked, earlier) = call.unless_signalled(look_up).await?;

        let reads_all_input = match earlier {
            Earlier::None { reads_all_input } => reads_all_input,
            Earlier::Found { mut record, input_length } => {
                if let Some(check) = write.check.as_ref().filter(|_| record.state == State::Unknown)
                {
                    self.check(check, &mut record, &locked, call).await?;
                }
                if record.state != State::Failed {
                    if write.is_confirmed {
                        locked.input.discard(input_length)?.warn(call);
                    }
                    let obstacle = Obstacle::by_words(*record, &locked);
                    return self.answers(&locked).not_again(obstacle, call).await;
                }
                write.stdin == Stdin::ReadWhole
            }
        };

        let intent = locked.intent()?;
        masks::check(&locked, &intent).await?;
        if locked.input.is_withheld {
            call.say(INPUT_WITHHELD);
        }
        let mut approval = None;
        if !write.is_confirmed || write.needs_approval {
            match self.preview(&locked, &intent, call).await? {
                Continue(id) => approval = id,
                Break(end) => return Ok(end),
            }
        }
        let launcher = Launcher { runner: &self.runner, redaction: &self.redaction };
        let launched =
            launcher.launch_once(&mut locked, &intent, reads_all_input, approval, call).await?;
        self.report(launched, &locked, &intent, call).await
    }

    /// Answers a dry run, or lets a write that a person has approved go on. That comes with the id
    /// of the approval, unless this is for a request and so is used up only when that is sent.
    async fn preview(
        &self,
        locked: &LockedWrite<'_>,
        intent: &Intent,
        call: &mut ActiveCall,
    ) -> Result<ControlFlow<End, Option<String>>> {
        let write = locked.write;
        let answers = self.answers(locked);
        let mut change = None;
        let mut from_wire = Map::new();
        if let Some(launch) = &write.dry_run {
            let (ran, mut rulings) = self.dry_runner().run(launch, locked, intent, call).await?;
            match rulings.stop.take() {
                Some(Stop::Refused(failure)) => return Err(failure),
                Some(Stop::Unknown(record)) => {
                    let obstacle = Obstacle::by_request(&record, &rulings, locked).await?;
                    return answers.not_again(obstacle, call).await.map(Break);
                }
                Some(Stop::Held(held)) => {
                    from_wire = self.show(change.insert(held), locked, call).await?
                }
                None if rulings.has_only_duplicates() => {
                    return self.skip(&rulings, ran.end, locked, call).await.map(Break);
                }
                None => from_wire = dry_run::without_request(ran)?,
            }
        }
        // With no request there is nothing to ask a person about, unless the program may have failed
        // only because it could not write a file. Any request of the real run is held in any case.
        let status = from_wire.get("exitCode").filter(|_| write.is_approved_by_request());
        if write.is_confirmed && status.is_some_and(|status| status == 0) {
            return Ok(Continue(None));
        }
        if !write.is_confirmed || status.is_some() && !write.changes_files {
            let preview = preview::make(locked, intent, from_wire, &self.runner, call).await?;
            return answers.dry_run(preview, call).await.map(Break);
        }
        change.take_if(|_| !write.is_approved_by_request());
        let id = self.approvals(locked).require(intent, change.as_deref(), from_wire, call).await?;
        Ok(Continue(change.is_none().then_some(id)))
    }

    /// Tells the caller what the gate did to a write's requests.
    async fn report(
        &self,
        Launched { end, mut rulings, held_output }: Launched,
        locked: &LockedWrite<'_>,
        intent: &Intent,
        call: &mut ActiveCall,
    ) -> Result<End> {
        let stop = rulings.stop.take();
        if stop.is_none() && rulings.has_only_duplicates() {
            return self.skip(&rulings, end, locked, call).await;
        }
        let rest = match stop {
            None | Some(Stop::Refused(_)) => held_output.text,
            // The gate's answer needs a line of its own.
            Some(_) if held_output.is_mid_line => Redactor::default().finish(b"\n"),
            Some(_) => Redacted::default(),
        };
        if !rest.bytes().is_empty() {
            let _ = call.caller.stdout.send(rest).await;
        }
        let has_finished = stop.is_none() && matches!(end, Ok(End::Exited(0)));
        call.outcome.messages.extend(rulings.account(has_finished));
        match stop {
            None => end,
            Some(Stop::Refused(failure)) => Err(failure),
            Some(Stop::Unknown(record)) => {
                let obstacle = Obstacle::by_request(&record, &rulings, locked).await?;
                self.answers(locked).not_again(obstacle, call).await
            }
            Some(Stop::Held(change)) => {
                let from_wire = self.show(&change, locked, call).await?;
                self.approvals(locked).require(intent, Some(&change), from_wire, call).await?;
                Err(Failure::refused("the request has only just been approved. Repeat the call"))
            }
        }
    }

    /// For a program whose every change was a duplicate.
    async fn skip(
        &self,
        rulings: &Rulings,
        end: Result<End>,
        locked: &LockedWrite<'_>,
        call: &mut ActiveCall,
    ) -> Result<End> {
        call.outcome.cuts[0] = None;
        let obstacle = Obstacle::by_request(&rulings.duplicates[0], rulings, locked).await?;
        self.answers(locked).not_again(obstacle, call).await?;
        if !matches!(end, Ok(End::Exited(0))) {
            call.say(FAILED_AFTER_DUPLICATE);
        }
        end
    }

    async fn show(
        &self,
        change: &Change,
        locked: &LockedWrite<'_>,
        call: &mut ActiveCall,
    ) -> Result<Map<String, Value>> {
        let request = self.dry_runner().show(change, locked, call).await?;
        Ok(Map::from_iter([("request".into(), request)]))
    }

    fn answers<'a>(&'a self, locked: &'a LockedWrite<'a>) -> Answers<'a> {
        Answers { redaction: &self.redaction, locked }
    }

    fn approvals<'a>(&'a self, locked: &'a LockedWrite<'a>) -> Approvals<'a> {
        Approvals {
            registry: self.host.registry(),
            runner: &self.runner,
            answers: self.answers(locked),
        }
    }

    fn dry_runner(&self) -> DryRunner<'_> {
        DryRunner { runner: &self.runner, redaction: &self.redaction }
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
            ("WARDSH_WRITE_KEY", key_of_repeat(&record.key, &record.again)),
            ("WARDSH_WRITE_STARTED", started.as_secs().to_string()),
        ];
        let intent = locked.intent()?;
        let mut inputs = locked.input.copy(&intent.stdin.bytes)?;
        let given = Given { variables, ..Given::default() };
        let ran = self.runner.run_quietly(check, given, &mut inputs, locked.snapshot, call).await?;
        record.result = self.redaction.for_ledger(&ran.kept.stdout);
        record.state = match ran.end {
            Ok(End::Exited(0)) => State::Done,
            // "Not yet" does not mean "never".
            Ok(DID_NOT_HAPPEN) if !record.may_be_running => State::Failed,
            _ => return Ok(()),
        };
        let key_after = Some(&*intent.key.whole).filter(|now| *now != record.key);
        locked.ledger.resolve(record, record.state, key_after).await
    }
}
