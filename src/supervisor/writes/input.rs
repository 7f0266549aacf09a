//! A write's input, from before the write starts until it is known how much the program read.
//!
//! What the program reads is part of the write's key. What it does not read is neither counted nor
//! taken from the caller.

use std::fs::{File, FileTimes};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::time::{Duration, SystemTime};

use crate::failure::{Cannot, Result};
use crate::ledger::Reading;
use crate::sandbox::descriptors;
use crate::supervisor::call::ActiveCall;
use crate::supervisor::running::input::{Inputs, MAX_KEPT, too_long};
use crate::supervisor::running::source::{Peeked, Source};

const ATTEMPT: &str = "read the write's input";
/// How long a dry run gives an input that has begun to end, so that it can show all of it.
const DRY_RUN_GRACE: Duration = Duration::from_millis(250);
const POLL_PERIOD: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct WriteInput {
    /// The pipes that arguments name, as `<(command)` does. They are for this call alone, and
    /// have been read whole.
    pub pipes: Vec<(RawFd, Vec<u8>)>,
    stdin: Option<Source>,
    /// The start of stdin, which had to be removed from it in order to see more.
    ahead: Vec<u8>,
    /// Whether the caller has a stdin that the write does not get.
    pub is_withheld: bool,
    /// A terminal cannot be looked at without taking from it, so it counts as empty.
    pub is_terminal: bool,
}

/// The input of a write that is running.
pub struct Passed {
    pub inputs: Inputs,
    /// An empty file that stands for an empty stdin. The kernel sets its access time when the
    /// program reads it, which nothing else would reveal.
    empty_stdin: Option<File>,
}

/// What a write's program did with its stdin.
pub struct Observed {
    pub reading: Reading,
    pub bytes: Vec<u8>,
    pub lost: Lost,
}

/// How many bytes of stdin were read ahead that the program did not read.
#[must_use]
pub struct Lost(usize);

impl Lost {
    pub fn warn(&self, call: &mut ActiveCall) {
        if self.0 > 0 {
            call.say(format!(
                "warning: {} bytes of input were read ahead to compare this write with an earlier one. The program \
                 did not read them, and the next command will not get them",
                self.0
            ));
        }
    }
}

impl WriteInput {
    pub async fn open(inputs: Vec<(RawFd, OwnedFd)>) -> Result<Self> {
        let mut input = Self::default();
        for (number, fd) in inputs {
            input.is_terminal |= rustix::termios::isatty(&fd);
            let source = Source::open(fd).cannot(ATTEMPT)?;
            if number == 0 {
                input.stdin = source;
            } else {
                let mut pipe = Self { stdin: source, ..Self::default() };
                let bytes = pipe.wait_for_all().await?;
                let _ = pipe.discard(bytes.len())?;
                input.pipes.push((number, bytes));
            }
        }
        Ok(input)
    }

    /// Leaves stdin to the caller.
    pub fn withhold_stdin(&mut self) -> Result<()> {
        self.is_withheld = !self.peek(1)?.is_at_end();
        self.stdin = None;
        Ok(())
    }

    /// Up to `most` bytes from the start of stdin, as far as they are there now.
    pub fn peek(&self, most: usize) -> Result<Peeked> {
        let Some(source) = &self.stdin else {
            return Ok(Peeked { bytes: Vec::new(), is_last: true });
        };
        let Some(more) = most.checked_sub(self.ahead.len()) else {
            return Ok(Peeked { bytes: self.ahead[..most].to_vec(), is_last: false });
        };
        let mut peeked = source.peek(more).cannot(ATTEMPT)?;
        peeked.bytes.splice(..0, self.ahead.iter().copied());
        Ok(peeked)
    }

    /// Waits until stdin has `length` bytes or has ended. It takes bytes from the caller only
    /// where it must, in order to see those behind them.
    pub async fn wait_for(&mut self, length: usize) -> Result<Peeked> {
        while let Some(source) = self.stdin.as_ref().filter(|source| !source.is_file()) {
            let missing = length.saturating_sub(self.ahead.len());
            let next = source.peek(missing).cannot(ATTEMPT)?;
            if next.is_last || next.bytes.len() == missing {
                break;
            }
            source.discard(next.bytes.len()).cannot(ATTEMPT)?;
            self.ahead.extend(next.bytes);
            source.wait().await.cannot(ATTEMPT)?;
            tokio::task::yield_now().await;
        }
        self.peek(length)
    }

    pub async fn wait_for_all(&mut self) -> Result<Vec<u8>> {
        let all = self.wait_for(MAX_KEPT + 1).await?.bytes;
        if all.len() > MAX_KEPT { Err(too_long()) } else { Ok(all) }
    }

    /// For a dry run, which takes nothing: waits until stdin has begun, and briefly for its end.
    pub async fn wait_for_start(&self) -> Result<()> {
        let Some(source) = self.stdin.as_ref().filter(|source| !source.is_file()) else {
            return Ok(());
        };
        source.wait().await.cannot(ATTEMPT)?;
        let ended = async {
            while source.peek(MAX_KEPT).is_ok_and(|peeked| !peeked.is_last) {
                tokio::time::sleep(POLL_PERIOD).await;
            }
        };
        let _ = tokio::time::timeout(DRY_RUN_GRACE, ended).await;
        Ok(())
    }

    /// For a dry run that needs all of stdin. It takes from the caller only what is too long to
    /// wait in a pipe.
    pub async fn wait_for_end(&mut self) -> Result<()> {
        while let Some(source) = self.stdin.as_ref().filter(|source| !source.is_file()) {
            source.wait().await.cannot(ATTEMPT)?;
            if source.peek(MAX_KEPT).cannot(ATTEMPT)?.is_last
                || source.may_be_full().cannot(ATTEMPT)?
            {
                break;
            }
            tokio::time::sleep(POLL_PERIOD).await;
        }
        self.wait_for_all().await.map(drop)
    }

    /// Takes the first `length` bytes of stdin from the caller, as a program that read them would.
    pub fn discard(&self, length: usize) -> Result<Lost> {
        if let Some(source) = &self.stdin {
            source.discard(length.saturating_sub(self.ahead.len())).cannot(ATTEMPT)?;
        }
        Ok(Lost(self.ahead.len().saturating_sub(length)))
    }

    /// The inputs of a preview or a check, with a copy of `stdin`.
    pub fn copy(&self, stdin: &[u8]) -> Result<Inputs> {
        let pipes = self.pipes.iter().map(|(number, bytes)| (*number, &bytes[..]));
        let stdin = Some((0, stdin)).filter(|_| !stdin.is_empty());
        let in_memory = |(number, bytes)| Ok((number, descriptors::in_memory(bytes)?.into()));
        let files = pipes.chain(stdin).map(in_memory).collect::<io::Result<_>>();
        files.and_then(Inputs::connect).cannot("pass on the write's input")
    }

    /// The inputs of the write itself.
    pub fn pass(&mut self, takes_input: bool) -> Result<Passed> {
        let attempt = "pass on the write's input";
        let mut inputs = self.copy(&[])?;
        let is_empty = self.peek(1)?.is_at_end();
        if let Some(source) = self.stdin.take().filter(|_| !is_empty) {
            inputs.relay(0, source).cannot(attempt)?.keep(std::mem::take(&mut self.ahead));
            return Ok(Passed { inputs, empty_stdin: None });
        }
        let file = descriptors::in_memory(&[]).cannot(attempt)?;
        file.set_times(FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH)).cannot(attempt)?;
        if takes_input {
            inputs.descriptors.push((0, file.try_clone().cannot(attempt)?.into()));
        }
        Ok(Passed { inputs, empty_stdin: Some(file) })
    }
}

impl Passed {
    /// Call it when the program has ended. A program may see that a named input is empty without
    /// reading it.
    pub fn observe(mut self, is_named: bool) -> io::Result<Observed> {
        if let Some(file) = self.empty_stdin {
            let was_read = file.metadata()?.accessed()? != SystemTime::UNIX_EPOCH;
            let reading = if was_read || is_named { Reading::All } else { Reading::Start(0) };
            return Ok(Observed { reading, bytes: Vec::new(), lost: Lost(0) });
        }
        let consumed = self.inputs.relays.pop().ok_or(io::ErrorKind::NotFound)?.finish()?;
        let reading = match (consumed.bytes.len(), consumed.is_last) {
            // It ended empty while the program ran, and a pipe does not show a read at its end.
            (0, true) if !is_named => Reading::Unseen,
            (_, true) => Reading::All,
            (length, false) => Reading::Start(length),
        };
        Ok(Observed { reading, bytes: consumed.bytes, lost: Lost(consumed.lost) })
    }
}
