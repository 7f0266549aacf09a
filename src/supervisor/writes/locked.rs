//! A write from when it holds the ledger's lock for its words, so that no write of the same words
//! runs beside it.

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::mpsc;

use super::frozen::FrozenCopies;
use super::includes;
use super::input::WriteInput;
use crate::failure::{Cannot, Failure, Kind, Result};
use crate::gateway::checkpoint::{Change, Checkpoint, Held};
use crate::host::{self, Snapshot};
use crate::ledger::{self, Key, Ledger, Lock, NamedFile, Record, RequestRecord, State, Subject};
use crate::policy::{Again, Decided, Stdin, Write};
use crate::supervisor::redaction::Redaction;
use crate::supervisor::running::input::MAX_KEPT;
use crate::supervisor::running::source::Peeked;

pub struct LockedWrite<'a> {
    pub write: &'a Decided<Write>,
    pub snapshot: &'a Arc<Snapshot>,
    /// As the ledger keeps it.
    pub command: String,
    pub subject: Subject,
    pub input: WriteInput,
    /// The records of its earlier runs that `--again` names, or that a later change has superseded.
    pub lifted: Vec<Record>,
    /// They come before the locks, so that they are deleted while those are still held.
    pub frozen: Option<FrozenCopies>,
    _locks: Vec<Lock>,
    pub ledger: Ledger,
}

/// A write as far as it is known before it runs.
pub struct Intent {
    pub stdin: Peeked,
    /// It covers stdin if all of that is there.
    pub key: Key,
}

impl<'a> LockedWrite<'a> {
    /// An input that has to be read ahead is read before the ledger is opened.
    pub async fn new(
        write: &'a Decided<Write>,
        snapshot: &'a Arc<Snapshot>,
        inputs: Vec<(RawFd, OwnedFd)>,
        open_ledger: impl Future<Output = Result<Ledger>>,
        redaction: &Redaction,
    ) -> Result<Self> {
        let input = within_time_limit(write, open_input(write, inputs)).await?;
        let subject = Subject {
            identity: write.identity.clone(),
            pipes: input.pipes.iter().map(|(_, bytes)| bytes.clone()).collect(),
            ..Subject::default()
        };
        let ledger = open_ledger.await?;
        let mut locks = vec![ledger.lock(&subject.words()).await?];
        let mut frozen = None;
        if let Some(wanted) = write.frozen.clone() {
            locks.push(ledger.lock(&ledger::hash_of(&[&wanted.folder.to_string_lossy()])).await?);
            let made = tokio::task::spawn_blocking(move || FrozenCopies::make(&wanted));
            frozen = Some(made.await.cannot("copy the files that the write names")??);
        }
        let command = redaction.for_ledger(write.command.as_bytes());
        let mut locked = Self {
            write,
            snapshot,
            command,
            subject,
            input,
            lifted: Vec::new(),
            frozen,
            _locks: locks,
            ledger,
        };
        // Under the lock, because the write before this one may have been changing the files.
        locked.read_workspace().await?;
        Ok(locked)
    }

    pub fn intent(&self) -> Result<Intent> {
        let stdin = self.input.peek(MAX_KEPT)?;
        let key = self.subject.key(if stdin.is_last { &stdin.bytes } else { &[] });
        Ok(Intent { stdin, key })
    }

    /// What an action's program gets, to mark its write with.
    pub fn variables(&self, intent: &Intent) -> Vec<(&'static str, String)> {
        let key = ledger::key_of_repeat(&intent.key.whole, &self.write.again.ids());
        self.write.action.as_ref().map_or(Vec::new(), |_| vec![("WARDSH_WRITE_KEY", key)])
    }

    /// What a person's approval is for: one request, in whatever words, or else this write.
    pub fn approval_key(&self, intent: &Intent, change: Option<&Change>) -> String {
        let key = match change {
            Some(change) => &ledger::hash_of(&["approval", &self.write.tool, &change.exact]),
            // Files do not count, since all that is sent of them gets an approval of its own.
            None if self.write.is_approved_by_request() => &intent.key.call,
            None => &intent.key.whole,
        };
        ledger::key_of_repeat(key, &self.write.again.ids())
    }

    /// The argument that gets this write past `runs`, and past those that it has got past already.
    pub fn again_for<'r>(&self, runs: impl IntoIterator<Item = &'r str>) -> String {
        let mut again = Again::default();
        runs.into_iter().for_each(|run| again.insert(run));
        let named = self.lifted.iter().filter(|record| self.write.again.names(&record.run));
        named.for_each(|record| again.insert(&record.run));
        again.argument().unwrap_or_default()
    }

    pub fn checkpoint(&self) -> (Checkpoint, mpsc::Receiver<Held>) {
        Checkpoint::open(self.snapshot.facts.machine.workspace.state.clone())
    }

    /// The requests that have landed of a run which then stopped to wait for a person. No other
    /// run counts as failed and yet has any.
    pub async fn landed(&self, intent: &Intent) -> Result<Vec<RequestRecord>> {
        let Some(stopped) = self.ledger.failed(&intent.key).await? else { return Ok(Vec::new()) };
        let mut requests = self.ledger.requests_of(&stopped.run).await?;
        requests.retain(|request| request.state == State::Done);
        Ok(requests)
    }

    pub fn named_files(&self) -> Vec<NamedFile> {
        let named = |path: &PathBuf| NamedFile { path: path.clone(), source: self.source_of(path) };
        self.write.files.iter().map(named).collect()
    }

    fn source_of(&self, path: &Path) -> PathBuf {
        self.write.frozen.as_ref().map_or(path.to_owned(), |frozen| frozen.source_of(path))
    }

    /// Puts the named files and folders and the branch into the subject, as they are now.
    pub async fn read_workspace(&mut self) -> Result<()> {
        // A file in the sandbox's /tmp lies in the state folder, which no two machines share.
        let private =
            self.ledger.is_shared().then(|| self.snapshot.facts.machine.workspace.state.clone());
        let mut context = self.write.checkout.as_deref().and_then(host::branch).unwrap_or_default();
        let mut files = self.named_files();
        if self.write.frozen.is_none() && self.write.launch.spec.program().ends_with("psql") {
            let included = includes::of_psql(self.write, &self.snapshot.facts);
            files.extend(included.into_iter().map(|path| NamedFile { source: path.clone(), path }));
        }
        let folders =
            Vec::from_iter(self.write.folders.iter().map(|folder| self.source_of(folder)));
        let covered = self.write.covered.clone();
        let hash = move || {
            for folder in folders {
                context.extend(ledger::hash_folder(&folder, &covered)?);
            }
            io::Result::Ok((ledger::hash_files(&files, private.as_deref())?, context))
        };
        let attempt = "read a file that the write names";
        let hashed = tokio::task::spawn_blocking(hash).await.cannot(attempt)?;
        (self.subject.files, self.subject.context) = hashed.cannot(attempt)?;
        Ok(())
    }
}

async fn open_input(write: &Write, mut inputs: Vec<(RawFd, OwnedFd)>) -> Result<WriteInput> {
    if !write.launch.takes_input {
        inputs.clear();
    }
    let mut input = WriteInput::open(inputs).await?;
    match write.stdin {
        Stdin::Withheld => input.withhold_stdin()?,
        // An action's preview is a program that reads the input, so it needs all of it.
        Stdin::ReadWhole if write.is_confirmed || write.preview.is_some() => {
            input.wait_for_all().await?;
        }
        // A part of the input would give another request.
        Stdin::ReadWhole | Stdin::Named if !write.is_confirmed && write.dry_run.is_some() => {
            input.wait_for_end().await?;
        }
        Stdin::ReadWhole | Stdin::Named if !write.is_confirmed => input.wait_for_start().await?,
        Stdin::ReadWhole | Stdin::Named | Stdin::Lazy => {}
    }
    Ok(input)
}

/// A write's time limit also bounds the wait for its input.
pub async fn within_time_limit<T>(
    write: &Write,
    wait: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(write.launch.timeout, wait).await.unwrap_or_else(|_| {
        let limit = humantime::format_duration(write.launch.timeout);
        Err(Failure::new(
            Kind::TimedOut,
            format!("the write's input did not end within {limit}, so it did not run. If it needs none, add </dev/null"),
        ))
    })
}
