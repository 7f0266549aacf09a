//! Starts the sandbox of a launch, and runs its program to the end.
//!
//! Each public function takes either a launch that the policy has decided to be no write, or a
//! write together with the proof that its intent is in the ledger.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::task::JoinSet;

use super::deadline;
use super::events::SandboxEvents;
use super::input::Inputs;
use super::mcp::{Called, Pipes, Server, ServerCall};
use super::network::{self, Network};
use super::output::{Audience, Kept, MAX_KEPT, Output, ProgramStreams};
use super::publish::Publisher;
use super::sandbox::{Observed, RunningSandbox, SharedEdits};
use crate::credential::{Injection, Unavailable};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::gateway::checkpoint::Checkpoint;
use crate::gateway::{Login, Logins, Traffic};
use crate::host::{Edits, Host, Snapshot, Writer};
use crate::ledger::RecordedIntent;
use crate::policy::{Decided, Files, Launch, McpCall, Write};
use crate::sandbox::{Backends, Supplied};
use crate::supervisor::audit_writer::CurrentCall;
use crate::supervisor::call::ActiveCall;
use crate::supervisor::credentials::Credentials;
use crate::supervisor::outcome::End;
use crate::supervisor::redaction::Redaction;
use crate::supervisor::shims::server::{self, Peer};

const BACKGROUND_ENDED: &str = "a process was still running in the background, and has ended with this call. Start a \
    server in the call that uses it, end with `wait`, or use the shell of `wardsh mcp`, where it lasts";
const ASKING_TIME: Duration = Duration::from_secs(5);

pub struct Runner {
    backends: Backends,
    host: Arc<Host>,
    redaction: Arc<Redaction>,
    credentials: Arc<Credentials>,
    /// The tools that are MCP servers, by name. Each takes one call at a time.
    servers: BTreeMap<String, tokio::sync::Mutex<Option<Server>>>,
}

/// What a program gets beside its spec.
#[derive(Default)]
pub struct Given {
    pub credential: Injection,
    /// Those of an action: its write's key, and when that write began.
    pub variables: Vec<(&'static str, String)>,
    /// Where its changing requests wait. When the other side closes, the program is ended.
    pub checkpoint: Option<Checkpoint>,
}

pub struct Ran {
    /// An error if wardsh ended the program, or could not start it.
    pub end: Result<End>,
    /// False if the sandbox was built but the program did not start.
    pub has_started: bool,
    pub kept: Kept,
    pub traffic: Traffic,
}

impl Runner {
    pub fn new(host: Arc<Host>, redaction: Arc<Redaction>, credentials: Arc<Credentials>) -> Self {
        let tools = host.registry().tools.iter().filter(|(_, tool)| tool.as_ref().mcp);
        let servers = tools.map(|(name, _)| (name.to_string(), Default::default())).collect();
        Self { backends: Backends::default(), host, redaction, credentials, servers }
    }

    /// For a harness, whose sandbox must be guarded by the scans of its own `host`.
    pub fn with_host(&self, host: Arc<Host>) -> Self {
        Self::new(host, self.redaction.clone(), self.credentials.clone())
    }

    /// Runs a shell string, a shell command or a tool's read, with the caller's input and output.
    pub async fn run(
        &self,
        launch: &Decided<Launch>,
        snapshot: &Arc<Snapshot>,
        call: &mut ActiveCall,
    ) -> Result<End> {
        let given = Given { credential: self.credential(launch, call).await?, ..Given::default() };
        let mut sources = std::mem::take(&mut call.caller.inputs);
        if !launch.takes_input {
            sources.clear();
        }
        let mut inputs = Inputs::connect(sources).cannot("pass on the input")?;
        call.audit.read_launch(launch);
        let ran = self
            .run_until_exit(launch, given, &mut inputs, Audience::Caller, snapshot, call)
            .await?;
        // curl exits 0 on the gateway's 403, and `&&` must not go on as if the change had been made.
        let has_refused_change = launch.files != Files::Shells && ran.traffic.tried > 0;
        match ran.end? {
            End::Exited(0) if has_refused_change => Ok(End::Failed(Kind::Refused)),
            end => Ok(end),
        }
    }

    /// Runs a dry run, a preview or a check, whose output is for the supervisor.
    pub async fn run_quietly(
        &self,
        launch: &Decided<Launch>,
        mut given: Given,
        inputs: &mut Inputs,
        snapshot: &Arc<Snapshot>,
        call: &mut ActiveCall,
    ) -> Result<Ran> {
        given.credential = self.credential(launch, call).await?;
        call.audit.read_launch(launch);
        self.run_until_exit(launch, given, inputs, Audience::Supervisor, snapshot, call).await
    }

    /// Runs a program for wardsh's own sake, and returns the start of what it prints if it succeeds.
    pub async fn ask(
        &self,
        launch: &Decided<Launch>,
        snapshot: &Arc<Snapshot>,
        call: &ActiveCall,
    ) -> Option<Vec<u8>> {
        let (writer, reader) = pipe::pipe().ok()?;
        let null =
            || File::options().read(true).write(true).open("/dev/null").ok().map(OwnedFd::from);
        let descriptors = vec![(0, null()?), (1, writer.into_blocking_fd().ok()?), (2, null()?)];
        let sandbox =
            self.start(launch, Given::default(), descriptors, snapshot, call).await.ok()?;
        let answered = async {
            let mut printed = Vec::new();
            reader.take(MAX_KEPT as u64).read_to_end(&mut printed).await.ok()?;
            matches!(sandbox.wait().await, Ok(End::Exited(0))).then_some(printed)
        };
        tokio::time::timeout(ASKING_TIME, answered).await.ok()?
    }

    /// An error means that the sandbox was never built.
    pub async fn run_write(
        &self,
        write: &Decided<Write>,
        _proof: &RecordedIntent,
        given: Given,
        inputs: &mut Inputs,
        snapshot: &Arc<Snapshot>,
        call: &mut ActiveCall,
    ) -> Result<Ran> {
        call.audit.write_launch(write)?;
        self.run_until_exit(
            &write.launch,
            given,
            inputs,
            Audience::CallerAndSupervisor,
            snapshot,
            call,
        )
        .await
    }

    /// Starts a sandbox that outlives one call, with `descriptors` as its only open files.
    pub async fn start_persistent(
        &self,
        launch: &Decided<Launch>,
        descriptors: Vec<(RawFd, OwnedFd)>,
        snapshot: &Arc<Snapshot>,
        call: &ActiveCall,
    ) -> Result<RunningSandbox> {
        self.start(launch, Given::default(), descriptors, snapshot, call).await
    }

    pub async fn credential(&self, launch: &Launch, call: &mut ActiveCall) -> Result<Injection> {
        let Some(grant) = &launch.credential else { return Ok(Injection::default()) };
        let load = async { self.credentials.load(grant).await.map_err(Unavailable::for_agent) };
        let loaded = call.unless_signalled(load).await?;
        call.outcome.messages.extend(loaded.warning);
        Ok(loaded.injection)
    }

    pub fn output(
        &self,
        launch: &Launch,
        audience: Audience,
        call: &ActiveCall,
    ) -> Result<(Output, ProgramStreams)> {
        let saved = self.host.inventory.machine.workspace.outputs();
        Output::start(launch, audience, &self.redaction, &saved, call).cannot("open a pipe")
    }

    async fn run_until_exit(
        &self,
        launch: &Launch,
        given: Given,
        inputs: &mut Inputs,
        audience: Audience,
        snapshot: &Arc<Snapshot>,
        call: &mut ActiveCall,
    ) -> Result<Ran> {
        if let Some(wanted) = &launch.mcp {
            return self.call_server(launch, wanted, given, audience, snapshot, call).await;
        }
        let (output, streams) = self.output(launch, audience, call)?;
        let mut descriptors = std::mem::take(&mut inputs.descriptors);
        descriptors.extend([(1, streams.stdout), (2, streams.stderr)]);
        let checkpoint = given.checkpoint.clone();
        let sandbox = self.start(launch, given, descriptors, snapshot, call).await?;

        let gate_closed = async {
            match &checkpoint {
                Some(checkpoint) => checkpoint.closed().await,
                None => std::future::pending().await,
            }
        };
        let send_signal = |signal| sandbox.signal(signal);
        let mut has_started = true;
        let end = tokio::select! {
            end = deadline::wait(sandbox.wait(), send_signal, launch.timeout, &mut call.caller.signals) => {
                has_started = !matches!(end, Err(Failure { kind: Kind::Refused | Kind::NotFound, .. }));
                end
            }
            failure = inputs.feed() => Err(failure),
            () = gate_closed => Err(Failure::error("the write gate has ended the program")),
        };
        if launch.tool.is_none() && sandbox.sandbox.has_left_processes() {
            call.say(BACKGROUND_ENDED);
        }
        let observed = sandbox.stop().await;
        let kept = output.finish(call).await;
        let has_failed = !matches!(end, Ok(End::Exited(0)));
        call.outcome.messages.extend(observed.take_notices(has_failed, &call.audit));
        Ok(Ran { end, has_started, kept, traffic: observed.traffic() })
    }

    /// The server is started if it is not running.
    async fn call_server(
        &self,
        launch: &Launch,
        wanted: &McpCall,
        mut given: Given,
        audience: Audience,
        snapshot: &Arc<Snapshot>,
        call: &mut ActiveCall,
    ) -> Result<Ran> {
        let name = launch.tool.as_deref().unwrap_or_default();
        let mut slot = call.unless_signalled(async { Ok(self.servers[name].lock().await) }).await?;
        let checkpoint = given.checkpoint.take();
        let is_usable = |server: &Server| {
            server.can_serve(launch.spec.env()) && server.sandbox.update_covers(snapshot).is_ok()
        };
        // It is out of its slot during the call, so that it ends if the call is abandoned.
        let server = match slot.take().filter(is_usable) {
            Some(server) => server,
            None => {
                let (pipes, descriptors) = Pipes::open().cannot("open a pipe")?;
                let given = Given { credential: given.credential, ..Given::default() };
                let sandbox = self.start(launch, given, descriptors, snapshot, call).await?;
                let redactor =
                    self.redaction.redactor(self.redaction.rules_for_output(launch, true));
                Server::new(sandbox, launch.spec.env().clone(), pipes, redactor)
            }
        };
        call.audit.note_backend(server.sandbox.backend);
        server.sandbox.current_call.set(call.audit.clone());
        let (output, streams) = self.output(launch, audience, call)?;
        let declared = self.host.registry().tools[name].as_ref();
        let Called { server, end, was_sent, traffic } =
            ServerCall { launch, wanted, declared, checkpoint, streams }.make(server, call).await;
        *slot = server;
        drop(slot);
        Ok(Ran { end, has_started: was_sent, kept: output.finish(call).await, traffic })
    }

    async fn start(
        &self,
        launch: &Launch,
        given: Given,
        descriptors: Vec<(RawFd, OwnedFd)>,
        snapshot: &Arc<Snapshot>,
        call: &ActiveCall,
    ) -> Result<RunningSandbox> {
        let Given { mut credential, variables, checkpoint } = given;
        let mut all = Vec::new();
        if let Some(placeholder) = credential.placeholder.take() {
            all.push(Login::new(None, placeholder, launch.wire_rules.clone()));
        }
        let (services, unavailable) =
            self.credentials.load_services(&launch.services, &mut credential).await;
        all.extend(services);
        let current_call = CurrentCall::new(call.audit.clone());
        let logins = Logins { all, checkpoint: checkpoint.into(), log: current_call.service_log() };
        let Network { gateway, authorities } = network::prepare(
            launch,
            logins,
            unavailable,
            &snapshot.facts.machine,
            self.host.named_registry(),
        )?;
        let names = if launch.spec.is_screened() { gateway.names() } else { String::new() };
        let supplied = Supplied { credential, variables, authorities, names, descriptors };
        let started = self.backends.start(&launch.spec, supplied).await?;
        call.audit.note_backend(started.backend);

        let mut tasks = JoinSet::new();
        let is_served =
            gateway.serve(started.gateway, &mut tasks).cannot("serve the sandbox's network");
        if let Some(socket) = started.shims {
            let peer = if snapshot.facts.installed.harness.is_some() {
                Peer::Harness
            } else {
                Peer::Shell
            };
            tasks.spawn(server::serve(call.handler.clone(), socket, peer));
        }
        let used_git = Arc::new(AtomicBool::new(launch.spec.program().ends_with("git")));
        let monitor = Arc::new(started.monitor);
        let writer = if launch.files == Files::Shells { Writer::Shell } else { Writer::Tool };
        let edits = Edits {
            host: self.host.clone(),
            monitor: monitor.clone(),
            writer,
            files: launch.files,
            runs_agents_code: launch.spec.runs_agents_code(),
            snapshot: snapshot.clone(),
            first_snapshot: snapshot.clone(),
        };
        let edits = SharedEdits(Arc::new(edits.into()));
        if launch.spec.runs_agents_code() {
            tasks.spawn(edits.clone().keep_guarded());
        }
        let events = SandboxEvents {
            edits: edits.clone(),
            registry: self.host.registry().clone(),
            facts: snapshot.facts.clone(),
            exec_rules: launch.exec_rules.clone(),
            gateway: gateway.clone(),
            is_screened: launch.spec.is_screened(),
            refuses_metadata: launch.refuses_metadata,
            redaction: self.redaction.clone(),
            current_call: current_call.clone(),
            used_git: used_git.clone(),
        };
        tasks.spawn(events.answer_all(
            started.notifications,
            Publisher::new(monitor, launch.spec.published_ports()),
        ));
        let observed = Observed { edits, gateway, used_git, tool: launch.tool.clone() };
        Ok(RunningSandbox {
            sandbox: started.sandbox,
            tasks,
            is_served,
            observed,
            backend: started.backend,
            current_call,
        })
    }
}
