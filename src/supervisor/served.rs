//! Starts a sandbox, and serves what it asks for while it runs: shims, hosts and programs.

use std::borrow::Cow;
use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::task::JoinSet;

use super::record::Scribe;
use super::{End, Supervisor, server};
use crate::credential::Injection;
use crate::failure::{Cannot, Result};
use crate::gateway::{Gateway, Swap};
use crate::policy::{self, Launch, Starts};
use crate::sandbox::{Sandbox, Started, Watch};

/// Dropping it ends the sandbox, and the tools that it has called.
pub struct Served {
    pub sandbox: Sandbox,
    pub seen: Arc<Seen>,
    pub tasks: JoinSet<()>,
    is_served: Result<()>,
}

/// What the supervisor has seen a sandbox do.
pub struct Seen {
    pub gateway: Arc<Gateway>,
    used_git: AtomicBool,
    tool: Option<String>,
}

impl Served {
    /// Gives a sandbox that lasts the guards of `policy`'s latest survey, or else ends it.
    pub fn renew(&self, policy: &policy::Policy) -> Result<()> {
        let (guards, files) = policy.renewal();
        self.sandbox
            .renew(&guards, &files)
            .inspect_err(|_| self.sandbox.signal(rustix::process::Signal::KILL))
    }

    pub async fn wait(&self) -> Result<End> {
        self.is_served.clone()?;
        self.sandbox.wait().await.map(End::from)
    }
}

impl Supervisor {
    /// An error means that the program did not start.
    pub(super) async fn open(
        self: &Arc<Self>,
        launch: &Launch,
        mut credential: Injection,
        descriptors: Vec<(RawFd, OwnedFd)>,
        scribe: &Scribe,
    ) -> Result<Served> {
        let mut plan = Cow::Borrowed(&launch.plan);
        let swap = credential.placeholder.take();
        let swap = swap.map(|placeholder| {
            Swap::new(placeholder, launch.read_only.clone(), launch.ca_file.clone())
        });
        let swap = swap.transpose()?;
        if let Some(swap) = &swap {
            policy::trust(plan.to_mut(), swap.authority_pem().into(), true);
        }
        scribe.launch(launch)?;
        let Started { sandbox, watch, shims, gateway: sockets, backend: _backend } =
            self.backends.start(&plan, credential, descriptors).await?;

        let (gateway, mut tasks) = (Gateway::new(launch.hosts.clone(), swap), JoinSet::new());
        let is_served = gateway.serve(sockets, &mut tasks).cannot("serve the sandbox's network");
        if let Some(socket) = shims {
            tasks.spawn(server::serve(self.clone(), socket, launch.starts.is_none()));
        }
        let used_git = launch.plan.program.ends_with("git").into();
        let seen = Arc::new(Seen { gateway, used_git, tool: launch.tool.clone() });
        tasks.spawn(self.clone().watch(watch, launch.starts.clone(), seen.clone(), scribe.clone()));
        Ok(Served { sandbox, seen, tasks, is_served })
    }

    /// Answers each start of a program.
    async fn watch(
        self: Arc<Self>,
        watch: Watch,
        starts: Option<Starts>,
        seen: Arc<Seen>,
        scribe: Scribe,
    ) {
        let (mut last_refused, mut connections) = (0, JoinSet::new());
        while let Some(mut start) = watch.next().await {
            if let Some(address) = start.destination() {
                seen.gateway.foresee(address, || start.has_server(address));
                if let Some(stream) = seen.gateway.takes(address).then(|| start.join()).flatten() {
                    while connections.try_join_next().is_some() {}
                    connections.spawn(seen.gateway.clone().take(stream, address));
                }
            }
            let Some((starts, program)) = starts.as_ref().zip(start.program()) else { continue };
            seen.used_git.fetch_or(program.ends_with("git"), Ordering::Relaxed);
            if let Err(refusal) = self.policy.judge_start(starts, &program, &|| start.arguments()) {
                // `execvp` goes on to the next folder of the PATH; say it once.
                let mut line = String::new();
                if std::mem::replace(&mut last_refused, start.process()) != start.process() {
                    scribe.refused_start(program.into(), start.arguments(), &refusal);
                    line = self.message(&refusal.message);
                }
                tokio::task::spawn_blocking(move || start.refuse(line.as_bytes()));
            }
        }
    }

    /// Records the hosts that were refused since this was last asked, and returns what the agent
    /// should hear.
    pub(super) fn notices(&self, seen: &Seen, has_failed: bool, scribe: &Scribe) -> Vec<String> {
        seen.gateway
            .refused()
            .iter()
            .for_each(|host| scribe.refused_host(host, seen.tool.as_deref()));
        let mut notices = seen.gateway.notices();
        if seen.used_git.swap(false, Ordering::Relaxed) && has_failed {
            notices.extend(self.policy.git_advice());
        }
        notices
    }
}
