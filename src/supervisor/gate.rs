//! Promise 6: a write is a dry run until it is confirmed, and then happens at most once.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::launch::{Keep, Ran};
use super::write_input::{self, Captured};
use super::{End, Gated, Job, Supervisor};
use crate::egress::Changes;
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::ledger::{Key, Ledger, Record, State};
use crate::policy::{Launch, Write};
use crate::registry::{CONFIRM, Repeat};

/// A check's exit status for "it certainly did not happen". Not 1, which any crash gives.
const DID_NOT_HAPPEN: End = End::Exited(3);
/// The most of a command, and of a result, that the ledger keeps.
const KEPT_CHARACTERS: usize = 16_000;
/// Beside a write's time limit: for building its sandbox, and for ending it.
const LEEWAY: Duration = Duration::from_secs(30);

/// One write, from when it has its turn.
pub(super) struct Turn {
    pub key: Key,
    pub input: Captured,
    pub ledger: Ledger,
}

impl Supervisor {
    pub(super) async fn gate(self: &Arc<Self>, mut write: Write, job: &mut Job) -> Result<End> {
        let inputs = std::mem::take(&mut job.caller.inputs);
        let turn = job.unless_signalled(self.take_turn(&write, inputs)).await?;
        let mut earlier = turn.ledger.find(&turn.key, write.changes_files).await?;
        earlier = earlier.filter(|record| record.stands(write.repeat));
        if let Some((record, check)) =
            earlier.as_mut().filter(|record| record.state == State::Unknown).zip(write.check.take())
        {
            self.check(check, record, &turn, job).await?;
        }
        match earlier {
            Some(record) if record.state == State::Done => {
                self.duplicate(&write, &record, job).await
            }
            Some(record) if record.state == State::Unknown => {
                self.unknown(&write, &record, job).await
            }
            _ if !write.confirmed => self.dry_run(write, &turn, job).await,
            _ => {
                if write.needs_approval {
                    self.require_approval(&mut write, &turn, job).await?;
                }
                self.run_once(write, &turn, job).await
            }
        }
    }

    async fn take_turn(
        self: &Arc<Self>,
        write: &Write,
        mut inputs: Vec<(i32, std::os::fd::OwnedFd)>,
    ) -> Result<Turn> {
        inputs.retain(|_| write.launch.takes_input);
        let (supervisor, identity) = (self.clone(), write.identity.clone());
        let names_stdin = write.names_stdin;
        let (call, input) = blocking(move || {
            let input = write_input::capture(inputs, |source| {
                names_stdin || supervisor.has_producer(source)
            })?;
            Ok((Key::call(&identity, &input), input))
        })
        .await?;
        let mut ledger = self.ledger().await?;
        ledger.take_turn(&call, true).await?;
        // The files are read in turn too: the write before this one may be changing them.
        let key = self.key(&ledger, call, write.files.clone()).await?;
        Ok(Turn { key, input, ledger })
    }

    async fn ledger(&self) -> Result<Ledger> {
        let Some(server) = self.policy.ledger_server()? else {
            return Ledger::open(self.policy.state(), None).await;
        };
        let url = self.vault.value(&server.url).await?;
        self.known.learn(&server.url.name, [&url].into_iter());
        Ledger::open(self.policy.state(), Some((server, url))).await
    }

    async fn key(&self, ledger: &Ledger, call: String, files: Vec<PathBuf>) -> Result<Key> {
        // A file in the sandbox's /tmp lies in the state folder, which no two machines share.
        let private =
            matches!(ledger, Ledger::Shared(_)).then(|| self.policy.workspace_state().to_owned());
        blocking(move || {
            Key::with_files(&call, &files, private.as_deref())
                .cannot("read a file that the write names")
        })
        .await
    }

    async fn run_once(
        self: &Arc<Self>,
        mut write: Write,
        turn: &Turn,
        job: &mut Job,
    ) -> Result<End> {
        let Turn { key, input, ledger } = turn;
        // Whatever can fail without an effect comes before the intent.
        let credential = self.credential(&write.launch, job).await?;
        job.caller.inputs = write_input::replay(input)?;
        if write.action.is_some() {
            write.launch.plan.env.insert("WARDSH_WRITE_KEY".into(), key.whole.clone().into());
        }
        if write.needs_approval {
            ledger.spend_approval(key).await?;
        }
        let command = self.for_ledger(write.command.as_bytes());
        ledger
            .begin(key, &command, write.repeat, write.launch.timeout.saturating_add(LEEWAY))
            .await?;

        let ran = self.launch(&write.launch, credential, Keep::AndShow, job).await;
        // An error means that the sandbox was never built.
        let state =
            ran.as_ref().map_or(State::Failed, |ran| state_after(ran, &write.unknown_exits));
        let result = ran.as_ref().map_or(String::new(), |ran| self.for_ledger(&ran.kept[0]));
        let mut after = None;
        if write.changes_files && state == State::Done && !write.files.is_empty() {
            let now = self.key(ledger, key.call.clone(), write.files).await;
            after = now.ok().map(|now| now.whole).filter(|now| *now != key.whole);
        }
        match ledger.settle(&key.whole, state, &result, after.as_deref()).await {
            Err(failure) => job.outcome.messages.push(format!(
                "the write was launched, but its outcome stays unknown, because {}",
                failure.message
            )),
            Ok(()) if state == State::Unknown && write.repeat != Repeat::Always => {
                job.outcome.messages.push("it is unknown whether this write happened. Repeating the same call is safe: it will not happen twice".into());
            }
            Ok(()) => {}
        }
        ran?.end
    }

    /// Has the action's own check settle `record`, if it can.
    async fn check(
        self: &Arc<Self>,
        mut check: Launch,
        record: &mut Record,
        turn: &Turn,
        job: &mut Job,
    ) -> Result<()> {
        let started =
            record.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        check.plan.env.extend([
            ("WARDSH_WRITE_KEY".into(), record.key.clone().into()),
            ("WARDSH_WRITE_STARTED".into(), started.to_string().into()),
        ]);
        let ran = self.look(&check, turn, job).await?;
        record.result = self.for_ledger(&ran.kept[0]);
        record.state = match ran.end {
            Ok(End::Exited(0)) => State::Done,
            // "Not yet" is no "never".
            Ok(DID_NOT_HAPPEN) if !record.may_be_running => State::Failed,
            _ => return Ok(()),
        };
        let now = Some(&*turn.key.whole).filter(|now| *now != record.key);
        turn.ledger.settle(&record.key, record.state, &record.result, now).await
    }

    /// Runs a preview or a check, whose output is for us.
    async fn look(self: &Arc<Self>, launch: &Launch, turn: &Turn, job: &mut Job) -> Result<Ran> {
        let credential = self.credential(launch, job).await?;
        job.caller.inputs = write_input::replay(&turn.input)?;
        self.launch(launch, credential, Keep::Only, job).await
    }

    async fn dry_run(
        self: &Arc<Self>,
        mut write: Write,
        turn: &Turn,
        job: &mut Job,
    ) -> Result<End> {
        let mut report = self.preview(&mut write, turn, job).await?;
        let then = if write.needs_approval { ". A person must then approve it" } else { "" };
        report["confirm"] = json!(format!(
            "Nothing was written. To do it, repeat this call with {CONFIRM} as an argument of its own{then}"
        ));
        self.report(Gated::DryRun, report, &write.launch, job).await;
        // Inside a shell string, `&&` must not go on as if the write had happened.
        Ok(if job.is_last_exit { End::Exited(0) } else { End::Failed(Kind::Refused) })
    }

    /// What the write would do. It has not been redacted yet.
    pub(super) async fn preview(
        self: &Arc<Self>,
        write: &mut Write,
        turn: &Turn,
        job: &mut Job,
    ) -> Result<Value> {
        let plan = &write.launch.plan;
        let stdin = turn
            .input
            .iter()
            .find(|(number, bytes)| *number == 0 && !bytes.is_empty())
            .map(|(_, bytes)| bytes);
        let mut report = json!({
            "status": Gated::DryRun,
            "tool": write.tool,
            "action": write.action,
            "argv": Value::from_iter(plan.argv.iter().map(|arg| arg.to_string_lossy())),
            "directory": plan.cwd.to_string_lossy(),
            "stdin": stdin.map(|bytes| String::from_utf8_lossy(bytes)),
            "key": turn.key.whole,
            "confirm": null,
        });
        if let Some(mut preview) = write.preview.take() {
            preview.plan.env.insert("WARDSH_WRITE_KEY".into(), turn.key.whole.clone().into());
            let Ran { end, kept, .. } = self.look(&preview, turn, job).await?;
            if end? != End::Exited(0) {
                return Err(Failure::refused(format_args!(
                    "the preview failed: {}",
                    String::from_utf8_lossy(&kept.concat()).trim()
                )));
            }
            match as_json(&String::from_utf8_lossy(&kept[0])) {
                Value::Object(fields) => fields.into_iter().for_each(|(name, value)| {
                    report.as_object_mut().map(|report| report.entry(name).or_insert(value));
                }),
                other => report["preview"] = other,
            }
        }
        Ok(report)
    }

    async fn duplicate(&self, write: &Write, record: &Record, job: &mut Job) -> Result<End> {
        let report = json!({
            "status": Gated::SkippedDuplicate,
            "previousResult": as_json(&record.result),
            "previousTime": humantime::format_rfc3339_seconds(record.started).to_string(),
            "key": record.key,
        });
        self.report(Gated::SkippedDuplicate, report, &write.launch, job).await;
        Ok(End::Exited(0))
    }

    async fn unknown(&self, write: &Write, record: &Record, job: &mut Job) -> Result<End> {
        let report = json!({
            "status": Gated::UnknownOutcome,
            "previousTime": humantime::format_rfc3339_seconds(record.started).to_string(),
            "lastOutput": as_json(&record.result),
            "key": record.key,
        });
        self.report(Gated::UnknownOutcome, report, &write.launch, job).await;
        let elsewhere = if record.may_be_running {
            ", and may still be running on another machine"
        } else {
            ""
        };
        Err(Failure::refused(format_args!(
            "an earlier try at this write has an unknown outcome{elsewhere}, so it was not run again. Ask the operator to look, and to \
             settle it with: wardsh ledger resolve {:.12} done|failed",
            record.key
        )))
    }

    pub(super) fn for_ledger(&self, text: &[u8]) -> String {
        let redacted = self.redactor(self.rules(None)).finish(text);
        String::from_utf8_lossy(redacted.bytes()).chars().take(KEPT_CHARACTERS).collect()
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.cannot("read the write's input")?
}

fn state_after(ran: &Ran, unknown_exits: &[u8]) -> State {
    let Changes { accepted, in_doubt, stopped, tried, looks, .. } = ran.changes;
    match ran.end {
        _ if in_doubt > 0 => State::Unknown,
        Ok(End::Exited(0)) if accepted > 0 || stopped == 0 => State::Done,
        _ if accepted > 0 => State::Unknown,
        // It is content, and all that it sent were GETs. Then one of those may be the write.
        Ok(End::Exited(0)) if tried == 0 && looks > 0 => State::Unknown,
        Ok(End::Exited(code)) if !unknown_exits.contains(&code) => State::Failed,
        // The program did not start.
        Err(Failure { kind: Kind::Refused | Kind::NotFound, .. }) => State::Failed,
        _ => State::Unknown,
    }
}

fn as_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
