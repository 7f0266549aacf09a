//! Prints one of the gate's own answers: redacted, within the bound, and always valid JSON.

use serde_json::{Value, json};

use super::{Gated, Job, Supervisor};
use crate::output::Saved;
use crate::policy::Launch;
use crate::redact::{Redacted, Rules};

/// Keys and the gate's own sentences are no longer than this, and stay whole.
const SHORTEST_CUT: usize = 100;

impl Supervisor {
    pub(super) async fn report(
        &self,
        gated: Gated,
        mut report: Value,
        launch: &Launch,
        job: &mut Job,
    ) {
        self.redact_strings(&mut report, &self.exit_rules(launch, job));
        let fits = |report: &Value| {
            !job.is_last_exit || report.to_string().chars().count() < launch.max_output
        };
        if !fits(&report) {
            let saved = Saved::create(&self.policy.outputs(), format!("{report:#}\n").as_bytes());
            report["truncated"] = json!(saved.map_or(
                "some of this is left out".into(),
                |saved| format!("to read all of it: wardsh output {}", saved.id)
            ));
            let mut most = launch.max_output;
            while !fits(&report) && most > SHORTEST_CUT {
                most = SHORTEST_CUT.max(most * 3 / 4);
                shorten(&mut report, most);
            }
        }
        job.outcome.gated = Some(gated);
        let _ = job.caller.stdout.send(Redacted::relayed(format!("{report}\n").into())).await;
    }

    pub(super) fn redact_strings(&self, value: &mut Value, rules: &Rules) {
        strings(value, &mut |text| {
            let redacted = self.redactor(rules.clone()).finish(text.as_bytes());
            *text = String::from_utf8_lossy(redacted.bytes()).into_owned();
        });
    }
}

fn strings(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| strings(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| strings(field, visit)),
        _ => {}
    }
}

/// Cuts every string to `most` characters, and every list to a tenth as many items.
fn shorten(value: &mut Value, most: usize) {
    match value {
        Value::String(text) => {
            if let Some((at, _)) = text.char_indices().nth(most) {
                text.replace_range(at.., "…");
            }
        }
        Value::Array(items) => {
            if items.len() > most / 10 {
                items.splice(most / 10.., ["…".into()]);
            }
            items.iter_mut().for_each(|item| shorten(item, most));
        }
        Value::Object(fields) => fields.values_mut().for_each(|field| shorten(field, most)),
        _ => {}
    }
}
