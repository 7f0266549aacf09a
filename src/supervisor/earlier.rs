//! Finds the earlier run of a write in the ledger.
//!
//! A record's key covers as much of stdin as its program read. So the ledger first says how the
//! writes of the same words have read theirs, and only that much of this call's stdin is awaited.

use super::gate::Turn;
use super::input::MAX_KEPT;
use crate::failure::{Failure, Result};
use crate::ledger::{Reading, Record, State};
use crate::policy::{Stdin, Write};
use crate::registry::Repeat;

pub enum Earlier {
    /// With how many bytes of this call's stdin it would have read.
    Found(Box<Record>, usize),
    /// With whether the program is known to read all of its stdin.
    None { reads_all: bool },
}

impl Turn {
    pub async fn earlier(&mut self, write: &Write, command: &str) -> Result<Earlier> {
        let is_declared = write.stdin == Stdin::ReadWhole;
        if write.repeat == Repeat::Always {
            return Ok(Earlier::None { reads_all: is_declared });
        }
        let readings = self.ledger.readings(&self.subject.words(), command).await?;
        for &reading in &readings {
            let Reading::Start(length) = reading else { continue };
            let start = match write.confirmed {
                true => self.input.wait_for(length).await?,
                false => self.input.peek(length)?,
            };
            let records = self.records(write, &start.bytes).await?;
            if let Some(record) = foremost(records, |record| record.reading == reading) {
                return Ok(Earlier::Found(record, start.bytes.len()));
            }
        }

        let reads_all = is_declared || readings.contains(&Reading::All);
        if reads_all && write.confirmed {
            self.input.wait_for_all().await?;
        } else if reads_all {
            self.input.wait_for_start().await?;
        }
        let waiting = self.input.peek(MAX_KEPT)?;
        if waiting.is_last
            && let Some(record) = foremost(self.records(write, &waiting.bytes).await?, |_| true)
        {
            let is_read = is_declared || record.reading != Reading::Unseen;
            return Ok(Earlier::Found(record, if is_read { waiting.bytes.len() } else { 0 }));
        }
        match reads_all {
            true => Ok(Earlier::None { reads_all }),
            false => self.unseen(write, !waiting.bytes.is_empty()).await,
        }
    }

    /// Looks for a run with another input, where wardsh did not see whether the program read it.
    /// That may be the same write or another, so this one can neither run nor count as done.
    async fn unseen(&self, write: &Write, has_input: bool) -> Result<Earlier> {
        let is_unseen = |record: &Record| record.reading == Reading::Unseen;
        let mut doubtful = Vec::new();
        if let Some(record) = foremost(self.records(write, &[]).await?, is_unseen) {
            if !has_input {
                return Ok(Earlier::Found(record, 0));
            }
            doubtful.push(*record);
        }
        let mut with_input = self.ledger.unseen_with_input(&self.subject.words()).await?;
        with_input.retain(|record| record.stands(write.repeat));
        with_input.retain(|record| record.state == State::Unknown || write.stdin != Stdin::Named);
        doubtful.extend(with_input);
        match foremost(doubtful, |_| true) {
            None => Ok(Earlier::None { reads_all: false }),
            Some(record) if record.state == State::Unknown => Ok(Earlier::Found(record, 0)),
            Some(record) => Err(Failure::refused(format_args!(
                "a write of the same words was done with another input, and wardsh did not see whether the program \
                 reads its input, so this may be a repeat. If it is a new write, ask the operator to run: wardsh ledger \
                 forget {:.12}",
                record.key
            ))),
        }
    }

    /// The records that stand in the way of this write, if its program reads `stdin`.
    async fn records(&self, write: &Write, stdin: &[u8]) -> Result<Vec<Record>> {
        let mut records = self.ledger.find(&self.subject.key(stdin), write.changes_files).await?;
        records.retain(|record| record.stands(write.repeat));
        Ok(records)
    }
}

/// Of those that count, an unknown outcome before a known one, and then the latest.
fn foremost(records: Vec<Record>, counts: impl Fn(&Record) -> bool) -> Option<Box<Record>> {
    let counted = records.into_iter().filter(counts);
    counted.max_by_key(|record| (record.state == State::Unknown, record.started)).map(Box::new)
}
