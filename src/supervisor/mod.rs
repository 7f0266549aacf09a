//! The one pipeline that every call takes, whichever way it came in.

pub mod client;
mod input;
mod known;
mod launch;
mod pump;
mod server;
mod wire;

use std::os::fd::{OwnedFd, RawFd};
use std::sync::Arc;

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use self::known::Known;
use crate::credential::{Injection, Vault};
use crate::failure::{Failure, Kind, Result};
use crate::output::Cut;
use crate::policy::{Launch, Policy, Request, Verdict};
use crate::redact::{Counts, PLACEHOLDER, Redacted, Redactor, Rules};

const MAX_MESSAGE: usize = 2000;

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

impl End {
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Exited(code) => code,
            Self::Signalled(signal) => 128 + signal as u8,
            Self::Failed(kind) => kind as u8,
            Self::InShell => Kind::Error as u8,
        }
    }
}

/// How a call went. All its text is redacted.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub end: End,
    pub command: String,
    /// wardsh's own lines for stderr.
    pub messages: Vec<String>,
    pub redactions: Counts,
    /// Of stdout, and of stderr.
    pub cuts: [Option<Cut>; 2],
}

impl Outcome {
    fn new(end: End) -> Self {
        Self {
            end,
            command: String::new(),
            messages: Vec::new(),
            redactions: Counts::new(),
            cuts: [None, None],
        }
    }

    /// For a failure that comes before there is a supervisor.
    pub fn failed(failure: &Failure) -> Self {
        let message = line(&failure.message, Redactor::new(Rules::default(), Arc::default()));
        Self {
            messages: vec![format!("wardsh: {message}\n")],
            ..Self::new(End::Failed(failure.kind))
        }
    }
}

pub struct Supervisor {
    policy: Policy,
    vault: Vault,
    known: Known,
}

impl Supervisor {
    pub fn new(policy: Policy) -> Arc<Self> {
        Arc::new(Self {
            known: Known::new(policy.dotenv_files().cloned().collect()),
            policy,
            vault: Vault::default(),
        })
    }

    pub async fn handle(self: &Arc<Self>, request: Request, caller: Caller) -> Outcome {
        let mut outcome = Outcome::new(End::InShell);
        let command = request.call.line();
        if command.contains(PLACEHOLDER) && request.shell.is_none() {
            outcome.messages.push(WRITTEN_BACK.into());
        }
        outcome.end =
            self.pipeline(&request, caller, &mut outcome).await.unwrap_or_else(|failure| {
                outcome.messages.push(failure.message);
                End::Failed(failure.kind)
            });
        outcome.messages = outcome.messages.iter().map(|message| self.message(message)).collect();
        if request.echo {
            outcome.command = line(&command, self.redactor(self.rules(None)));
        }
        outcome
    }

    async fn pipeline(
        self: &Arc<Self>,
        request: &Request,
        mut caller: Caller,
        outcome: &mut Outcome,
    ) -> Result<End> {
        let Verdict::Launch(launch) = self.policy.judge(request)? else { return Ok(End::InShell) };
        let credential = tokio::select! {
            credential = self.credential(&launch, outcome) => credential?,
            Some(signal) = caller.signals.recv() => return Ok(End::Signalled(signal.as_raw())),
        };
        let is_last_exit = request.shell.is_none();
        let end = self.launch(&launch, credential, caller, is_last_exit, outcome).await;
        if is_last_exit {
            outcome.messages.extend(self.policy.mend_git());
        }
        end
    }

    /// The redactor learns a value before any program does.
    async fn credential(&self, launch: &Launch, outcome: &mut Outcome) -> Result<Injection> {
        let Some(grant) = &launch.credential else { return Ok(Injection::default()) };
        let injection = self.vault.load(grant).await?;
        if !self.known.learn(&grant.name, injection.values()) {
            outcome.messages.push(unmasked(&grant.name));
        }
        Ok(injection)
    }

    fn rules(&self, launch: Option<&Launch>) -> Rules {
        Rules::new(
            [&self.policy.registry.redact].into_iter().chain(launch.map(|launch| &launch.redact)),
        )
    }

    fn redactor(&self, rules: Rules) -> Redactor {
        Redactor::new(rules, self.known.held())
    }

    fn message(&self, text: &str) -> String {
        format!("wardsh: {}\n", line(text, self.redactor(self.rules(None))))
    }
}

const WRITTEN_BACK: &str = "warning: this command has a placeholder of wardsh's in it. That stands for a secret which was \
    hidden from you; check that you did not write it over the real value";

/// The warning for a value that the redactor cannot hold.
pub fn unmasked(name: &str) -> String {
    format!(
        "warning for the operator: `{name}` is too short or too common to be masked in output. Replace it with a longer one"
    )
}

/// Our own text may quote the agent, so it is redacted, and cannot drive a terminal or run on.
fn line(text: &str, mut redactor: Redactor) -> String {
    let redacted = redactor.finish(text.as_bytes());
    let (text, mut line) = (String::from_utf8_lossy(redacted.bytes()), String::new());
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == MAX_MESSAGE => return line + "…",
            _ if character.is_control() => line.extend(character.escape_default()),
            _ => line.push(character),
        }
    }
    line
}
