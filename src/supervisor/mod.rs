//! The one pipeline that every call takes, whichever way it came in.

pub mod client;
mod input;
mod launch;
mod server;
mod wire;

use std::os::fd::{OwnedFd, RawFd};
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::credential::{Injection, Vault};
use crate::failure::{Failure, Kind, Result};
use crate::policy::{Launch, Policy, Request, Verdict};
use crate::redact::{Held, Redacted, Redactor};

/// Dropping the receiver closes the program's pipe, as a reader that leaves does.
pub type Sink = mpsc::Sender<Redacted>;

/// The caller's end of a call.
pub struct Caller {
    /// What the program may read, by descriptor number.
    pub inputs: Vec<(RawFd, OwnedFd)>,
    pub stdout: Sink,
    /// `None` sends it to `stdout`, in order.
    pub stderr: Option<Sink>,
    pub signals: mpsc::Receiver<Signal>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum End {
    Exited(u8),
    Signalled(i32),
    Failed(Kind),
    /// Nothing ran: the shim is to run the shell command of that name.
    InShell,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub end: End,
    /// wardsh's own lines for stderr, redacted.
    pub messages: Vec<String>,
}

pub struct Supervisor {
    policy: Policy,
    vault: Vault,
    /// Every value loaded so far. All streams are checked for all of them.
    held: Mutex<Arc<Held>>,
}

impl Supervisor {
    pub fn new(policy: Policy) -> Arc<Self> {
        Arc::new(Self { policy, vault: Vault::default(), held: Mutex::default() })
    }

    pub async fn handle(self: &Arc<Self>, request: Request, caller: Caller) -> Outcome {
        let mut messages = Vec::new();
        let end = self.pipeline(&request, caller, &mut messages).await.unwrap_or_else(|failure| {
            messages.push(failure.message);
            End::Failed(failure.kind)
        });
        Outcome { end, messages: messages.iter().map(|message| self.line(message)).collect() }
    }

    async fn pipeline(
        self: &Arc<Self>,
        request: &Request,
        mut caller: Caller,
        messages: &mut Vec<String>,
    ) -> Result<End> {
        let Verdict::Launch(launch) = self.policy.judge(request)? else { return Ok(End::InShell) };
        let credential = tokio::select! {
            credential = self.credential(&launch) => credential?,
            Some(signal) = caller.signals.recv() => return Ok(End::Signalled(signal.as_raw())),
        };
        let ran = self.launch(&launch, credential, caller).await;
        if request.shell.is_none() {
            messages.extend(self.policy.mend_git());
        }
        let ran = ran?;
        if ran.used_git && ran.end != End::Exited(0) {
            messages.extend(self.policy.git_advice());
        }
        Ok(ran.end)
    }

    /// The redactor learns a value before any program does.
    async fn credential(&self, launch: &Launch) -> Result<Injection> {
        let Some(grant) = &launch.credential else { return Ok(Injection::default()) };
        let injection = self.vault.load(grant).await?;
        let mut held = self.held.lock().map_err(|_| Failure::error("the redactor is broken"))?;
        for value in injection.values() {
            if held.0.iter().all(|(_, known)| known != value) {
                Arc::make_mut(&mut held).0.push((grant.name.clone(), value.clone()));
            }
        }
        Ok(injection)
    }

    fn held(&self) -> Arc<Held> {
        self.held.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).clone()
    }

    fn line(&self, message: &str) -> String {
        line(message, self.held())
    }
}

/// One of wardsh's own lines. It may quote the agent, so it is redacted and cannot drive a terminal.
pub fn line(message: &str, held: Arc<Held>) -> String {
    let mut redactor = Redactor::default();
    redactor.hold(held);
    let redacted = redactor.finish(message.as_bytes());
    let mut line = String::from("wardsh: ");
    for character in String::from_utf8_lossy(redacted.bytes()).chars() {
        if character.is_control() {
            line.extend(character.escape_default())
        } else {
            line.push(character)
        }
    }
    line + "\n"
}
