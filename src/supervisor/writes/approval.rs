//! A write that needs a person as well as `--confirm`: asks for one, and answers meanwhile.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::answer::{Answers, timestamp};
use super::locked::{Intent, LockedWrite};
use super::preview;
use crate::credential::command;
use crate::failure::{Cannot, Failure, Result};
use crate::gateway::checkpoint::Change;
use crate::ledger::{self, Approval, ApprovalState, Hashed};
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
    /// one if nobody has been asked. With a `change`, the approval is for that request alone.
    pub async fn require(
        &self,
        intent: &Intent,
        change: Option<&Change>,
        from_wire: Map<String, Value>,
        call: &mut ActiveCall,
    ) -> Result<String> {
        let locked = self.answers.locked;
        let key = locked.approval_key(intent, change);
        // A request with no branch in its key counts on any. It has shown no folder, though.
        let is_plain = key == intent.key.whole && locked.write.folders.is_empty();
        let any_branch = if is_plain { &intent.key.any_context } else { &key };
        let Approval { id, key, expires, state, .. } =
            match locked.ledger.approval_of([&key, any_branch]).await? {
                Some(approval) => approval,
                None => {
                    let preview =
                        preview::make(locked, intent, from_wire.clone(), self.runner, call).await?;
                    self.ask(&key, self.for_person(preview).await?, call).await?
                }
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
                    "this write waits for a person's approval. Ask the operator to run `wardsh approve {id}`. You can \
                     go on with other work meanwhile, and then repeat exactly this call"
                ),
            ),
        };
        let mut fields = json!({ "id": id, "expires": timestamp(expires), "key": key });
        if let Some(request) = from_wire.get("request") {
            fields["request"] = request.clone();
        }
        self.answers.send(status, fields, call).await;
        Err(Failure::refused(advice))
    }

    async fn ask(&self, key: &str, preview: Value, call: &mut ActiveCall) -> Result<Approval> {
        let LockedWrite { write, snapshot, command, ledger, .. } = self.answers.locked;
        let settings = &self.registry.approval;
        let notifier =
            trusted::command(&snapshot.facts.machine, &settings.notify, "`approval.notify`")?;
        let lasts = settings.expires.map_or(DEFAULT_EXPIRY, |period| period.0);
        let approval = ledger.request_approval(key, command, &preview.to_string(), lasts).await?;
        if let Some(notifier) = notifier {
            let notify = self.notify(&notifier, &write.tool, &approval, preview);
            if let Err(failure) = call.unless_signalled(notify).await {
                call.say(format!("nobody was notified: {}", failure.message));
            }
        }
        Ok(approval)
    }

    /// Adds to a dry run's fields whatever else the agent has a say in, and redacts them.
    async fn for_person(&self, mut preview: Map<String, Value>) -> Result<Value> {
        let locked = self.answers.locked;
        let variables = locked.write.passed_variables.iter();
        let variables =
            variables.map(|(name, value)| (name.clone(), json!(value.to_string_lossy())));
        preview.insert("variables".into(), Map::from_iter(variables).into());
        // A request has all that is sent, but a person cannot read one that is shown by its hash.
        let request = preview.get("request").filter(|_| locked.write.is_approved_by_request());
        if request.is_none_or(|request| request.is_null() || request["body"]["sha256"].is_string())
        {
            preview.insert("namedFiles".into(), named_files(locked).await?.into());
        }
        let preview = Value::Object(preview);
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

/// Each pipe and file that the call names, and all that is in the folders that it names.
async fn named_files(locked: &LockedWrite<'_>) -> Result<Vec<Value>> {
    let mut shown = Vec::new();
    for (number, bytes) in &locked.input.pipes {
        shown.push(
            json!({ "path": format!("/dev/fd/{number}"), "text": String::from_utf8_lossy(bytes) }),
        );
    }
    shown.extend(locked.subject.files.iter().map(|file| show_file(file, true)));
    let Some(frozen) = &locked.frozen else { return Ok(shown) };

    let mut in_folders = frozen.files.clone();
    in_folders.retain(|file| !locked.write.files.contains(&file.path));
    let read = move || {
        let mut shown = Vec::new();
        let mut room = MAX_PREVIEW / 4;
        for file in in_folders {
            for hashed in ledger::hash_files(&[file], None)? {
                let left = hashed.text.as_ref().and_then(|text| room.checked_sub(text.len()));
                room = left.unwrap_or(room);
                shown.push(show_file(&hashed, left.is_some()));
            }
        }
        std::io::Result::Ok(shown)
    };
    let attempt = "read a folder that the write names";
    shown.extend(tokio::task::spawn_blocking(read).await.cannot(attempt)?.cannot(attempt)?);
    for (path, target) in &frozen.symlinks {
        shown
            .push(json!({ "path": path.to_string_lossy(), "symlinkTo": target.to_string_lossy() }));
    }
    Ok(shown)
}

fn show_file(file: &Hashed, has_room: bool) -> Value {
    let text = file.text.as_deref().filter(|_| has_room);
    let text = text.unwrap_or("(not shown: it is binary, or too long)");
    json!({ "path": file.name.to_string_lossy(), "bytes": file.size, "text": text })
}
