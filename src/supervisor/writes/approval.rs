//! A write that needs a person as well as `--confirm`: asks for one, and answers meanwhile.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::answer::{Answers, timestamp};
use super::locked::{Intent, LockedWrite};
use super::preview;
use crate::credential::command;
use crate::failure::{Cannot, Failure, Result};
use crate::ledger::{Approval, ApprovalState};
use crate::policy::trusted;
use crate::registry::{Class, Registry};
use crate::sandbox::descriptors;
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::Gated;
use crate::supervisor::printable::printable;
use crate::supervisor::running::runner::Runner;

const DEFAULT_EXPIRY: Duration = Duration::from_secs(3600);
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(20);
/// A preview is never cut, because the person would approve what they have not seen.
const MAX_PREVIEW: usize = 4 << 20;

pub struct Approvals<'a> {
    pub registry: &'a Registry,
    pub runner: &'a Runner,
    pub answers: Answers<'a>,
}

impl Approvals<'_> {
    /// Passes only a write that a person has approved, and returns the approval's id. It asks for
    /// one if nobody has been asked.
    pub async fn require(&self, locked: &LockedWrite<'_>, call: &mut ActiveCall) -> Result<String> {
        let intent = locked.intent()?;
        let Approval { id, key, expires, state, .. } =
            match locked.ledger.approval_of(&intent.key).await? {
                Some(approval) => approval,
                None => self.ask(locked, &intent, call).await?,
            };
        let (status, advice) = match state {
            ApprovalState::Approved => return Ok(id),
            ApprovalState::Denied => (
                Gated::Denied,
                "a person has denied this write. Do not try it another way; tell the user".into(),
            ),
            ApprovalState::Pending => (
                Gated::PendingApproval,
                format!(
                    "this write needs a person's approval, and has not run. Ask the operator to run `wardsh approve {id}`, \
                     then repeat exactly this call"
                ),
            ),
        };
        self.answers
            .send(status, json!({ "id": id, "expires": timestamp(expires), "key": key }), call)
            .await;
        Err(Failure::refused(advice))
    }

    async fn ask(
        &self,
        locked: &LockedWrite<'_>,
        intent: &Intent,
        call: &mut ActiveCall,
    ) -> Result<Approval> {
        let settings = &self.registry.approval;
        let notifier = trusted::command(
            &locked.snapshot.facts.machine,
            &settings.notify,
            "`approval.notify`",
        )?;
        let preview = self.preview(locked, intent, call).await?;
        let lasts = settings.expires.map_or(DEFAULT_EXPIRY, |period| period.0);
        let approval = locked
            .ledger
            .request_approval(&intent.key, &locked.command, &preview.to_string(), lasts)
            .await?;
        if let Some(notifier) = notifier {
            let notify = self.notify(&notifier, &locked.write.tool, &approval, preview);
            if let Err(failure) = call.unless_signalled(notify).await {
                call.say(format!("nobody was notified: {}", failure.message));
            }
        }
        Ok(approval)
    }

    /// What the dry run shows, and whatever else in the key the agent has a say in. It is redacted.
    async fn preview(
        &self,
        locked: &LockedWrite<'_>,
        intent: &Intent,
        call: &mut ActiveCall,
    ) -> Result<Value> {
        let mut preview = Value::Object(preview::make(locked, intent, self.runner, call).await?);
        let variables = locked.write.passed_variables.iter();
        let variables =
            variables.map(|(name, value)| (name.clone(), json!(value.to_string_lossy())));
        preview["variables"] = Map::from_iter(variables).into();
        let pipes = locked.input.pipes.iter().map(|(number, bytes)| {
            json!({ "path": format!("/dev/fd/{number}"), "text": String::from_utf8_lossy(bytes) })
        });
        let files = locked.subject.files.iter().map(|file| {
            let text = file.text.as_deref().unwrap_or("(not shown: it is binary, or too long)");
            json!({ "path": file.name.to_string_lossy(), "bytes": file.size, "text": text })
        });
        preview["namedFiles"] = pipes.chain(files).collect();
        if preview.to_string().len() > MAX_PREVIEW {
            return Err(Failure::refused(
                "a person must approve this write, and its preview is over 4 MiB. Send less in one write",
            ));
        }
        // A person must see whom a message goes to.
        let rules = self.answers.redaction.rules_for_own_text().without(Class::Email);
        Ok(self.answers.redaction.redactor(rules).redact_json(preview).into_value())
    }

    /// The agent's text goes into a variable and stdin, never into an argument.
    async fn notify(
        &self,
        notifier: &trusted::Command,
        tool: &str,
        approval: &Approval,
        preview: Value,
    ) -> Result<()> {
        let request = json!({
            "id": approval.id,
            "command": approval.command,
            "expires": timestamp(approval.expires),
            "preview": preview,
        });
        let stdin =
            descriptors::in_memory(format!("{request}\n").as_bytes()).cannot("keep the request")?;
        let prepare = |command: &mut tokio::process::Command| {
            for credential in self.registry.credentials.values() {
                for name in credential.as_ref().env.iter().flat_map(|names| names.iter()) {
                    command.env_remove(&**name);
                }
            }
            command
                .env("WARDSH_APPROVAL_ID", &approval.id)
                .env("WARDSH_APPROVAL_TOOL", tool)
                .env("WARDSH_APPROVAL_COMMAND", printable(&approval.command, 500))
                .stdin(stdin);
        };
        command::output(notifier, Some(NOTIFY_TIMEOUT), prepare)
            .await
            .map(drop)
            .map_err(Failure::error)
    }
}
