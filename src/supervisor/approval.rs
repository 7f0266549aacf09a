//! A write that needs a person as well as `--confirm`: asks for one, and answers meanwhile.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::gate::{Intent, Turn};
use super::{Gated, Job, Supervisor, printable};
use crate::credential::command;
use crate::failure::{Cannot, Failure, Result};
use crate::ledger::{Approval, Decision};
use crate::policy::{Notifier, Write};
use crate::registry::Class;
use crate::sandbox::descriptors;

const DEFAULT_EXPIRY: Duration = Duration::from_secs(3600);
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(20);
/// A preview is never cut, because the person would approve what they have not seen.
const MAX_PREVIEW: usize = 4 << 20;

impl Supervisor {
    /// Passes only a write that a person has approved, and returns the approval's id. It asks for
    /// one if nobody has been asked.
    pub(super) async fn require_approval(
        self: &Arc<Self>,
        write: &mut Write,
        turn: &Turn,
        job: &mut Job,
    ) -> Result<String> {
        let intent = turn.intent()?;
        let approval = match turn.ledger.approval_of(&intent.key).await? {
            Some(approval) => approval,
            None => self.ask(write, turn, &intent, job).await?,
        };
        let Approval { id, key, expires, decision, .. } = approval;
        let (gated, advice) = match decision {
            Decision::Approved => return Ok(id),
            Decision::Denied => (
                Gated::Denied,
                "a person has denied this write. Do not try it another way; tell the user".into(),
            ),
            Decision::Pending => (
                Gated::PendingApproval,
                format!(
                    "this write needs a person's approval, and has not run. Ask the operator to run `wardsh approve {id}`, \
                     then repeat exactly this call"
                ),
            ),
        };
        let expires = humantime::format_rfc3339_seconds(expires).to_string();
        let report = json!({ "status": gated, "id": id, "expires": expires, "key": key });
        self.report(gated, report, &write.launch, job).await;
        Err(Failure::refused(advice))
    }

    async fn ask(
        self: &Arc<Self>,
        write: &mut Write,
        turn: &Turn,
        intent: &Intent,
        job: &mut Job,
    ) -> Result<Approval> {
        let notifier = self.policy.notifier()?;
        // What the dry run shows, and what else the key covers that the agent has a say in.
        let mut preview = self.preview(write, turn, intent, job).await?;
        preview
            .as_object_mut()
            .map(|fields| ["status", "confirm"].map(|name| fields.shift_remove(name)));
        preview["variables"] = self.variables(write);
        let inputs = turn.input.pipes.iter().map(|(number, bytes)| {
            json!({ "path": format!("/dev/fd/{number}"), "text": String::from_utf8_lossy(bytes) })
        });
        let files = turn.subject.files.iter().map(|file| {
            let text = file.text.as_deref().unwrap_or("(not shown: it is binary, or too long)");
            json!({ "path": file.name.to_string_lossy(), "bytes": file.size, "text": text })
        });
        preview["namedFiles"] = inputs.chain(files).collect();
        if preview.to_string().len() > MAX_PREVIEW {
            return Err(Failure::refused(
                "a person must approve this write, and its preview is over 4 MiB. Send less in one write",
            ));
        }
        // A person must see whom a message goes to.
        self.redact_strings(&mut preview, &self.rules(None).without(Class::Email));

        let lasts = self.policy.registry.approval.expires.map_or(DEFAULT_EXPIRY, |period| period.0);
        let (command, text) = (self.for_ledger(write.command.as_bytes()), preview.to_string());
        let approval = turn.ledger.request_approval(&intent.key, &command, &text, lasts).await?;
        if let Some(notifier) = notifier {
            let notify = self.notify(&notifier, &write.tool, &approval, preview);
            if let Err(failure) = job.unless_signalled(notify).await {
                job.outcome.messages.push(format!("nobody was notified: {}", failure.message));
            }
        }
        Ok(approval)
    }

    /// Those that the tool takes from its caller, such as gh's `GH_REPO`.
    fn variables(&self, write: &Write) -> Value {
        let tool = self.policy.registry.tools.get(&*write.tool).map(|tool| tool.as_ref());
        let names = tool.into_iter().flat_map(|tool| tool.pass_env.iter().chain(&tool.inherit_env));
        let set = names.filter_map(|name| {
            let value = write.launch.plan.env.get(std::ffi::OsStr::new(&**name.as_ref()))?;
            Some((name.to_string(), value.to_string_lossy().into()))
        });
        set.collect::<Map<_, _>>().into()
    }

    /// The agent's text goes into a variable and stdin, never into an argument.
    async fn notify(
        &self,
        Notifier { program, args, path }: &Notifier,
        tool: &str,
        approval: &Approval,
        preview: Value,
    ) -> Result<()> {
        let request = json!({
            "id": approval.id,
            "command": approval.command,
            "expires": humantime::format_rfc3339_seconds(approval.expires).to_string(),
            "preview": preview,
        });
        let stdin = descriptors::in_memory(format!("{request}\n").as_bytes());
        let stdin = stdin.cannot("keep the request")?;
        let prepare = |command: &mut tokio::process::Command| {
            let credentials = self.policy.registry.credentials.values();
            for names in credentials.filter_map(|credential| credential.as_ref().env.as_ref()) {
                for name in names.iter() {
                    command.env_remove(&**name);
                }
            }
            command
                .env("WARDSH_APPROVAL_ID", &approval.id)
                .env("WARDSH_APPROVAL_TOOL", tool)
                .env("WARDSH_APPROVAL_COMMAND", printable(&approval.command, 500))
                .stdin(stdin);
        };
        let ran = command::output(program, args, path, Some(NOTIFY_TIMEOUT), prepare).await;
        ran.map(drop).map_err(Failure::error)
    }
}
