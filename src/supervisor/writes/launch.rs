//! Launches a write once: records the intent, runs the program, and settles the record.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::sync::mpsc;

use super::conclusion::{self, Changes, Sight};
use super::held_output::{self, HeldOutput};
use super::input::Passed;
use super::locked::{Intent, LockedWrite};
use super::requests::{RequestGate, Rulings, Stop};
use crate::failure::{Cannot, Kind, Result};
use crate::ledger::{NewRun, Reading, State, Ticket};
use crate::policy::{Stdin, Write};
use crate::registry::{Network, Repeat};
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::End;
use crate::supervisor::redaction::Redaction;
use crate::supervisor::running::runner::{Given, Ran, Runner};

/// Beside a write's time limit: for building its sandbox, and for ending it.
const LEEWAY: Duration = Duration::from_secs(30);

const UNKNOWN: &str = "it is unknown whether this write happened. Repeating the same call is safe: it will not happen twice";
const NOT_ACCEPTED: &str =
    "the program exited 0, but the write did not happen: no host accepted a change";
const FROM_TERMINAL: &str = "warning: the program read its input, but a write gets none from a terminal. Give it from a pipe or a file";
const REPEATED: &str = "warning: the program read only the start of this input, and an earlier write had just that start \
    as its input. So it has happened twice";

pub struct Launcher<'a> {
    pub runner: &'a Runner,
    pub redaction: &'a Redaction,
}

/// A run whose record has been settled.
pub struct Launched {
    pub end: Result<End>,
    pub rulings: Rulings,
    pub held_output: HeldOutput,
}

impl Launcher<'_> {
    /// `approval` is the id of the one that it uses up.
    pub async fn launch_once(
        &self,
        locked: &mut LockedWrite<'_>,
        intent: &Intent,
        reads_all_input: bool,
        mut approval: Option<String>,
        call: &mut ActiveCall,
    ) -> Result<Launched> {
        let write = locked.write;
        // Whatever can fail without an effect comes before the intent.
        let credential = self.runner.credential(&write.launch, call).await?;
        let mut passed = locked.input.pass(write.launch.takes_input)?;
        let landed = locked.landed(intent).await?;
        let mut ticket = None;
        if let Some(budget) = write.budget.filter(|_| landed.is_empty()) {
            ticket = Some(locked.ledger.take_from_budget(&write.tool, budget).await?);
        }
        // If the program then sends a request, which must be approved too, it has to start once more.
        let kept_approval = approval.take_if(|_| write.is_approved_by_request());
        if let Some(id) = approval {
            locked.ledger.spend_approval(&id).await?;
        }
        let new_run = NewRun {
            key: &intent.key,
            resumes: landed.first().map(|request| &*request.run),
            lifted: &locked.lifted,
            again: &write.again.ids(),
            reading: if reads_all_input { Reading::All } else { Reading::Unseen },
            command: &locked.command,
            actor: call.audit.actor().clone(),
            repeat: write.repeat,
            limit: write.launch.timeout.saturating_add(LEEWAY),
        };
        let recorded = locked.ledger.begin(new_run).await?;

        let (checkpoint, changes) = locked.checkpoint();
        let given =
            Given { credential, variables: locked.variables(intent), checkpoint: Some(checkpoint) };
        let holds_output = &AtomicBool::default();
        let was_resumed = !landed.is_empty();
        let gate = RequestGate {
            locked,
            intent,
            redaction: self.redaction,
            recorded: Some(&recorded),
            landed,
            holds_output,
        };
        let (to_relay, from_program) = mpsc::channel(1);
        let stdout = std::mem::replace(&mut call.caller.stdout, to_relay);
        let run = async {
            let ran = self
                .runner
                .run_write(write, &recorded, given, &mut passed.inputs, locked.snapshot, call)
                .await;
            call.caller.stdout = stdout.clone();
            ran
        };
        let relay = held_output::relay(from_program, &stdout, holds_output);
        let (ran, rulings, held_output) = tokio::join!(run, gate.serve(changes), relay);

        let mut state = ran.as_ref().map_or(State::Failed, |ran| state_after(write, ran, &rulings));
        let is_waiting = matches!(rulings.stop, Some(Stop::Held(_)));
        if let Some(id) = kept_approval.filter(|_| !is_waiting) {
            let _ = locked.ledger.spend_approval(&id).await;
        }
        if was_resumed && state == State::Failed && !is_waiting {
            state = State::Unknown;
        }
        let result =
            ran.as_ref().map_or(String::new(), |ran| self.redaction.for_ledger(&ran.kept.stdout));
        let has_tried_no_change = ran.as_ref().is_ok_and(|ran| ran.traffic.tried == 0);
        let end = ran.and_then(|ran| ran.end);
        let is_gated = rulings.stop.is_some() || rulings.has_only_duplicates();
        // Its operator has said that only a changing request is a write, and it has sent none.
        let was_idle = state == State::Done && write.dry_run.is_some() && has_tried_no_change;
        let has_failed = state == State::Failed && !was_resumed && rulings.count(State::Done) == 0;
        let settled = if has_failed || was_idle {
            settle_unchanged(
                locked,
                intent,
                passed,
                &result,
                is_gated || was_idle,
                ticket.filter(|_| rulings.sent.is_empty()),
                call,
            )
            .await
        } else {
            settle(locked, intent, passed, state, &result, call).await
        };
        match settled {
            Err(failure) => call.say(format!(
                "the write was launched, but its outcome stays unknown, because {}",
                failure.message
            )),
            Ok(())
                if state == State::Unknown
                    && write.repeat != Repeat::Always
                    && !rulings.is_partial() =>
            {
                call.say(UNKNOWN)
            }
            Ok(()) => {}
        }
        let has_succeeded = matches!(end, Ok(End::Exited(0)));
        if state == State::Failed && has_succeeded && !is_gated {
            call.say(NOT_ACCEPTED);
        }
        Ok(Launched { end, rulings, held_output })
    }
}

fn state_after(write: &Write, ran: &Ran, rulings: &Rulings) -> State {
    let changes = Changes {
        accepted: rulings.count(State::Done),
        in_doubt: rulings.count(State::Unknown),
        not_made: rulings.sent.len() - rulings.count(State::Done) - rulings.count(State::Unknown),
        traffic: ran.traffic,
    };
    let sight = if write.launch.has_placeholder() {
        Sight::Requests
    } else if *write.launch.spec.network() == Network::Any {
        Sight::Nothing
    } else {
        Sight::Connections
    };
    // wardsh has ended the program over its input, at a point where it could not have acted yet.
    let is_input_refused = ran.end.as_ref().is_err_and(|failure| failure.kind == Kind::Refused)
        && match sight {
            Sight::Requests => ran.traffic.sql.committed + ran.traffic.sql.in_doubt == 0,
            Sight::Connections => ran.traffic.connections == 0 && !write.changes_files,
            Sight::Nothing => false,
        };
    match rulings.stop {
        _ if !ran.has_started || rulings.has_only_duplicates() => State::Failed,
        // It goes on from there when a person has approved the request.
        Some(Stop::Held(_)) if changes.in_doubt == 0 => State::Failed,
        _ if rulings.is_partial() => State::Unknown,
        _ if rulings.stop.is_some() || is_input_refused => {
            if changes.accepted + changes.in_doubt == 0 { State::Failed } else { State::Unknown }
        }
        _ => {
            let end = ran.end.as_ref().ok().copied();
            conclusion::conclude(end, changes, sight, write.unknown_exits.as_deref())
        }
    }
}

/// After a run that has changed nothing, an earlier run's record counts again. A run that the gate
/// stopped, or that had nothing to send, leaves no record of its own, and costs nothing of the budget.
async fn settle_unchanged(
    locked: &mut LockedWrite<'_>,
    intent: &Intent,
    passed: Passed,
    result: &str,
    leaves_no_record: bool,
    unused: Option<Ticket>,
    call: &mut ActiveCall,
) -> Result<()> {
    let key = &intent.key.whole;
    if let Some(ticket) = unused.filter(|_| leaves_no_record) {
        locked.ledger.return_to_budget(ticket).await?;
    }
    match locked.lifted.iter().find(|record| record.key == *key) {
        Some(record) => locked.ledger.restore(record).await,
        None if leaves_no_record => locked.ledger.withdraw(key).await,
        None => settle(locked, intent, passed, State::Failed, result, call).await,
    }
}

/// Gives the record the key for what the program read, and then its state.
async fn settle(
    locked: &mut LockedWrite<'_>,
    intent: &Intent,
    passed: Passed,
    state: State,
    result: &str,
    call: &mut ActiveCall,
) -> Result<()> {
    let write = locked.write;
    let mut observed = passed.observe(write.stdin == Stdin::Named).cannot("see what it read")?;
    observed.lost.warn(call);
    if locked.input.is_terminal && observed.reading == Reading::All {
        call.say(FROM_TERMINAL);
    }
    let mut key = intent.key.clone();
    if write.stdin == Stdin::ReadWhole {
        // A person has approved this key, or the program has marked its write with it.
        observed.bytes = intent.stdin.bytes.clone();
    } else if state != State::Failed {
        key = locked.subject.key(&observed.bytes);
        let has_replaced = locked.ledger.note_reading(&intent.key, &key, observed.reading).await?;
        let is_on_purpose = locked.lifted.iter().any(|record| record.key == key.whole);
        if has_replaced && write.repeat == Repeat::Never && !is_on_purpose {
            call.say(REPEATED);
        }
    }
    // A retry will find the files as the write has left them. Frozen ones it could not change.
    let mut key_after = None;
    let may_differ = write.changes_files && write.frozen.is_none();
    if may_differ && state == State::Done && locked.read_workspace().await.is_ok() {
        key_after =
            Some(locked.subject.key(&observed.bytes).whole).filter(|after| *after != key.whole);
    }
    locked.ledger.settle(&key.whole, state, result, key_after.as_deref()).await
}
