//! Writes what happens in a call to the audit log, redacted.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use serde_json::json;

use super::outcome::{End, Outcome};
use super::redaction::Redaction;
use crate::audit::{self, Actor, Entry, Event};
use crate::failure::{Failure, Kind, Result, RuleRef};
use crate::gateway::{Use, UseLog};
use crate::host::Host;
use crate::policy::{Call, Launch, Write};
use crate::registry::{self, Effect, Registry};

/// Of a command, and of any other text.
const MAX_CHARACTERS: usize = 8000;

/// What the lines about all calls of one supervisor have in common.
pub struct AuditLog {
    log: audit::Log,
    workspace: String,
    registry: Arc<Registry>,
    redaction: Arc<Redaction>,
}

/// The line that ends a call. If it is dropped before it is closed, the call was abandoned.
pub struct CallRecord {
    writer: AuditWriter,
    started: Instant,
    is_closed: bool,
}

/// Writes lines about one call.
#[derive(Clone)]
pub struct AuditWriter {
    log: Arc<AuditLog>,
    call: Arc<Call>,
    id: String,
    /// That of the sandbox in which the call ran.
    backend: Arc<OnceLock<&'static str>>,
}

/// The call under which a sandbox's doings are logged. For one that outlives its calls, that is the
/// latest to have begun.
#[derive(Clone)]
pub struct CurrentCall(Arc<Mutex<AuditWriter>>);

impl AuditLog {
    pub fn new(host: &Host, actor: Actor, redaction: Arc<Redaction>) -> Self {
        let state = host.inventory.state().to_owned();
        Self {
            log: audit::Log { state, settings: host.registry().audit.clone(), actor },
            workspace: host.workspace().to_string_lossy().into_owned(),
            registry: host.registry().clone(),
            redaction,
        }
    }
}

impl CallRecord {
    pub fn open(log: Arc<AuditLog>, call: &Call) -> Self {
        let writer = AuditWriter {
            log,
            call: Arc::new(call.clone()),
            id: audit::new_id(),
            backend: Arc::default(),
        };
        Self { writer, started: Instant::now(), is_closed: false }
    }

    pub fn writer(&self) -> AuditWriter {
        self.writer.clone()
    }

    pub fn close(mut self, outcome: &Outcome, failure: Option<&Failure>) -> Result<()> {
        self.is_closed = true;
        let verdict = match (outcome.gated, outcome.end) {
            // It is part of the shell's call, which has a line of its own.
            (_, End::InCallersShell) => return Ok(()),
            (Some(gated), _) => json!(gated),
            (None, End::Failed(kind)) => json!(kind),
            (None, _) => json!("allowed"),
        };
        let is_refused = outcome.gated.is_none() && outcome.end == End::Failed(Kind::Refused);
        self.write(Entry {
            event: if is_refused { Event::Refusal } else { Event::Call },
            verdict: verdict.as_str().unwrap_or_default().into(),
            exit_status: Some(outcome.end.exit_status()),
            redactions: outcome.redactions.clone(),
            ..failure.map(explained).unwrap_or_default()
        })
    }

    fn write(&self, entry: Entry) -> Result<()> {
        let duration_ms = Some(self.started.elapsed().as_millis() as u64);
        self.writer.write(Entry { duration_ms, ..entry }, &self.writer.call, false)
    }
}

impl Drop for CallRecord {
    fn drop(&mut self) {
        if !self.is_closed {
            let _ = self.write(Entry { verdict: "abandoned".into(), ..Entry::default() });
        }
    }
}

fn explained(failure: &Failure) -> Entry {
    let remedy = failure.rule.as_ref().map(|rule| rule.remedy());
    Entry { reason: Some(failure.message.clone()), remedy, ..Entry::default() }
}

impl AuditWriter {
    /// A tool is about to start with something that is no write. It starts even if this fails, and
    /// the line that ends the call then warns.
    pub fn read_launch(&self, launch: &Launch) {
        if launch.tool.is_some() {
            let _ = self.write(launch_entry(launch, "read"), &self.call, false);
        }
    }

    /// A write must not run unrecorded.
    pub fn write_launch(&self, write: &Write) -> Result<()> {
        let entry = Entry { again: write.again.argument(), ..launch_entry(&write.launch, "write") };
        self.write(entry, &self.call, true).map_err(|failure| {
            Failure::error(format!(
                "{}, so the write did not run. Tell the operator",
                failure.message
            ))
        })
    }

    /// For what may run for long, and whose single commands get no line.
    pub fn start(&self) {
        let entry = Entry { event: Event::Start, verdict: "allowed".into(), ..Entry::default() };
        let _ = self.write(entry, &self.call, false);
    }

    pub fn actor(&self) -> &Actor {
        &self.log.log.actor
    }

    pub fn note_backend(&self, name: &'static str) {
        // A write's check and the write itself have the same.
        let _ = self.backend.set(name);
    }

    pub fn refused_exec(&self, name: OsString, args: Vec<OsString>, refusal: &Failure) {
        let entry =
            Entry { event: Event::Refusal, verdict: "refused".into(), ..explained(refusal) };
        let _ = self.write(entry, &Call::Program { name, args }, false);
    }

    /// The gateway has refused a request to a declared host.
    pub fn refused_request(&self, reason: String) {
        let entry = Entry {
            event: Event::Refusal,
            verdict: "refused".into(),
            reason: Some(reason),
            ..Entry::default()
        };
        let _ = self.write(entry, &self.call, false);
    }

    /// `tool` is `None` for the shell.
    pub fn refused_host(&self, host: &registry::Host, tool: Option<&str>) {
        let registry = &self.log.registry;
        let rule = match tool.and_then(|name| registry.tools.get_key_value(name)) {
            Some((name, tool)) => {
                RuleRef::missing(&["tools", name, "network"], tool.as_ref().network.hosts(), host)
            }
            None => RuleRef::missing(&["shell", "network"], registry.shell.network.hosts(), host),
        };
        let mut remedy = rule.remedy();
        // The narrower permission comes first, where the host may be a registry of packages.
        if tool.is_none() && [80, 443].contains(&host.port) && !host.is_loopback() {
            let narrow = RuleRef::missing(&["shell", "downloads"], &registry.shell.downloads, host);
            remedy = format!("{} for packages, or else {remedy}", narrow.remedy());
        }
        let entry = Entry {
            event: Event::RefusedHost,
            verdict: "refused".into(),
            host: Some(host.to_string()),
            remedy: Some(remedy),
            ..Entry::default()
        };
        let _ = self.write(entry, &self.call, false);
    }

    /// `command` is what the line is about: the call, or a program that it started.
    fn write(&self, mut entry: Entry, command: &Call, is_durable: bool) -> Result<()> {
        debug_assert!(audit::VERDICTS.contains(&&*entry.verdict), "`wardsh log` must know it");
        let AuditLog { log, workspace, registry, redaction } = &*self.log;
        if entry.tool.is_none()
            && let Call::Program { name, .. } = &*self.call
            && let Some((name, tool)) =
                name.to_str().and_then(|name| registry.tools.get_key_value(name))
        {
            entry.tool = Some(name.to_string());
            entry.credential =
                tool.as_ref().credential.as_ref().map(|name| name.as_ref().to_string());
        }
        for text in [&mut entry.host, &mut entry.request, &mut entry.reason, &mut entry.remedy]
            .into_iter()
            .flatten()
        {
            *text = redaction.text(text.as_bytes()).chars().take(MAX_CHARACTERS).collect();
        }
        entry.call = self.id.clone();
        entry.workspace = workspace.clone();
        entry.argv = shortened(redacted_argv(command, redaction));
        entry.backend = self.backend.get().map(|name| name.to_string());
        log.append(entry, is_durable)
    }
}

impl CurrentCall {
    pub fn new(writer: AuditWriter) -> Self {
        Self(Arc::new(Mutex::new(writer)))
    }

    pub fn set(&self, writer: AuditWriter) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = writer;
    }

    pub fn get(&self) -> AuditWriter {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Records each use of a service by the sandbox.
    pub fn service_log(&self) -> UseLog {
        let current = self.clone();
        Box::new(move |Use { service, host, effect, what }| {
            let writer = current.get();
            let declared = writer.log.registry.services.get(service);
            let entry = Entry {
                event: Event::Service,
                verdict: if effect == Effect::Read { "read" } else { "write" }.into(),
                service: Some(service.to_owned()),
                credential: declared.map(|it| it.as_ref().credential.as_ref().to_string()),
                host: Some(host.to_string()),
                request: Some(what.to_owned()),
                ..Entry::default()
            };
            writer.write(entry, &writer.call, false).map_err(|failure| failure.message)
        })
    }
}

fn launch_entry(launch: &Launch, verdict: &str) -> Entry {
    Entry {
        event: Event::Launch,
        verdict: verdict.into(),
        tool: launch.tool.clone(),
        credential: launch.credential.as_ref().map(|grant| grant.name.clone()),
        ..Entry::default()
    }
}

/// Word by word, since quoting could disguise a value, and then as a whole, for `--password VALUE`.
fn redacted_argv(command: &Call, redaction: &Redaction) -> Vec<String> {
    let words: Vec<_> =
        command.words().map(|word| redaction.text(word.as_encoded_bytes())).collect();
    let line = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    let redacted = redaction.text(line.as_bytes());
    if redacted == line { words } else { shlex::split(&redacted).unwrap_or(vec![redacted]) }
}

fn shortened(argv: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    let mut room = MAX_CHARACTERS;
    for word in argv {
        let length = word.chars().count();
        if length >= room {
            kept.push(word.chars().take(room).chain(['…']).collect());
            break;
        }
        room -= length + 1;
        kept.push(word);
    }
    kept
}
