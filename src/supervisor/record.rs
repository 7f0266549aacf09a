//! Writes what happens in a call to the audit log, redacted.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::{End, Outcome, Supervisor};
use crate::audit::{self, Entry, Event};
use crate::failure::{Cannot, Failure, Ground, Kind, Result};
use crate::policy::{Call, Launch};
use crate::registry::{Host, Network};

/// Of a command, and of any other text.
const MAX_CHARACTERS: usize = 8000;

/// Dropped before it is closed, it says that the call was abandoned.
pub struct Record {
    pub scribe: Scribe,
    started: Instant,
    is_closed: bool,
}

/// Writes lines about one call.
#[derive(Clone)]
pub struct Scribe {
    supervisor: Arc<Supervisor>,
    call: Arc<Call>,
    id: String,
}

impl Record {
    pub fn new(supervisor: &Arc<Supervisor>, call: &Call) -> Self {
        let mut id = [0; 6];
        let _ = rustix::rand::getrandom(&mut id, rustix::rand::GetRandomFlags::empty());
        let scribe = Scribe {
            supervisor: supervisor.clone(),
            call: Arc::new(call.clone()),
            id: hex::encode(id),
        };
        Self { scribe, started: Instant::now(), is_closed: false }
    }

    /// Returns a warning if it cannot be written.
    pub fn close(mut self, outcome: &Outcome, failure: Option<&Failure>) -> Option<String> {
        self.is_closed = true;
        let verdict = match (outcome.gated, outcome.end) {
            (_, End::InShell) => return None,
            (Some(gated), _) => json!(gated),
            (None, End::Failed(kind)) => json!(kind),
            (None, _) => json!("allowed"),
        };
        let is_refused = outcome.gated.is_none() && outcome.end == End::Failed(Kind::Refused);
        let written = self.end(Entry {
            event: if is_refused { Event::Refusal } else { Event::Call },
            verdict: verdict.as_str().unwrap_or_default().into(),
            exit_status: Some(outcome.end.exit_status()),
            redactions: outcome.redactions.clone(),
            ..failure.map(explained).unwrap_or_default()
        });
        written.err().map(|failure| format!("warning for the operator: {}", failure.message))
    }

    fn end(&self, entry: Entry) -> Result<()> {
        let duration_ms = Some(self.started.elapsed().as_millis() as u64);
        self.scribe.write(Entry { duration_ms, ..entry }, &self.scribe.call, false)
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if !self.is_closed {
            let _ = self.end(Entry { verdict: "abandoned".into(), ..Entry::default() });
        }
    }
}

fn explained(failure: &Failure) -> Entry {
    let remedy = failure.ground.as_ref().map(|ground| ground.remedy());
    Entry { reason: Some(failure.message.clone()), remedy, ..Entry::default() }
}

impl Scribe {
    /// An error only for a write, which must not run unrecorded.
    pub fn launch(&self, launch: &Launch) -> Result<()> {
        let Some(tool) = &launch.tool else { return Ok(()) };
        let entry = Entry {
            event: Event::Launch,
            verdict: if launch.is_write { "write" } else { "read" }.into(),
            tool: Some(tool.clone()),
            credential: launch.credential.as_ref().map(|grant| grant.name.clone()),
            ..Entry::default()
        };
        let written = self.write(entry, &self.call, launch.is_write);
        written.or_else(|failure| match launch.is_write {
            true => Err(Failure::error(format!(
                "{}, so the write did not run. Tell the operator",
                failure.message
            ))),
            false => Ok(()),
        })
    }

    pub fn refused_start(&self, name: OsString, args: Vec<OsString>, refusal: &Failure) {
        let entry =
            Entry { event: Event::Refusal, verdict: "refused".into(), ..explained(refusal) };
        let _ = self.write(entry, &Call::Program { name, args }, false);
    }

    /// `tool` is `None` for the shell.
    pub fn refused_host(&self, host: &Host, tool: Option<&str>) {
        let key = tool.map_or(vec!["shell", "network"], |tool| vec!["tools", tool, "network"]);
        let registry = &self.supervisor.policy.registry;
        let tool = tool.and_then(|name| registry.tools.get(name));
        let hosts = match tool.map_or(&registry.shell.network, |tool| &tool.as_ref().network) {
            Network::Hosts(hosts) => &hosts[..],
            Network::None | Network::Any => &[],
        };
        let entry = Entry {
            event: Event::RefusedHost,
            verdict: "refused".into(),
            host: Some(host.to_string()),
            remedy: Some(Ground::missing(&key, hosts, host).remedy()),
            ..Entry::default()
        };
        let _ = self.write(entry, &self.call, false);
    }

    fn write(&self, mut entry: Entry, call: &Call, is_durable: bool) -> Result<()> {
        debug_assert!(audit::VERDICTS.contains(&&*entry.verdict), "`log` must know it");
        let policy = &self.supervisor.policy;
        let tool = match &*self.call {
            Call::Program { name, .. } => {
                name.to_str().and_then(|name| policy.registry.tools.get_key_value(name))
            }
            Call::Shell(_) => None,
        };
        if let Some((name, tool)) = tool.filter(|_| entry.tool.is_none()) {
            entry.tool = Some(name.to_string());
            entry.credential =
                tool.as_ref().credential.as_ref().map(|name| name.as_ref().to_string());
        }
        let rules = self.supervisor.rules(None);
        let redact = |text: &[u8]| {
            String::from_utf8_lossy(self.supervisor.redactor(rules.clone()).finish(text).bytes())
                .into_owned()
        };
        for text in [&mut entry.host, &mut entry.reason, &mut entry.remedy].into_iter().flatten() {
            *text = redact(text.as_bytes()).chars().take(MAX_CHARACTERS).collect();
        }
        // Word by word, since quoting could disguise a value; then whole, for `--password VALUE`.
        let words: Vec<_> = call.words().map(|word| redact(word.as_encoded_bytes())).collect();
        let line = shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default();
        let argv = match redact(line.as_bytes()) {
            same if same == line => words,
            line => shlex::split(&line).unwrap_or(vec![line]),
        };
        let workspace = policy.workspace().to_string_lossy().into_owned();
        let entry = Entry { call: self.id.clone(), workspace, argv: shortened(argv), ..entry };
        audit::append(policy.state(), entry, is_durable).cannot("write to the audit log")
    }
}

fn shortened(argv: Vec<String>) -> Vec<String> {
    let (mut kept, mut room) = (Vec::new(), MAX_CHARACTERS);
    for word in argv {
        if let Some((at, _)) = word.char_indices().chain([(word.len(), ' ')]).nth(room) {
            kept.push(format!("{}…", &word[..at]));
            break;
        }
        room -= word.chars().count() + 1;
        kept.push(word);
    }
    kept
}
