//! What the gate answers when it does not launch a write: one line of JSON, redacted and within the
//! bound.

use std::time::SystemTime;

use serde_json::{Map, Value, json};

use super::locked::LockedWrite;
use super::preview::json_or_text;
use super::requests::Rulings;
use crate::failure::{Failure, Kind, Result};
use crate::ledger::{Record, RequestRecord, State};
use crate::output::bound_json;
use crate::registry::CONFIRM;
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::{End, Gated};
use crate::supervisor::redaction::Redaction;

#[derive(Clone, Copy)]
pub struct Answers<'a> {
    pub redaction: &'a Redaction,
    pub locked: &'a LockedWrite<'a>,
}

/// The run that stands in a write's way.
pub struct Obstacle {
    state: State,
    started: SystemTime,
    run: String,
    /// `None` if only the record of its request is left.
    write: Option<Record>,
    /// The argument that gets past it.
    again: String,
}

impl Obstacle {
    pub fn by_words(record: Record, locked: &LockedWrite) -> Self {
        Self {
            state: record.state,
            started: record.started,
            run: record.run.clone(),
            again: locked.again_for([&*record.run]),
            write: Some(record),
        }
    }

    pub async fn by_request(
        request: &RequestRecord,
        rulings: &Rulings,
        locked: &LockedWrite<'_>,
    ) -> Result<Self> {
        let mut runs = vec![&*request.run];
        runs.extend(rulings.repeated_runs.iter().map(String::as_str));
        // After an unknown outcome, what is known to have landed need not be sent again.
        if request.state == State::Done {
            runs.extend(rulings.duplicates.iter().map(|duplicate| &*duplicate.run));
        }
        Ok(Self {
            state: request.state,
            started: request.started,
            run: request.run.clone(),
            write: locked.ledger.write_of_run(&request.run).await?,
            again: locked.again_for(runs),
        })
    }
}

impl Answers<'_> {
    pub async fn dry_run(&self, preview: Map<String, Value>, call: &mut ActiveCall) -> Result<End> {
        let then =
            if self.locked.write.needs_approval { ". A person must then approve it" } else { "" };
        let mut fields = Value::Object(preview);
        fields["confirm"] = json!(format!(
            "Nothing was written. To do it, repeat this call with {CONFIRM} as an argument of its own{then}"
        ));
        self.send(Gated::DryRun, fields, call).await;
        // Inside a shell string, `&&` must not go on as if the write had happened.
        Ok(if call.goes_to_agent { End::Exited(0) } else { End::Failed(Kind::Refused) })
    }

    pub async fn not_again(&self, obstacle: Obstacle, call: &mut ActiveCall) -> Result<End> {
        let Obstacle { state, started, run, write, again } = obstacle;
        let time = timestamp(started);
        let result = write.as_ref().map(|write| json_or_text(&write.result));
        let mut fields = match state {
            State::Done => json!({ "previousResult": result, "previousTime": time }),
            _ => json!({ "previousTime": time, "lastOutput": result }),
        };
        fields["key"] = json!(write.as_ref().map(|write| &write.key));
        fields["again"] = json!(again);
        let requests = self.locked.ledger.requests_of(&run).await?;
        if !requests.is_empty() {
            fields["requests"] = requests.iter().map(RequestRecord::describe).collect();
        }

        if state == State::Done {
            // Its stdout may be on its way to /dev/null, and its exit status is 0.
            call.say(format!(
                "skipped: this write was done at {time}, and was not run again. To do it once more \
                 on purpose, add {again}"
            ));
            self.send(Gated::SkippedDuplicate, fields, call).await;
            return Ok(End::Exited(0));
        }
        self.send(Gated::UnknownOutcome, fields, call).await;
        let mut message = "an earlier try at this write has an unknown outcome".to_owned();
        if write.as_ref().is_some_and(|write| write.may_be_running) {
            message += ", and may still be running on another machine";
        }
        message += &format!(
            ", so it was not run again. First look whether it happened. If it did not, repeat the \
             call with {again}"
        );
        if self.locked.ledger.is_run_partial(&run).await? {
            message += ", which leaves out the `requests` that are done";
        } else if requests.iter().any(|request| request.state == State::Done) {
            message += ", which also sends the `requests` that are done once more";
        }
        if let Some(Record { key, .. }) = write {
            message += &format!(
                ". The operator can settle it with: wardsh ledger resolve {key:.12} done|failed"
            );
        }
        Err(Failure::refused(message))
    }

    /// `fields` is an object. The status is put before them.
    pub async fn send(&self, status: Gated, mut fields: Value, call: &mut ActiveCall) {
        if let Some(fields) = fields.as_object_mut() {
            fields.shift_insert(0, "status".into(), json!(status));
        }
        let launch = &self.locked.write.launch;
        let answer = self.redaction.for_output(launch, call).redact_json(fields);
        let line = if call.goes_to_agent {
            let saved = self.locked.snapshot.facts.machine.workspace.outputs();
            bound_json(answer, launch.max_output, &saved)
        } else {
            answer.to_line()
        };
        call.outcome.gated = Some(status);
        let _ = call.caller.stdout.send(line).await;
    }
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
