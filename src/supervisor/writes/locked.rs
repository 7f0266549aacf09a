//! A write from when it holds the ledger's lock for its words, so that no write of the same words
//! runs beside it.

use std::io;
use std::os::fd::{OwnedFd, RawFd};

use super::input::WriteInput;
use std::sync::Arc;

use crate::failure::{Cannot, Failure, Kind, Result};
use crate::host;
use crate::host::Snapshot;
use crate::ledger::{self, Key, Ledger, Subject};
use crate::policy::{Decided, Stdin, Write};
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
    /// Dropping it releases the lock.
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
        let mut ledger = open_ledger.await?;
        ledger.lock(&subject.words(), true).await?;
        let command = redaction.for_ledger(write.command.as_bytes());
        let mut locked = Self { write, snapshot, command, subject, input, ledger };
        // Under the lock, because the write before this one may have been changing the files.
        locked.read_workspace().await?;
        Ok(locked)
    }

    pub fn intent(&self) -> Result<Intent> {
        let stdin = self.input.peek(MAX_KEPT)?;
        let key = self.subject.key(if stdin.is_last { &stdin.bytes } else { &[] });
        Ok(Intent { stdin, key })
    }

    /// Puts the named files and folders and the branch into the subject, as they are now.
    pub async fn read_workspace(&mut self) -> Result<()> {
        // A file in the sandbox's /tmp lies in the state folder, which no two machines share.
        let private =
            self.ledger.is_shared().then(|| self.snapshot.facts.machine.workspace.state.clone());
        let mut context = self.write.checkout.as_deref().and_then(host::branch).unwrap_or_default();
        let files = self.write.files.clone();
        let folders = self.write.folders.clone();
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
