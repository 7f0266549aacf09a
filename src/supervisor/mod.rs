//! The one pipeline that every call takes, whichever way it came in.

mod approval;
pub mod client;
mod gate;
mod input;
mod known;
mod launch;
mod pump;
mod report;
mod server;
mod wire;
mod write_input;

use std::os::fd::{OwnedFd, RawFd};
use std::sync::{Arc, OnceLock};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use self::known::Known;
use self::launch::Keep;
use crate::credential::{Injection, Vault};
use crate::failure::{Failure, Kind, Result};
use crate::output::Cut;
use crate::policy::{Launch, Policy, Request, Verdict};
use crate::redact::{Counts, PLACEHOLDER, Redacted, Redactor, Rules};
use crate::registry::Class;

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

/// Why the gate did not launch a write.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gated {
    DryRun,
    SkippedDuplicate,
    UnknownOutcome,
    PendingApproval,
    Denied,
}

/// One call on its way through the pipeline.
struct Job {
    caller: Caller,
    /// Whether its output goes to the agent, rather than back into a shell.
    is_last_exit: bool,
    /// One that came while no program was there to take it.
    signal: Option<Signal>,
    outcome: Outcome,
}

impl Job {
    async fn unless_signalled<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            done = work => done,
            Some(signal) = self.caller.signals.recv() => {
                self.signal = Some(signal);
                Err(Failure::error("interrupted"))
            }
        }
    }
}

/// How a call went. All its text is redacted.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub end: End,
    pub gated: Option<Gated>,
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
            gated: None,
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
    /// Once a shell runs: the pipe that passes wardsh's own stdin on to it, if there is one.
    shell_stdin: OnceLock<Option<u64>>,
}

impl Supervisor {
    pub fn new(policy: Policy) -> Arc<Self> {
        Arc::new(Self {
            known: Known::new(policy.dotenv_files().cloned().collect()),
            policy,
            vault: Vault::default(),
            shell_stdin: OnceLock::new(),
        })
    }

    pub async fn handle(self: &Arc<Self>, request: Request, caller: Caller) -> Outcome {
        let mut job = Job {
            caller,
            is_last_exit: request.shell.is_none(),
            signal: None,
            outcome: Outcome::new(End::InShell),
        };
        let command = request.call.line();
        if job.is_last_exit && command.contains(PLACEHOLDER) {
            job.outcome.messages.push(WRITTEN_BACK.into());
        }
        let end = self.pipeline(&request, &mut job).await;
        let mut outcome = job.outcome;
        outcome.end = match (end, job.signal) {
            (_, Some(signal)) => End::Signalled(signal.as_raw()),
            (Ok(end), _) => end,
            (Err(failure), _) => {
                outcome.messages.push(failure.message);
                End::Failed(failure.kind)
            }
        };
        outcome.messages.extend(job.is_last_exit.then(|| self.policy.mend_git()).flatten());
        outcome.messages = outcome.messages.iter().map(|message| self.message(message)).collect();
        if request.echo {
            outcome.command = line(&command, self.redactor(self.rules(None)));
        }
        outcome
    }

    async fn pipeline(self: &Arc<Self>, request: &Request, job: &mut Job) -> Result<End> {
        match self.policy.judge(request)? {
            Verdict::InShell => Ok(End::InShell),
            Verdict::Write(write) => self.gate(*write, job).await,
            Verdict::Launch(launch) => {
                let credential = self.credential(&launch, job).await?;
                self.launch(&launch, credential, Keep::Nothing, job).await?.end
            }
        }
    }

    /// The redactor learns a value before any program does.
    async fn credential(&self, launch: &Launch, job: &mut Job) -> Result<Injection> {
        let Some(grant) = &launch.credential else { return Ok(Injection::default()) };
        let injection = job.unless_signalled(self.vault.load(grant)).await?;
        if !self.known.learn(&grant.name, injection.secrets.iter()) {
            job.outcome.messages.push(unmasked(&grant.name));
        }
        Ok(injection)
    }

    /// Whether `source` is a pipe that a shell made, rather than the stdin that wardsh was given.
    fn has_producer(&self, source: &OwnedFd) -> bool {
        let inode = rustix::fs::fstat(source).map(|pipe| pipe.st_ino);
        const PIPEFS: i64 = 0x5049_5045;
        let is_pipe =
            rustix::fs::fstatfs(source).is_ok_and(|filesystem| filesystem.f_type == PIPEFS);
        is_pipe
            && self
                .shell_stdin
                .get()
                .is_some_and(|shells| inode.is_ok_and(|inode| Some(inode) != *shells))
    }

    /// On the way back into the shell, masked addresses would spoil `tool | jq`.
    fn exit_rules(&self, launch: &Launch, job: &Job) -> Rules {
        let rules = self.rules(Some(launch));
        if job.is_last_exit { rules } else { rules.without(Class::Email) }
    }

    fn rules(&self, launch: Option<&Launch>) -> Rules {
        Rules::new(&self.policy.registry.redaction(launch.map(|launch| &launch.redact)))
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

/// Our own text may quote the agent.
fn line(text: &str, mut redactor: Redactor) -> String {
    printable(&String::from_utf8_lossy(redactor.finish(text.as_bytes()).bytes()), MAX_MESSAGE)
}

/// One line of at most `most` characters, which cannot drive a terminal or reorder what it shows.
pub fn printable(text: &str, most: usize) -> String {
    let mut line = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == most => return line + "…",
            '\0'..' ' | '\x7f'..'\u{a0}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                line.extend(character.escape_default())
            }
            _ => line.push(character),
        }
    }
    line
}
