//! What the gate answers when it does not launch a write: one line of JSON, redacted and within the
//! bound.

use std::time::SystemTime;

use serde_json::{Map, Value, json};

use super::preview::json_or_text;
use crate::failure::{Failure, Kind, Result};
use crate::ledger::Record;
use crate::output::bound_json;
use crate::policy::{HostFacts, Launch};
use crate::registry::CONFIRM;
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::{End, Gated};
use crate::supervisor::redaction::Redaction;

pub struct Answers<'a> {
    pub redaction: &'a Redaction,
    /// The write's, whose settings for output hold here too.
    pub launch: &'a Launch,
    pub facts: &'a HostFacts,
}

impl Answers<'_> {
    pub async fn dry_run(
        &self,
        preview: Map<String, Value>,
        needs_approval: bool,
        call: &mut ActiveCall,
    ) -> Result<End> {
        let then = if needs_approval { ". A person must then approve it" } else { "" };
        let mut fields = Value::Object(preview);
        fields["confirm"] = json!(format!(
            "Nothing was written. To do it, repeat this call with {CONFIRM} as an argument of its own{then}"
        ));
        self.send(Gated::DryRun, fields, call).await;
        // Inside a shell string, `&&` must not go on as if the write had happened.
        Ok(if call.goes_to_agent { End::Exited(0) } else { End::Failed(Kind::Refused) })
    }

    pub async fn duplicate(&self, record: &Record, call: &mut ActiveCall) -> Result<End> {
        let time = timestamp(record.started);
        // Its stdout may be on its way to /dev/null, and its exit status is 0.
        call.say(format!("skipped: this write was done at {time}, and was not run again"));
        let fields = json!({ "previousResult": json_or_text(&record.result), "previousTime": time, "key": record.key });
        self.send(Gated::SkippedDuplicate, fields, call).await;
        Ok(End::Exited(0))
    }

    pub async fn unknown_outcome(&self, record: &Record, call: &mut ActiveCall) -> Result<End> {
        let fields = json!({
            "previousTime": timestamp(record.started),
            "lastOutput": json_or_text(&record.result),
            "key": record.key,
        });
        self.send(Gated::UnknownOutcome, fields, call).await;
        let elsewhere = if record.may_be_running {
            ", and may still be running on another machine"
        } else {
            ""
        };
        Err(Failure::refused(format_args!(
            "an earlier try at this write has an unknown outcome{elsewhere}, so it was not run again. Ask the operator \
             to look, and to settle it with: wardsh ledger resolve {:.12} done|failed",
            record.key
        )))
    }

    /// `fields` is an object. The status is put before them.
    pub async fn send(&self, status: Gated, mut fields: Value, call: &mut ActiveCall) {
        if let Some(fields) = fields.as_object_mut() {
            fields.shift_insert(0, "status".into(), json!(status));
        }
        let rules = self.redaction.rules_for_output(self.launch, call.goes_to_agent);
        let answer = self.redaction.redactor(rules).redact_json(fields);
        let line = if call.goes_to_agent {
            bound_json(answer, self.launch.max_output, &self.facts.machine.workspace.outputs())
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
