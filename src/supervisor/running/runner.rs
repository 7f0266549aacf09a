//! Starts the sandbox of a launch, and runs its program to the end.
//!
//! Each public function takes either a launch that the policy has decided to be no write, or a
//! write together with the proof that its intent is in the ledger.

use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::task::JoinSet;

use super::deadline;
use super::events::SandboxEvents;
use super::input::Inputs;
use super::network::{self, Network};
use super::output::{Audience, Kept, Output, ProgramStreams};
use super::sandbox::{Observed, RunningSandbox};
use crate::credential::{Injection, Unavailable};
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::gateway::Changes;
use crate::host::Host;
use crate::ledger::RecordedIntent;
use crate::policy::{Decided, HostFacts, Launch, Write};
use crate::sandbox::{Backends, Supplied};
use crate::supervisor::call::ActiveCall;
use crate::supervisor::credentials::Credentials;
use crate::supervisor::outcome::End;
use crate::supervisor::redaction::Redaction;
use crate::supervisor::shims::server::{self, Peer};

pub struct Runner {
    backends: Backends,
    host: Arc<Host>,
    redaction: Arc<Redaction>,
    credentials: Arc<Credentials>,
}

/// What a program gets beside its spec.
#[derive(Default)]
pub struct Given {
    pub credential: Injection,
    /// Those of an action: its write's key, and when that write began.
    pub variables: Vec<(&'static str, String)>,
}

pub struct Ran {
    /// An error if wardsh ended the program, or could not start it.
    pub end: Result<End>,
    /// False if the sandbox was built but the program did not start.
    pub has_started: bool,
    pub kept: Kept,
    pub changes: Changes,
}

impl Runner {
    pub fn new(host: Arc<Host>, redaction: Arc<Redaction>, credentials: Arc<Credentials>) -> Self {
        Self { backends: Backends::default(), host, redaction, credentials }
    }

    /// Runs a shell string, a shell command or a tool's read, with the caller's input and output.
    pub async fn run(
        &self,
        launch: &Decided<Launch>,
        facts: &HostFacts,
        call: &mut ActiveCall,
    ) -> Result<End> {
        let given =
            Given { credential: self.credential(launch, call).await?, variables: Vec::new() };
        let mut sources = std::mem::take(&mut call.caller.inputs);
        if !launch.takes_input {
            sources.clear();
        }
        let mut inputs = Inputs::connect(sources).cannot("pass on the input")?;
        call.audit.read_launch(launch);
        self.run_until_exit(launch, given, &mut inputs, Audience::Caller, facts, call).await?.end
    }

    /// Runs an action's preview or check, whose output is for the supervisor.
    pub async fn run_quietly(
        &self,
        launch: &Decided<Launch>,
        variables: Vec<(&'static str, String)>,
        inputs: &mut Inputs,
        facts: &HostFacts,
        call: &mut ActiveCall,
    ) -> Result<Ran> {
        let given = Given { credential: self.credential(launch, call).await?, variables };
        call.audit.read_launch(launch);
        self.run_until_exit(launch, given, inputs, Audience::Supervisor, facts, call).await
    }

    /// An error means that the sandbox was never built.
    pub async fn run_write(
        &self,
        write: &Decided<Write>,
        _proof: RecordedIntent,
        given: Given,
        inputs: &mut Inputs,
        facts: &HostFacts,
        call: &mut ActiveCall,
    ) -> Result<Ran> {
        call.audit.write_launch(&write.launch)?;
        self.run_until_exit(
            &write.launch,
            given,
            inputs,
            Audience::CallerAndSupervisor,
            facts,
            call,
        )
        .await
    }

    /// Starts a sandbox that outlives one call, with `descriptors` as its only open files.
    pub async fn start_persistent(
        &self,
        launch: &Decided<Launch>,
        descriptors: Vec<(RawFd, OwnedFd)>,
        facts: &HostFacts,
        call: &ActiveCall,
    ) -> Result<RunningSandbox> {
        self.start(launch, Given::default(), descriptors, facts, call).await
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
        facts: &HostFacts,
        call: &mut ActiveCall,
    ) -> Result<Ran> {
        let (output, streams) = self.output(launch, audience, call)?;
        let mut descriptors = std::mem::take(&mut inputs.descriptors);
        descriptors.extend([(1, streams.stdout), (2, streams.stderr)]);
        let sandbox = self.start(launch, given, descriptors, facts, call).await?;

        let send_signal = |signal| sandbox.signal(signal);
        let mut has_started = true;
        let end = tokio::select! {
            end = deadline::wait(sandbox.wait(), send_signal, launch.timeout, &mut call.caller.signals) => {
                has_started = !matches!(end, Err(Failure { kind: Kind::Refused | Kind::NotFound, .. }));
                end
            }
            failure = inputs.feed() => Err(failure),
        };
        let observed = sandbox.stop().await;
        let kept = output.finish(call).await;
        let has_failed = !matches!(end, Ok(End::Exited(0)));
        call.outcome.messages.extend(observed.take_notices(has_failed, &call.audit));
        Ok(Ran { end, has_started, kept, changes: observed.changes() })
    }

    async fn start(
        &self,
        launch: &Launch,
        given: Given,
        descriptors: Vec<(RawFd, OwnedFd)>,
        facts: &HostFacts,
        call: &ActiveCall,
    ) -> Result<RunningSandbox> {
        let Given { mut credential, variables } = given;
        let Network { gateway, authorities } =
            network::prepare(launch, credential.placeholder.take(), &facts.machine)?;
        let supplied = Supplied { credential, variables, authorities, descriptors };
        let started = self.backends.start(&launch.spec, supplied).await?;
        call.audit.note_backend(started.backend);

        let mut tasks = JoinSet::new();
        let is_served =
            gateway.serve(started.gateway, &mut tasks).cannot("serve the sandbox's network");
        if let Some(socket) = started.shims {
            let peer = if facts.installed.harness.is_some() { Peer::Harness } else { Peer::Shell };
            tasks.spawn(server::serve(call.handler.clone(), socket, peer));
        }
        let used_git = Arc::new(AtomicBool::new(launch.spec.program().ends_with("git")));
        let events = SandboxEvents {
            registry: self.host.registry().clone(),
            facts: facts.clone(),
            exec_rules: launch.exec_rules.clone(),
            gateway: gateway.clone(),
            redaction: self.redaction.clone(),
            audit: call.audit.clone(),
            used_git: used_git.clone(),
        };
        tasks.spawn(events.answer_all(started.notifications));
        let observed =
            Observed { host: self.host.clone(), gateway, used_git, tool: launch.tool.clone() };
        Ok(RunningSandbox {
            sandbox: started.sandbox,
            tasks,
            is_served,
            observed,
            backend: started.backend,
        })
    }
}
