//! Rules on each changing request of a write, while its program waits.
//!
//! A request that the tool has sent before is answered from the ledger, so that the program can go
//! on to any that is new. Requests take turns, so a call never holds the locks of two.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::mpsc;

use super::locked::{Intent, LockedWrite};
use crate::failure::Failure;
use crate::gateway::checkpoint::{Change, Fate, Held, Permit, Reply, Ruling, Shown};
use crate::ledger::{ApprovalState, RecordedIntent, RequestKey, RequestRecord, State};
use crate::policy::Operation;
use crate::supervisor::redaction::Redaction;
use crate::supervisor::running::input::mask_refusal;

pub struct RequestGate<'a> {
    pub locked: &'a LockedWrite<'a>,
    pub intent: &'a Intent,
    pub redaction: &'a Redaction,
    /// `None` in a dry run, which sends nothing.
    pub recorded: Option<&'a RecordedIntent>,
    /// What has landed of a run that stopped to wait for a person, and that this one goes on with.
    pub landed: Vec<RequestRecord>,
    /// Set while the call may still end in an answer of the gate's, in place of the program's output.
    pub holds_output: &'a AtomicBool,
}

/// What became of a program's changes.
#[derive(Default)]
pub struct Rulings {
    /// Those that were let go, in this call or before it stopped for a person.
    pub sent: Vec<Sent>,
    pub duplicates: Vec<RequestRecord>,
    /// The earlier runs that `--again` has set aside.
    pub repeated_runs: Vec<String>,
    /// Why the program was ended.
    pub stop: Option<Stop>,
    /// The key of the change that has used the confirmation up, where that passes only one.
    confirmed: Option<String>,
}

pub struct Sent {
    key: String,
    pub summary: String,
    /// `None` if it never left, or was sent on to another URL.
    pub state: Option<State>,
}

pub enum Stop {
    /// The change is new, but this is a dry run, or nobody has approved it.
    Held(Box<Change>),
    Unknown(Box<RequestRecord>),
    Refused(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure)
    }
}

impl Rulings {
    pub fn count(&self, state: State) -> usize {
        self.sent.iter().filter(|sent| sent.state == Some(state)).count()
    }

    pub fn has_only_duplicates(&self) -> bool {
        !self.duplicates.is_empty() && self.sent.is_empty()
    }

    /// Whether some changes have landed, and others have not or may not have.
    pub fn is_partial(&self) -> bool {
        self.count(State::Done) > 0 && self.count(State::Unknown) + self.turned_down().len() > 0
    }

    /// But for those that landed at a second try, as after a challenge to log in.
    fn turned_down(&self) -> Vec<&str> {
        let landed = self.sent.iter().filter(|sent| sent.state == Some(State::Done));
        let landed = BTreeSet::from_iter(landed.map(|sent| &sent.key));
        let failed = self.sent.iter().filter(|sent| sent.state == Some(State::Failed));
        failed.filter(|sent| !landed.contains(&sent.key)).map(|sent| &*sent.summary).collect()
    }

    /// Lines for the agent, if only some of a write's changes were made.
    pub fn account(&self, has_finished: bool) -> Vec<String> {
        let in_state = |state| {
            let sent = self.sent.iter().filter(move |sent| sent.state == Some(state));
            Vec::from_iter(sent.map(|sent| &*sent.summary))
        };
        let skipped = self.duplicates.iter().map(|record| &*record.summary).collect();
        let mut groups = vec![("had been sent before, and so were skipped", skipped)];
        let landed = in_state(State::Done);
        if !landed.is_empty() && (!has_finished || self.is_partial()) {
            groups.extend([
                ("landed", landed),
                ("were turned down", self.turned_down()),
                ("may or may not have landed", in_state(State::Unknown)),
            ]);
        }
        groups.retain(|(_, requests)| !requests.is_empty());
        let line = |(what, requests): (&str, Vec<&str>)| {
            format!("of this write's requests, {} {what}: {}", requests.len(), requests.join(", "))
        };
        groups.into_iter().map(line).collect()
    }
}

impl RequestGate<'_> {
    /// Returns when the program has ended, or else closes `changes`, which ends it.
    pub async fn serve(mut self, mut changes: mpsc::Receiver<Held>) -> Rulings {
        let mut rulings = Rulings::default();
        self.hold_output(false);
        while let Some(held) = changes.recv().await {
            if let Err(stop) = self.rule(held, &mut rulings).await {
                rulings.stop = Some(stop);
                break;
            }
        }
        rulings
    }

    async fn rule(&mut self, mut held: Held, rulings: &mut Rulings) -> Result<(), Stop> {
        let LockedWrite { write, ledger, .. } = self.locked;
        if held.change.has_mask {
            return Err(mask_refusal("the request").into());
        }
        let key = RequestKey::new(&write.tool, &held.change);
        let is_another = rulings.confirmed.as_ref().is_some_and(|used| *used != key.whole);
        write.limits.check(&operation(&held.change), is_another)?;

        if let Some(at) = self.landed.iter().position(|record| record.key == key.whole) {
            let RequestRecord { summary, reply, .. } = self.landed.remove(at);
            rulings.sent.push(Sent { key: key.whole, summary, state: Some(State::Done) });
            let _ = held.ruling.send(Ruling::Replay(reply));
            return Ok(());
        }
        // A call that is sending the same request holds this lock until the host has answered.
        let lock = tokio::select! {
            lock = ledger.lock(&key.whole) => lock?,
            () = held.ruling.closed() => return Ok(()),
        };
        let ruled = self.rule_alone(held, &key, rulings).await;
        ledger.unlock(lock).await?;
        ruled
    }

    async fn rule_alone(
        &self,
        held: Held,
        key: &RequestKey,
        rulings: &mut Rulings,
    ) -> Result<(), Stop> {
        let LockedWrite { write, ledger, .. } = self.locked;
        let latest = match ledger.latest_request(key).await? {
            Some(record) if self.stands(&record, rulings).await? => {
                if record.state == State::Unknown {
                    return Err(Stop::Unknown(record.into()));
                }
                let reply = record.reply.clone();
                rulings.duplicates.push(record);
                self.hold_output(rulings.has_only_duplicates());
                let _ = held.ruling.send(Ruling::Replay(reply));
                return Ok(());
            }
            latest => latest,
        };

        let Some(recorded) = self.recorded else { return Err(Stop::Held(held.change.into())) };
        if write.is_approved_by_request() {
            let key = self.locked.approval_key(self.intent, Some(&held.change));
            match ledger.approval_of([&key, &key]).await? {
                Some(approval) if approval.state == ApprovalState::Approved => {
                    ledger.spend_approval(&approval.id).await?;
                }
                _ => return Err(Stop::Held(held.change.into())),
            }
        }

        let summary = self.redaction.line(&format!("{} {}", held.change.method, held.change.url));
        let id = ledger.begin_request(recorded, key, latest.as_ref(), &summary).await?;
        self.hold_output(false);
        let (permit, fate) = Permit::new();
        let _ = held.ruling.send(Ruling::Send(permit));
        let (state, reply) = match fate.await.unwrap_or(Fate::InDoubt) {
            Fate::NotCarriedOut => (None, None),
            Fate::InDoubt => (Some(State::Unknown), None),
            Fate::TurnedDown => (Some(State::Failed), None),
            Fate::Accepted(reply) => (Some(State::Done), Some(self.redacted(reply))),
        };
        rulings.sent.push(Sent { key: key.whole.clone(), summary, state });
        if matches!(state, Some(State::Done | State::Unknown))
            && write.limits.uses_confirmation(&operation(&held.change))
        {
            rulings.confirmed = Some(key.whole.clone());
        }
        match state {
            None => ledger.forget_request(id).await?,
            Some(State::Unknown) => {}
            Some(state) => ledger.settle_request(id, state, reply.as_ref()).await?,
        }
        Ok(())
    }

    /// Whether `record` keeps its request from being sent.
    async fn stands(&self, record: &RequestRecord, rulings: &mut Rulings) -> Result<bool, Failure> {
        let LockedWrite { write, ledger, .. } = self.locked;
        // A program's own retry is no decision of anyone's, whatever `repeat` says.
        let is_own = self.recorded.is_some_and(|recorded| recorded.run() == record.run);
        if is_own && record.state == State::Unknown {
            return Ok(true);
        }
        if write.again.names(&record.run) {
            // A run that stopped part way is finished, and not begun anew.
            if record.state == State::Done && ledger.is_run_partial(&record.run).await? {
                return Ok(true);
            }
            rulings.repeated_runs.push(record.run.clone());
            return Ok(false);
        }
        Ok(record.stands(write.repeat) && !ledger.is_superseded(record).await?)
    }

    /// Any request of a write that a person approves may yet have to wait.
    fn hold_output(&self, has_only_duplicates: bool) {
        let holds = has_only_duplicates || self.locked.write.is_approved_by_request();
        self.holds_output.store(holds, Ordering::Relaxed);
    }

    fn redacted(&self, mut reply: Reply) -> Reply {
        let headers = reply.headers.iter_mut().map(|(_, value)| value);
        for text in headers.chain(&mut reply.body) {
            *text = self.redaction.text(text.as_bytes());
        }
        reply
    }
}

fn operation(change: &Change) -> Operation<'_> {
    Operation {
        method: Some(&*change.method).filter(|_| !change.is_method_overridden),
        path: &change.path,
        mutations: &change.mutations,
        refs: match &change.body {
            Shown::Push { updates, .. } => {
                Some(updates.iter().map(|update| &*update.name).collect())
            }
            Shown::Value(_) => None,
        },
    }
}
