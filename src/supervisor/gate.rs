//! Promise 6: a write is a dry run until it is confirmed, and then happens at most once.

use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::earlier::Earlier;
use super::input::MAX_KEPT;
use super::launch::{Keep, Ran};
use super::source::Peeked;
use super::write_input::WriteInput;
use super::write_state::{self, Sight};
use super::{End, Gated, Job, Supervisor, pump};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::ledger::{self, Key, Ledger, Reading, Record, State, Subject};
use crate::policy::{self, Launch, Stdin, Write};
use crate::registry::{CONFIRM, Repeat};
use crate::sandbox::Network;

/// A check's exit status for "it certainly did not happen". Not 1, which any crash gives.
const DID_NOT_HAPPEN: End = End::Exited(3);
/// The most of a command, and of a result, that the ledger keeps.
const KEPT_CHARACTERS: usize = 16_000;
/// Beside a write's time limit: for building its sandbox, and for ending it.
const LEEWAY: Duration = Duration::from_secs(30);
const WITHHELD: &str = "this write gets no input, because it needs a person's approval and no argument names its \
    input. To send it, name it, as `-` or `@-` does";
const FROM_TERMINAL: &str = "warning: the program read its input, but a write gets none from a terminal. Give it \
    from a pipe or a file";

/// One write, from when it has its turn.
pub(super) struct Turn {
    pub subject: Subject,
    pub input: WriteInput,
    pub ledger: Ledger,
}

/// A write as far as it is known before it runs.
pub(super) struct Intent {
    pub stdin: Peeked,
    /// It covers stdin if all of that is there.
    pub key: Key,
}

impl Turn {
    pub fn intent(&self) -> Result<Intent> {
        let stdin = self.input.peek(MAX_KEPT)?;
        let key = self.subject.key(if stdin.is_last { &stdin.bytes } else { &[] });
        Ok(Intent { stdin, key })
    }
}

impl Supervisor {
    pub(super) async fn gate(self: &Arc<Self>, mut write: Write, job: &mut Job) -> Result<End> {
        let inputs = std::mem::take(&mut job.caller.inputs);
        let look_up = async {
            let mut turn = self.take_turn(&write, inputs).await?;
            let command = self.for_ledger(write.command.as_bytes());
            let earlier = in_time(&write, turn.earlier(&write, &command)).await?;
            Ok((turn, earlier))
        };
        let (turn, earlier) = job.unless_signalled(look_up).await?;
        let reads_all = match earlier {
            Earlier::None { reads_all } => reads_all,
            Earlier::Found(mut record, length) => {
                if let Some(check) = write.check.take().filter(|_| record.state == State::Unknown) {
                    self.check(check, &mut record, &turn, job).await?;
                }
                if record.state != State::Failed && write.confirmed {
                    job.warn_of_lost_input(turn.input.discard(length)?);
                }
                match record.state {
                    State::Done => return self.duplicate(&write, &record, job).await,
                    State::Unknown => return self.unknown(&write, &record, job).await,
                    State::Failed => write.stdin == Stdin::ReadWhole,
                }
            }
        };
        if turn.input.is_withheld {
            job.outcome.messages.push(WITHHELD.into());
        }
        if !write.confirmed {
            return self.dry_run(write, &turn, job).await;
        }
        let approval = match write.needs_approval {
            true => Some(self.require_approval(&mut write, &turn, job).await?),
            false => None,
        };
        self.run_once(write, turn, reads_all, approval, job).await
    }

    async fn take_turn(&self, write: &Write, mut inputs: Vec<(RawFd, OwnedFd)>) -> Result<Turn> {
        inputs.retain(|_| write.launch.takes_input);
        let read_input = async {
            let mut input = WriteInput::open(inputs).await?;
            match write.stdin {
                Stdin::Withheld => input.withhold_stdin()?,
                Stdin::ReadWhole if write.confirmed => drop(input.wait_for_all().await?),
                Stdin::ReadWhole | Stdin::Named if !write.confirmed => {
                    input.wait_for_start().await?
                }
                _ => {}
            }
            // An action's preview is a program that reads the input, so it needs all of it.
            if write.stdin == Stdin::ReadWhole && write.preview.is_some() {
                input.wait_for_all().await?;
            }
            Ok(input)
        };
        let input = in_time(write, read_input).await?;
        let mut subject = Subject {
            identity: write.identity.clone(),
            pipes: input.pipes.iter().map(|(_, bytes)| bytes.clone()).collect(),
            ..Subject::default()
        };
        let mut ledger = self.ledger().await?;
        ledger.take_turn(&subject.words(), true).await?;
        // In turn, because the write before this one may be changing the files.
        self.read_workspace(write, &ledger, &mut subject).await?;
        Ok(Turn { subject, input, ledger })
    }

    async fn ledger(&self) -> Result<Ledger> {
        let Some(server) = self.policy.ledger_server()? else {
            return Ledger::open(self.policy.state(), None).await;
        };
        let url = self.vault.value(&server.url).await?;
        self.known.learn(&server.url.name, [&url].into_iter());
        Ledger::open(self.policy.state(), Some((server, url))).await
    }

    /// Puts the named files and folders and the branch into `subject`, as they are now.
    async fn read_workspace(
        &self,
        write: &Write,
        ledger: &Ledger,
        subject: &mut Subject,
    ) -> Result<()> {
        // A file in the sandbox's /tmp lies in the state folder, which no two machines share.
        let private =
            matches!(ledger, Ledger::Shared(_)).then(|| self.policy.workspace_state().to_owned());
        let mut context = write.checkout.as_deref().and_then(policy::branch).unwrap_or_default();
        let files = write.files.clone();
        let folders = write.folders.clone();
        let hidden = self.policy.hidden_paths();
        let hash = move || {
            for folder in folders {
                context.extend(ledger::hash_folder(&folder, &hidden)?);
            }
            std::io::Result::Ok((ledger::hash_files(&files, private.as_deref())?, context))
        };
        let attempt = "read a file that the write names";
        let hashed = tokio::task::spawn_blocking(hash).await.cannot(attempt)?;
        (subject.files, subject.context) = hashed.cannot(attempt)?;
        Ok(())
    }

    async fn run_once(
        self: &Arc<Self>,
        mut write: Write,
        turn: Turn,
        reads_all: bool,
        approval: Option<String>,
        job: &mut Job,
    ) -> Result<End> {
        // Whatever can fail without an effect comes before the intent.
        let credential = self.credential(&write.launch, job).await?;
        let Intent { stdin, key: begun } = turn.intent()?;
        let Turn { mut subject, input, ledger } = turn;
        let is_terminal = input.is_terminal;
        let mut passed = input.pass(write.launch.takes_input)?;
        if write.action.is_some() {
            write.launch.plan.env.insert("WARDSH_WRITE_KEY".into(), begun.whole.clone().into());
        }
        if let Some(id) = approval {
            ledger.spend_approval(&id).await?;
        }
        let command = self.for_ledger(write.command.as_bytes());
        let limit = write.launch.timeout.saturating_add(LEEWAY);
        let expected = if reads_all { Reading::All } else { Reading::Unseen };
        ledger.begin(&begun, expected, &command, write.repeat, limit).await?;

        let ran =
            self.launch(&write.launch, credential, &mut passed.inputs, Keep::AndShow, job).await;
        // An error means that the sandbox was never built.
        let state = ran.as_ref().map_or(State::Failed, |ran| state_after(ran, &write));
        let result = ran.as_ref().map_or(String::new(), |ran| self.for_ledger(&ran.kept[0]));
        let settle = async {
            let observed = passed.observe().cannot("see what it read")?;
            job.warn_of_lost_input(observed.lost);
            if is_terminal && observed.reading == Reading::All {
                job.outcome.messages.push(FROM_TERMINAL.into());
            }
            // A person has approved this key, or the program has marked its write with it.
            let is_key_fixed = write.stdin == Stdin::ReadWhole;
            let read = if is_key_fixed { &stdin.bytes } else { &observed.bytes };
            let mut key = begun.clone();
            if !is_key_fixed && state != State::Failed {
                key = subject.key(read);
                ledger.note_reading(&begun, &key, observed.reading).await?;
            }
            let mut after = None;
            if write.changes_files && state == State::Done {
                let reread = self.read_workspace(&write, &ledger, &mut subject).await;
                after =
                    reread.ok().map(|()| subject.key(read).whole).filter(|now| *now != key.whole);
            }
            ledger.settle(&key.whole, state, &result, after.as_deref()).await
        };
        match settle.await {
            Err(failure) => job.outcome.messages.push(format!(
                "the write was launched, but its outcome stays unknown, because {}",
                failure.message
            )),
            Ok(()) if state == State::Unknown && write.repeat != Repeat::Always => {
                job.outcome.messages.push("it is unknown whether this write happened. Repeating the same call is safe: it will not happen twice".into());
            }
            Ok(()) => {}
        }
        let end = ran?.end?;
        if state == State::Failed && end == End::Exited(0) {
            let message =
                "the program exited 0, but the write did not happen: no host accepted a change";
            job.outcome.messages.push(message.into());
        }
        Ok(end)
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
        let intent = turn.intent()?;
        let ran = self.look(&check, turn, &intent, job).await?;
        record.result = self.for_ledger(&ran.kept[0]);
        record.state = match ran.end {
            Ok(End::Exited(0)) => State::Done,
            // "Not yet" is no "never".
            Ok(DID_NOT_HAPPEN) if !record.may_be_running => State::Failed,
            _ => return Ok(()),
        };
        let now = Some(&*intent.key.whole).filter(|now| *now != record.key);
        turn.ledger.settle(&record.key, record.state, &record.result, now).await
    }

    /// Runs a preview or a check, whose output is for us.
    async fn look(
        self: &Arc<Self>,
        launch: &Launch,
        turn: &Turn,
        intent: &Intent,
        job: &mut Job,
    ) -> Result<Ran> {
        let credential = self.credential(launch, job).await?;
        let mut inputs = turn.input.copy(&intent.stdin.bytes)?;
        self.launch(launch, credential, &mut inputs, Keep::Only, job).await
    }

    async fn dry_run(
        self: &Arc<Self>,
        mut write: Write,
        turn: &Turn,
        job: &mut Job,
    ) -> Result<End> {
        let mut report = self.preview(&mut write, turn, &turn.intent()?, job).await?;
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
        intent: &Intent,
        job: &mut Job,
    ) -> Result<Value> {
        let plan = &write.launch.plan;
        let stdin = Some(&intent.stdin.bytes).filter(|bytes| !bytes.is_empty());
        let mut report = json!({
            "status": Gated::DryRun,
            "tool": write.tool,
            "action": write.action,
            "argv": Value::from_iter(plan.argv.iter().map(|arg| arg.to_string_lossy())),
            "directory": plan.cwd.to_string_lossy(),
            "stdin": stdin.map(|bytes| String::from_utf8_lossy(bytes)),
            "key": intent.key.whole,
            "confirm": null,
        });
        if stdin.is_some() && !intent.stdin.is_last {
            report["stdinGoesOn"] = true.into();
        }
        if let Some(mut preview) = write.preview.take() {
            preview.plan.env.insert("WARDSH_WRITE_KEY".into(), intent.key.whole.clone().into());
            let Ran { end, kept, .. } = self.look(&preview, turn, intent, job).await?;
            if end? != End::Exited(0) {
                return Err(Failure::refused(format_args!(
                    "the preview failed: {}",
                    String::from_utf8_lossy(&kept.concat()).trim()
                )));
            }
            if kept[0].len() > pump::MAX_KEPT {
                return Err(Failure::refused("the preview is over 4 MiB. Send less in one write"));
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
        let time = humantime::format_rfc3339_seconds(record.started).to_string();
        // Its stdout may be on its way to /dev/null, and its exit status is 0.
        job.outcome
            .messages
            .push(format!("skipped: this write was done at {time}, and was not run again"));
        let report = json!({
            "status": Gated::SkippedDuplicate,
            "previousResult": as_json(&record.result),
            "previousTime": time,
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

impl Job {
    fn warn_of_lost_input(&mut self, length: usize) {
        if length > 0 {
            self.outcome.messages.push(format!(
                "warning: {length} bytes of input were read ahead to compare this write with an earlier one. \
                 The program did not read them, and the next command will not get them"
            ));
        }
    }
}

/// A write's time limit also bounds the wait for its input.
async fn in_time<T>(write: &Write, wait: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(write.launch.timeout, wait).await.unwrap_or_else(|_| {
        let limit = humantime::format_duration(write.launch.timeout);
        Err(Failure::new(
            Kind::TimedOut,
            format!("the write's input did not end within {limit}, so it did not run. If it needs none, add </dev/null"),
        ))
    })
}

fn state_after(ran: &Ran, write: &Write) -> State {
    let launch = &write.launch;
    let sight = if launch.credential.as_ref().is_some_and(|grant| grant.inject.placeholder) {
        Sight::Requests
    } else if matches!(launch.plan.network, Network::Any) {
        Sight::Nothing
    } else {
        Sight::Connections
    };
    if !ran.has_started {
        return State::Failed;
    }
    let end = ran.end.as_ref().ok().copied();
    write_state::conclude(end, ran.changes, sight, write.unknown_exits.as_deref())
}

fn as_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
