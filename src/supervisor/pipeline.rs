//! Takes a request from the scan for secrets to the audit log.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::{Arc, Weak};

use super::audit_writer::{AuditLog, CallRecord};
use super::call::ActiveCall;
use super::caller::Caller;
use super::credentials::Credentials;
use super::handler::Handler;
use super::masks;
use super::outcome::{End, Outcome};
use super::redaction::Redaction;
use super::running::runner::Runner;
use super::secret_store::SecretStore;
use super::sessions::harness::RunningHarness;
use super::sessions::interactive;
use super::sessions::mcp_shell::Session;
use super::writes::gate::Gate;
use crate::audit::Actor;
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::host::notice::{self, Notice};
use crate::host::{Host, Snapshot};
use crate::policy::{self, Call, Decision, Origin, Request, causes};
use crate::registry::Registry;

/// A search through the whole machine meets more than anyone needs to hear of.
const MAX_CAUSES: usize = 4;

pub struct Supervisor {
    pub host: Arc<Host>,
    pub credentials: Arc<Credentials>,
    redaction: Arc<Redaction>,
    audit: Arc<AuditLog>,
    runner: Arc<Runner>,
    gate: Gate,
    lasting: Lasting,
}

/// What passes from one supervisor to the next when the registry changes.
#[derive(Clone)]
pub(super) struct Lasting {
    actor: Actor,
    secrets: Arc<SecretStore>,
    harness: Arc<RunningHarness>,
    /// Takes the calls that sandboxes make, if the supervisor is not to take them itself.
    handler: Option<Weak<dyn Handler>>,
}

impl Lasting {
    pub fn new(handler: Option<Weak<dyn Handler>>) -> Self {
        Self {
            actor: Actor::of_this_process(),
            secrets: Arc::default(),
            harness: Arc::default(),
            handler,
        }
    }
}

impl Supervisor {
    /// For one call, and those that it makes in turn.
    pub fn new(host: Host) -> Arc<Self> {
        Self::with(host, Lasting::new(None))
    }

    pub(super) fn with(host: Host, lasting: Lasting) -> Arc<Self> {
        let host = Arc::new(host);
        let redaction = Arc::new(Redaction::new(host.registry().clone(), lasting.secrets.clone()));
        let credentials = Arc::new(Credentials::new(redaction.clone()));
        let audit = Arc::new(AuditLog::new(&host, lasting.actor.clone(), redaction.clone()));
        let runner = Arc::new(Runner::new(host.clone(), redaction.clone(), credentials.clone()));
        let gate = Gate::new(host.clone(), redaction.clone(), credentials.clone(), runner.clone());
        Arc::new(Self { host, credentials, redaction, audit, runner, gate, lasting })
    }

    /// Every call comes through here. `session` is that of an MCP connection.
    pub async fn handle(
        self: Arc<Self>,
        request: Request,
        caller: Caller,
        session: Option<&Session>,
    ) -> Outcome {
        let record = CallRecord::open(self.audit.clone(), &request.call);
        let mut call = ActiveCall {
            caller,
            goes_to_agent: !request.is_from_shell(),
            memory: self.redaction.memory_for_call(!request.is_from_shell()),
            outcome: Outcome::new(End::InCallersShell),
            error_lines: Vec::new(),
            audit: record.writer(),
            handler: self.lasting.handler.as_ref().and_then(Weak::upgrade).unwrap_or(self.clone()),
            interrupted_by: None,
        };
        let end = self.decide_and_run(&request, session, &mut call).await;
        self.finish(&request, call, record, end)
    }

    async fn decide_and_run(
        &self,
        request: &Request,
        session: Option<&Session>,
        call: &mut ActiveCall,
    ) -> Result<End> {
        masks::check_command(self.host.registry(), request, call)?;
        let host = match (&request.origin, &request.call) {
            (Origin::Launch, Call::Program { name, args }) => {
                Arc::new(self.host.for_harness(name, args)?)
            }
            _ => self.host.clone(),
        };
        let snapshot = self.snapshot(&host, request, call).await?;

        let decision = policy::decide(host.registry(), &snapshot.facts, request)?;
        if request.is_open_ended() {
            call.audit.start();
        }
        let end = match decision {
            Decision::InCallersShell => Ok(End::InCallersShell),
            Decision::Run(launch) => self.runner.run(&launch, &snapshot, call).await,
            Decision::Write(write) => self.gate.handle(&write, &snapshot, call).await,
            Decision::InSession { command, new_shell } => {
                let session =
                    session.ok_or_else(|| Failure::error("there is no MCP connection"))?;
                session.run(&command, new_shell, &snapshot, &self.runner, call).await
            }
            Decision::OnTerminal(launch) if matches!(request.origin, Origin::Launch) => {
                self.lasting.harness.run(host, &launch, &snapshot, &self.runner, call).await
            }
            Decision::OnTerminal(launch) => {
                interactive::run(&host, &launch, &snapshot, &self.runner, &self.redaction, call)
                    .await
            }
        };
        let cause = |line: &String| causes::cause(&snapshot.facts, request.cwd.path(), line);
        let causes = BTreeSet::from_iter(call.error_lines.iter().filter_map(cause));
        call.outcome.messages.extend(causes.into_iter().take(MAX_CAUSES));
        if call.goes_to_agent && end.is_ok() {
            call.outcome.messages.extend(snapshot.dotenv_warning(request.cwd.path()));
        }
        end
    }

    /// Each call from the agent gets a new scan. The calls that its shell makes share that one.
    async fn snapshot(
        &self,
        host: &Arc<Host>,
        request: &Request,
        call: &mut ActiveCall,
    ) -> Result<Arc<Snapshot>> {
        if request.is_from_shell()
            && let Some(snapshot) = host.current()
        {
            return Ok(snapshot);
        }
        let mut snapshot = call.unless_signalled(scan(host)).await?;
        if self.find_committed(host, &snapshot, call).await {
            snapshot = call.unless_signalled(scan(host)).await?;
        }
        host.keep_twins(&snapshot);
        self.redaction.secrets.learn_files(&snapshot.files_to_mask);
        self.redaction.secrets.learn_files(&self.lasting.harness.logins());
        if call.goes_to_agent {
            let mut notices = host.take_notices();
            notices.extend(self.lasting.harness.take_notices());
            call.outcome.messages.extend(notice::lines(&notices));
        }
        Ok(snapshot)
    }

    /// Whether git, in a sandbox, has shown any dotenv file with a twin to be as it was committed.
    async fn find_committed(
        &self,
        host: &Host,
        snapshot: &Arc<Snapshot>,
        call: &ActiveCall,
    ) -> bool {
        let mut has_found = false;
        for file in snapshot.maybe_committed() {
            if let Some(launch) = policy::read_committed(host.registry(), &snapshot.facts, file)
                && let Some(committed) = self.runner.ask(&launch, snapshot, call).await
            {
                has_found |= host.note_committed(file, &committed);
            }
        }
        has_found
    }

    fn finish(
        &self,
        request: &Request,
        mut call: ActiveCall,
        record: CallRecord,
        end: Result<End>,
    ) -> Outcome {
        let mut failure = None;
        call.outcome.end = match (call.interrupted_by, end) {
            (Some(signal), _) => End::Signalled(signal.as_raw()),
            (None, Ok(end)) => end,
            (None, Err(cause)) => {
                call.say(&cause.message);
                End::Failed(failure.insert(cause).kind)
            }
        };
        if call.goes_to_agent {
            self.host.finish_call();
            let notices = self.host.take_notices();
            if call.outcome.end == End::Exited(0)
                && notices.iter().any(|notice| matches!(notice, Notice::Undone(_)))
            {
                call.outcome.end = End::Failed(Kind::Refused);
            }
            call.outcome.messages.extend(notice::lines(&notices));
            // The call may have made a secret file, and the harness's file tools come next.
            if let Err(failure) = self.lasting.harness.update_covers() {
                call.say(failure.message);
            }
        }
        if !call.goes_to_agent {
            call.outcome
                .messages
                .extend(masks::note_for_shell(&request.call, &call.outcome.redactions));
        }
        if let Err(failure) = record.close(&call.outcome, failure.as_ref()) {
            call.say(format!("warning for the operator: {}", failure.message));
        }

        let mut outcome = call.outcome;
        for message in &mut outcome.messages {
            *message = self.redaction.message(message);
        }
        if call.caller.wants_command {
            outcome.command = self.redaction.line(&request.call.line());
        }
        outcome
    }
}

async fn scan(host: &Arc<Host>) -> Result<Arc<Snapshot>> {
    let host = host.clone();
    tokio::task::spawn_blocking(move || host.scan()).await.cannot("look for secret files")?
}

impl Handler for Supervisor {
    /// Boxed, because a call that is handled here may be what serves this one.
    fn handle(
        self: Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Pin<Box<dyn Future<Output = Outcome> + Send>> {
        Box::pin(Supervisor::handle(self, request, caller, None))
    }

    fn registry(&self) -> Arc<Registry> {
        self.host.registry().clone()
    }
}
