//! Runs a write's own program up to its first new change, for `preview = "wire"`.

use std::sync::atomic::AtomicBool;

use serde_json::{Map, Value, json};

use super::locked::{Intent, LockedWrite};
use super::requests::{RequestGate, Rulings};
use crate::failure::Result;
use crate::gateway::checkpoint::{Change, RefUpdate, Shown};
use crate::policy::{Decided, Launch};
use crate::registry::Class;
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::End;
use crate::supervisor::redaction::Redaction;
use crate::supervisor::running::runner::{Given, Ran, Runner};

/// git is started once for each. Any further update counts as forced.
const MAX_ASKED_UPDATES: usize = 100;

#[derive(Clone, Copy)]
pub struct DryRunner<'a> {
    pub runner: &'a Runner,
    pub redaction: &'a Redaction,
}

impl DryRunner<'_> {
    pub async fn run(
        &self,
        launch: &Decided<Launch>,
        locked: &LockedWrite<'_>,
        intent: &Intent,
        call: &mut ActiveCall,
    ) -> Result<(Ran, Rulings)> {
        let (checkpoint, changes) = locked.checkpoint();
        let given = Given {
            variables: locked.variables(intent),
            checkpoint: Some(checkpoint),
            ..Given::default()
        };
        let gate = RequestGate {
            locked,
            intent,
            redaction: self.redaction,
            recorded: None,
            landed: locked.landed(intent).await?,
            holds_output: &AtomicBool::default(),
        };
        let mut inputs = locked.input.copy(&intent.stdin.bytes)?;
        let run = self.runner.run_quietly(launch, given, &mut inputs, locked.snapshot, call);
        let (ran, rulings) = tokio::join!(run, gate.serve(changes));
        Ok((ran?, rulings))
    }

    /// The field `request` of a preview. Its strings have yet to be redacted one by one.
    pub async fn show(
        &self,
        change: &Change,
        locked: &LockedWrite<'_>,
        call: &mut ActiveCall,
    ) -> Result<Value> {
        let body = match &change.body {
            Shown::Value(body) => body.clone(),
            Shown::Push { updates, options, bytes } => {
                let mut refs = Vec::new();
                for (index, update) in updates.iter().enumerate() {
                    let may_ask = index < MAX_ASKED_UPDATES;
                    refs.push(self.show_update(update, may_ask, locked, call).await?);
                }
                json!({ "updates": refs, "options": options, "bytes": bytes })
            }
        };
        Ok(json!({
            "method": change.method,
            "url": change.url,
            "headers": self.mask_by_name(&change.headers),
            "body": self.mask_by_name(&body),
        }))
    }

    async fn show_update(
        &self,
        RefUpdate { name, old, new }: &RefUpdate,
        may_ask: bool,
        locked: &LockedWrite<'_>,
        call: &mut ActiveCall,
    ) -> Result<Value> {
        let mut shown = json!({ "ref": name, "old": old, "new": new });
        match (old, new) {
            (None, Some(_)) => shown["created"] = true.into(),
            (_, None) => shown["deleted"] = true.into(),
            (Some(old), Some(new)) => {
                // git moves a tag only by force.
                let is_branch = !name.starts_with("refs/tags/");
                if !(is_branch && may_ask && self.is_ancestor(old, new, locked, call).await?) {
                    shown["forced"] = true.into();
                }
            }
        }
        Ok(shown)
    }

    /// False also if git cannot tell, as when it lacks the commit `old`.
    async fn is_ancestor(
        &self,
        old: &str,
        new: &str,
        locked: &LockedWrite<'_>,
        call: &mut ActiveCall,
    ) -> Result<bool> {
        let Some(launch) = &locked.write.ancestry else { return Ok(false) };
        let mut inputs = locked.input.copy(format!("{old}\n^{new}\n").as_bytes())?;
        let ran = self
            .runner
            .run_quietly(launch, Given::default(), &mut inputs, locked.snapshot, call)
            .await?;
        Ok(ran.end? == End::Exited(0) && ran.kept.stdout.is_empty())
    }

    /// A password is known by the name of its field, which a string by itself does not show.
    fn mask_by_name(&self, value: &Value) -> Value {
        if !value.is_object() && !value.is_array() {
            return value.clone();
        }
        // Addresses are left for later, since a person must see them.
        let rules = self.redaction.rules_for_own_text().without(Class::Email);
        let masked = self.redaction.redactor(rules).finish(format!("{value:#}").as_bytes());
        serde_json::from_slice(masked.bytes())
            .unwrap_or_else(|_| String::from_utf8_lossy(masked.bytes()).into())
    }
}

/// The fields of a preview whose program ended by itself.
pub fn without_request(ran: Ran) -> Result<Map<String, Value>> {
    let status = ran.end?.exit_status();
    let why = match status {
        0 => "the program ended without sending any change".into(),
        _ => format!("the program failed with exit status {status} before it sent any change"),
    };
    let text = |bytes: &[u8]| Value::from(String::from_utf8_lossy(bytes));
    Ok(Map::from_iter([
        ("request".into(), Value::Null),
        ("noRequest".into(), why.into()),
        ("exitCode".into(), status.into()),
        ("stdout".into(), text(&ran.kept.stdout)),
        ("stderr".into(), text(&ran.kept.stderr)),
    ]))
}
