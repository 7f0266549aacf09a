//! Launches a write once: records the intent, runs the program, and settles the record.

use std::time::Duration;

use super::conclusion::{self, Sight};
use super::input::Passed;
use super::locked::{Intent, LockedWrite};
use crate::failure::{Cannot, Result};
use crate::ledger::{Reading, State};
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

impl Launcher<'_> {
    /// `approval` is the id of the one that it uses up.
    pub async fn launch_once(
        &self,
        mut locked: LockedWrite<'_>,
        reads_all_input: bool,
        approval: Option<String>,
        call: &mut ActiveCall,
    ) -> Result<End> {
        let write = locked.write;
        // Whatever can fail without an effect comes before the intent.
        let credential = self.runner.credential(&write.launch, call).await?;
        let intent = locked.intent()?;
        let mut passed = locked.input.pass(write.launch.takes_input)?;
        let mut given = Given { credential, variables: Vec::new() };
        if write.action.is_some() {
            given.variables.push(("WARDSH_WRITE_KEY", intent.key.whole.clone()));
        }
        if let Some(id) = approval {
            locked.ledger.spend_approval(&id).await?;
        }

        let expected = if reads_all_input { Reading::All } else { Reading::Unseen };
        let limit = write.launch.timeout.saturating_add(LEEWAY);
        let recorded = locked
            .ledger
            .begin(&intent.key, expected, &locked.command, write.repeat, limit)
            .await?;
        let ran = self
            .runner
            .run_write(write, recorded, given, &mut passed.inputs, locked.snapshot, call)
            .await;

        let mut state = State::Failed;
        let mut result = String::new();
        if let Ok(ran) = &ran {
            state = state_after(write, ran);
            result = self.redaction.for_ledger(&ran.kept.stdout);
        }
        match settle(&mut locked, intent, passed, state, &result, call).await {
            Err(failure) => call.say(format!(
                "the write was launched, but its outcome stays unknown, because {}",
                failure.message
            )),
            Ok(()) if state == State::Unknown && write.repeat != Repeat::Always => {
                call.say(UNKNOWN)
            }
            Ok(()) => {}
        }
        let end = ran?.end?;
        if state == State::Failed && end == End::Exited(0) {
            call.say(NOT_ACCEPTED);
        }
        Ok(end)
    }
}

fn state_after(write: &Write, ran: &Ran) -> State {
    if !ran.has_started {
        return State::Failed;
    }
    let launch = &write.launch;
    let sight = if launch.credential.as_ref().is_some_and(|grant| grant.inject.placeholder) {
        Sight::Requests
    } else if *launch.spec.network() == Network::Any {
        Sight::Nothing
    } else {
        Sight::Connections
    };
    conclusion::conclude(
        ran.end.as_ref().ok().copied(),
        ran.changes,
        sight,
        write.unknown_exits.as_deref(),
    )
}

/// Gives the record the key for what the program read, and then its state.
async fn settle(
    locked: &mut LockedWrite<'_>,
    intent: Intent,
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
    let mut key = intent.key;
    if write.stdin == Stdin::ReadWhole {
        // A person has approved this key, or the program has marked its write with it.
        observed.bytes = intent.stdin.bytes;
    } else if state != State::Failed {
        let begun = std::mem::replace(&mut key, locked.subject.key(&observed.bytes));
        let has_replaced = locked.ledger.note_reading(&begun, &key, observed.reading).await?;
        if has_replaced && write.repeat == Repeat::Never {
            call.say(REPEATED);
        }
    }
    // A retry will find the files as the write has left them.
    let mut key_after = None;
    if write.changes_files && state == State::Done && locked.read_workspace().await.is_ok() {
        key_after =
            Some(locked.subject.key(&observed.bytes).whole).filter(|after| *after != key.whole);
    }
    locked.ledger.settle(&key.whole, state, result, key_after.as_deref()).await
}
