//! Finds the earlier run of a write in the ledger.
//!
//! A record's key covers as much of stdin as its program read. So the ledger first says how the
//! writes of the same words have read theirs, and only that much of this call's stdin is awaited.

use super::locked::LockedWrite;
use crate::failure::{Failure, Result};
use crate::ledger::{Reading, Record, State};
use crate::policy::Stdin;
use crate::registry::Repeat;
use crate::supervisor::running::input::MAX_KEPT;

pub enum Earlier {
    Found {
        record: Box<Record>,
        /// How many bytes of this call's stdin the program would have read.
        input_length: usize,
    },
    None {
        /// Whether the program is known to read all of its stdin.
        reads_all_input: bool,
    },
}

pub async fn find(locked: &mut LockedWrite<'_>) -> Result<Earlier> {
    let write = locked.write;
    let is_declared = write.stdin == Stdin::ReadWhole;
    if write.repeat == Repeat::Always {
        return Ok(Earlier::None { reads_all_input: is_declared });
    }
    let words = locked.subject.words();
    let readings = locked.ledger.readings(&words).await?;
    for &reading in &readings {
        let Reading::Start(length) = reading else { continue };
        let start = if write.is_confirmed {
            locked.input.wait_for(length).await?
        } else {
            locked.input.peek(length)?
        };
        let mut standing = records(locked, &start.bytes).await?;
        standing.retain(|record| record.reading == reading);
        if let Some(record) = foremost(locked, standing).await? {
            return Ok(Earlier::Found { record, input_length: start.bytes.len() });
        }
    }

    // The earlier formats kept all of stdin in the key, even a loop's that the program never read.
    let mut with_old_key = locked.ledger.wordless_with_input(&words, &locked.command).await?;
    let may_be_a_loops = write.is_stdin_shared && write.stdin == Stdin::Lazy;
    let reads_all_input = is_declared
        || readings.contains(&Reading::All)
        || !with_old_key.is_empty() && !may_be_a_loops;
    if reads_all_input && write.is_confirmed {
        locked.input.wait_for_all().await?;
    } else if reads_all_input {
        locked.input.wait_for_start().await?;
    }
    let waiting = locked.input.peek(MAX_KEPT)?;
    let standing =
        if waiting.is_last { records(locked, &waiting.bytes).await? } else { Vec::new() };
    if let Some(record) = foremost(locked, standing).await? {
        let is_read = is_declared || record.reading != Reading::Unseen;
        return Ok(Earlier::Found {
            record,
            input_length: if is_read { waiting.bytes.len() } else { 0 },
        });
    }
    if reads_all_input {
        return Ok(Earlier::None { reads_all_input });
    }
    if waiting.bytes.is_empty() {
        with_old_key.clear();
    }
    unseen(locked, !waiting.bytes.is_empty(), with_old_key).await
}

/// Looks for a run with another input, where wardsh did not see whether the program read it. That
/// may be the same write or another, so this one can neither run nor count as done.
async fn unseen(
    locked: &mut LockedWrite<'_>,
    has_input: bool,
    mut doubtful: Vec<Record>,
) -> Result<Earlier> {
    let write = locked.write;
    let mut without_input = records(locked, &[]).await?;
    without_input.retain(|record| record.reading == Reading::Unseen);
    if let Some(record) = foremost(locked, without_input).await? {
        // That run had no input, and neither has this one, unless it is a loop's.
        if !has_input || write.is_stdin_shared && write.stdin == Stdin::Lazy {
            return Ok(Earlier::Found { record, input_length: 0 });
        }
        doubtful.push(*record);
    }
    let mut with_input = locked.ledger.unseen_with_input(&locked.subject.words()).await?;
    with_input.retain(|record| record.state == State::Unknown || write.stdin != Stdin::Named);
    doubtful.extend(with_input);
    doubtful.retain(|record| record.stands(write.repeat));
    match foremost(locked, doubtful).await? {
        None => Ok(Earlier::None { reads_all_input: false }),
        Some(record) if record.state == State::Unknown => {
            Ok(Earlier::Found { record, input_length: 0 })
        }
        Some(record) => Err(Failure::refused(format_args!(
            "a write of the same words was done with another input, and wardsh did not see whether the program \
             reads its input, so this may be a repeat. If it is a new write, repeat the call with {}",
            locked.again_for([&*record.run])
        ))),
    }
}

/// The records that stand in the way of this write, if its program reads `stdin`.
async fn records(locked: &LockedWrite<'_>, stdin: &[u8]) -> Result<Vec<Record>> {
    let mut records =
        locked.ledger.find(&locked.subject.key(stdin), locked.write.changes_files).await?;
    records.retain(|record| record.stands(locked.write.repeat));
    Ok(records)
}

/// An unknown outcome before a known one, and then the latest. Those that the write may repeat are
/// set aside.
async fn foremost(
    locked: &mut LockedWrite<'_>,
    records: Vec<Record>,
) -> Result<Option<Box<Record>>> {
    let mut standing = Vec::new();
    for record in records {
        let is_lifted = locked.write.again.names(&record.run)
            || record.state == State::Done && locked.ledger.is_run_superseded(&record.run).await?;
        if is_lifted {
            locked.lifted.push(record);
        } else {
            standing.push(record);
        }
    }
    let rank = |record: &Record| (record.state == State::Unknown, record.started);
    Ok(standing.into_iter().max_by_key(rank).map(Box::new))
}
