//! The one pipeline that every call takes, whichever way it came in.

mod approval;
pub mod client;
mod earlier;
mod gate;
mod harness;
mod input;
mod known;
mod launch;
mod outcome;
mod printable;
mod pump;
mod record;
mod report;
mod served;
mod server;
mod session;
mod source;
mod terminal;
mod wire;
mod write_input;
mod write_state;

use std::os::fd::{OwnedFd, RawFd};
use std::sync::{Arc, OnceLock};

use rustix::process::Signal;
use tokio::sync::mpsc;

pub use self::harness::Connection;
use self::harness::Harness;
use self::input::Inputs;
use self::known::Known;
use self::launch::Keep;
pub use self::launch::LAST_WORDS;
pub use self::outcome::{End, Gated, Outcome, ended};
pub use self::printable::{is_unseen, printable};
use self::record::Record;
pub use self::session::Session;
pub use self::source::Source;
use crate::credential::{Injection, Vault};
use crate::failure::{Cannot, Failure, Result};
use crate::policy::{Launch, Policy, Request, Verdict};
use crate::redact::{PLACEHOLDER, Redacted, Redactor, Rules};
use crate::registry::Class;
use crate::sandbox::Backends;

const MAX_MESSAGE: usize = 2000;

/// Dropping the receiver closes the program's pipe, as a reader that leaves does. An empty text
/// says that the program wrote what is being held back: a chance to see that the reader has left.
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

/// One call on its way through the pipeline.
struct Job {
    caller: Caller,
    /// Whether its output goes to the agent, rather than back into a shell.
    is_last_exit: bool,
    /// One that came while no program was there to take it.
    signal: Option<Signal>,
    outcome: Outcome,
    record: Record,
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

pub struct Supervisor {
    pub policy: Arc<Policy>,
    vault: Vault,
    known: Known,
    harness: OnceLock<Harness>,
    backends: Backends,
}

impl Supervisor {
    pub fn new(policy: Policy) -> Arc<Self> {
        let known = Known::default();
        known.note(policy.held_files());
        Arc::new(Self {
            policy: Arc::new(policy),
            vault: Vault::default(),
            known,
            harness: OnceLock::new(),
            backends: Backends::default(),
        })
    }

    pub async fn handle(self: &Arc<Self>, request: Request, caller: Caller) -> Outcome {
        let mut job = self.begin(&request, caller);
        let end = self.pipeline(&request, &mut job).await;
        self.finish(&request, job, end)
    }

    async fn pipeline(self: &Arc<Self>, request: &Request, job: &mut Job) -> Result<End> {
        if request.is_later && (job.is_last_exit || self.policy.is_survey_stale()) {
            self.survey_again()?;
        }
        match self.policy.judge(request)? {
            Verdict::InShell => Ok(End::InShell),
            Verdict::Write(write) => self.gate(*write, job).await,
            Verdict::Launch(launch) => {
                let credential = self.credential(&launch, job).await?;
                let mut sources = std::mem::take(&mut job.caller.inputs);
                sources.retain(|_| launch.takes_input);
                let mut inputs = Inputs::connect(sources).cannot("pass on the input")?;
                self.launch(&launch, credential, &mut inputs, Keep::Nothing, job).await?.end
            }
        }
    }

    fn begin(self: &Arc<Self>, request: &Request, caller: Caller) -> Job {
        let mut job = Job {
            caller,
            is_last_exit: request.shell.is_none(),
            signal: None,
            outcome: Outcome::new(End::InShell),
            record: Record::new(self, &request.call),
        };
        let has_mask = |word: &std::ffi::OsStr| word.to_string_lossy().contains(PLACEHOLDER);
        if job.is_last_exit && request.call.words().any(has_mask) {
            job.outcome.messages.push(WRITTEN_BACK.into());
        }
        job
    }

    fn finish(&self, request: &Request, job: Job, end: Result<End>) -> Outcome {
        let Job { mut outcome, signal, record, is_last_exit, .. } = job;
        let failure = end.as_ref().err().filter(|_| signal.is_none());
        outcome.messages.extend(failure.map(|failure| failure.message.clone()));
        outcome.end = match (&end, signal) {
            (_, Some(signal)) => End::Signalled(signal.as_raw()),
            (Ok(end), _) => *end,
            (Err(failure), _) => End::Failed(failure.kind),
        };
        if is_last_exit {
            outcome.messages.extend(self.policy.mend_git());
            // The call may have made a secret file, and the harness's file tools come next.
            outcome.messages.extend(self.guard_harness().err().map(|failure| failure.message));
        }
        outcome.messages.extend(record.close(&outcome, failure));
        outcome.messages = outcome.messages.iter().map(|message| self.message(message)).collect();
        if request.echo {
            outcome.command = line(&request.call.line(), self.redactor(self.rules(None)));
        }
        outcome
    }

    fn survey_again(&self) -> Result<()> {
        self.policy.survey_again().map(|()| self.known.note(self.policy.held_files()))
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

    /// Reads the credential `name` as each of its tools would, and gives it to none. Returns a warning.
    pub async fn try_credential(&self, name: &str) -> Result<Option<String>> {
        let mut is_masked = true;
        for grant in self.policy.grants(name)? {
            is_masked &= self.known.learn(name, self.vault.load(&grant).await?.secrets.iter());
        }
        Ok((!is_masked).then(|| unmasked(name)))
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
