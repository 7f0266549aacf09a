//! The record that lets a write happen at most once, and the approvals that writes wait for.
//!
//! A write is recorded as `unknown`, durably, before it is launched, and is settled afterwards. So
//! whatever stops wardsh or the database in between, a retry finds a record and does not run.
//!
//! SQLite and PostgreSQL take the same statements. All times are by the database's clock, so the
//! machines of a fleet need not agree on one.

mod approvals;
mod key;
mod lock;
mod postgres;
mod sql;
mod sqlite;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub use self::approvals::{Approval, Decision};
pub use self::key::{Key, Subject, hash_files, hash_folder};
use self::postgres::Postgres;
use self::sql::{Cell, Row};
use self::sqlite::Sqlite;
use crate::credential::{Grant, Value};
use crate::failure::{Failure, Result};
use crate::registry::Repeat;

const BY_KEY: &str = "key IN ($1, $2) AND state != 'failed'";
const BY_KEY_AFTER: &str = "key_after IN ($1, $2, $3) AND state = 'done'";
const UNKNOWN_BY_CALL: &str = "call = $1 AND state = 'unknown'";
const BY_WORDS: &str = "words = $1 AND state != 'failed'";
/// The earlier formats have no `words`, so their records are known by the command's text.
const WORDLESS_BY_COMMAND: &str = "words = '' AND substr(command, 1, 200) = substr($1, 1, 200)
    AND command = $1 AND state != 'failed'";

/// How much of its stdin a write's program read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reading {
    /// This many bytes, which may be none. What came after them made no difference.
    Start(usize),
    All,
    /// wardsh did not see. The key has all the input, as far as that was known.
    Unseen,
}

impl Reading {
    fn stored(self) -> Cell {
        Cell::Number(match self {
            Self::Start(length) => length as i64,
            Self::All => -1,
            Self::Unseen => -2,
        })
    }

    fn from_stored(number: i64) -> Self {
        match number {
            0.. => Self::Start(number as usize),
            -1 => Self::All,
            _ => Self::Unseen,
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum State {
    /// It may or may not have happened, so it does not run again
    Unknown,
    /// It happened
    Done,
    /// It did not happen, so it may run again
    Failed,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Done => "done",
            Self::Failed => "failed",
        }
    }
}

/// Its text has been redacted.
pub struct Record {
    pub key: String,
    pub call: String,
    /// What it takes turns by.
    pub words: String,
    any_context: String,
    pub reading: Reading,
    pub command: String,
    pub state: State,
    pub started: SystemTime,
    pub result: String,
    age: Duration,
    /// A machine that has lost its connection, and its turn with it, may still be running it.
    pub may_be_running: bool,
}

impl Record {
    /// Whether it still keeps the same write from running.
    pub fn stands(&self, repeat: Repeat) -> bool {
        match repeat {
            Repeat::Never => true,
            Repeat::After(period) => self.state == State::Unknown || self.age < period,
            Repeat::Always => false,
        }
    }
}

/// The PostgreSQL server of a fleet.
pub struct Server {
    pub url: Grant,
    pub ca_file: Option<PathBuf>,
}

pub enum Ledger {
    Local(Sqlite),
    Shared(Postgres),
}

impl Ledger {
    /// A server comes with its URL. One that cannot be reached is an error: a local ledger would not know the others' writes.
    pub async fn open(state_folder: &Path, server: Option<(Server, Value)>) -> Result<Self> {
        match server {
            None => Sqlite::open(state_folder).await.map(Self::Local),
            Some((server, url)) => Postgres::open(&server, &url).await.map(Self::Shared),
        }
    }

    /// Makes writes of the same words take turns. The turn lasts until `end_turn`, or as long as
    /// `self`. Returns false if another has it and `wait` is false.
    pub async fn take_turn(&mut self, words: &str, wait: bool) -> Result<bool> {
        let number = words.get(..15).and_then(|start| i64::from_str_radix(start, 16).ok());
        match self {
            Self::Local(database) => database.lock(number.unwrap_or(0), wait).await,
            Self::Shared(database) => database.lock(number.unwrap_or(0), wait).await,
        }
    }

    pub async fn end_turn(&mut self) -> Result<()> {
        match self {
            Self::Local(database) => database.unlock(),
            Self::Shared(database) => database.unlock().await?,
        }
        Ok(())
    }

    /// The records of this write that did not fail. An unknown outcome counts in any context, and
    /// when the write can change the files that its key covers, whatever they hold now.
    pub async fn find(&self, key: &Key, changes_files: bool) -> Result<Vec<Record>> {
        let keys = || vec![Cell::from(&key.whole), Cell::from(&key.any_context)];
        let mut found = self.records(BY_KEY, keys()).await?;
        let mut unknown = self.records(UNKNOWN_BY_CALL, vec![(&key.call).into()]).await?;
        unknown.retain(|record| changes_files || record.any_context == key.any_context);
        found.extend(unknown);
        if changes_files {
            let values = keys().into_iter().chain([(&key.call).into()]).collect();
            found.extend(self.records(BY_KEY_AFTER, values).await?);
        }
        Ok(found)
    }

    /// The ways in which the writes of these words have read their stdin, the shortest first.
    pub async fn readings(&self, words: &str, command: &str) -> Result<Vec<Reading>> {
        let statement = format!("SELECT DISTINCT reading FROM writes WHERE {BY_WORDS}");
        let rows = self.query(&statement, vec![words.into()]).await?;
        let mut readings: Vec<_> =
            rows.iter().map(|row| Reading::from_stored(row.number(0))).collect();
        // In the earlier formats, a key that covers any input covers all of it.
        let with_input = format!("{WORDLESS_BY_COMMAND} AND call != $2 LIMIT 1");
        if !self.records(&with_input, vec![command.into(), words.into()]).await?.is_empty() {
            readings.push(Reading::All);
        }
        readings.sort();
        Ok(readings)
    }

    /// The records of these words that had some input, and may or may not have read it.
    pub async fn unseen_with_input(&self, words: &str) -> Result<Vec<Record>> {
        let condition = format!("{BY_WORDS} AND reading = $2 AND call != $1");
        self.records(&condition, vec![words.into(), Reading::Unseen.stored()]).await
    }

    /// Records the intent to run for at most `limit`. When this returns, it is on the disk.
    ///
    /// It replaces no record that stands, so two cannot both begin even where a connection pooler
    /// has mixed up their turns.
    pub async fn begin(
        &self,
        key: &Key,
        reading: Reading,
        command: &str,
        repeat: Repeat,
        limit: Duration,
    ) -> Result<()> {
        let lapsed = match repeat {
            Repeat::Never => "FALSE".into(),
            Repeat::After(period) => format!(
                "writes.state = 'done' AND writes.started <= {{now}} - {}",
                sql::milliseconds(period)
            ),
            Repeat::Always => "TRUE".into(),
        };
        let statement = format!(
            "INSERT INTO writes
                 (key, call, words, key_any_context, reading, command, state, started, result, runs_until)
             VALUES ($1, $2, $3, $4, $5, $6, 'unknown', {{now}}, '', {{now}} + $7)
             ON CONFLICT (key) DO UPDATE SET key_after = NULL, words = $3, key_any_context = $4,
                 reading = $5, command = $6, state = 'unknown', started = excluded.started,
                 result = '', runs_until = excluded.runs_until
             WHERE writes.state = 'failed' OR {lapsed} RETURNING key"
        );
        let hashes = [&key.whole, &key.call, &key.words, &key.any_context].map(Cell::from);
        let values = hashes.into_iter().chain([reading.stored(), command.into(), limit.into()]);
        let values = values.collect();
        match self.query(&statement, values).await?.is_empty() {
            true => {
                Err(Failure::refused("another call has just begun this write. Repeat the call"))
            }
            false => Ok(()),
        }
    }

    /// Gives the record `begun` the key that it has now that its program has read its input.
    /// A record that had that key already is one that no longer stood.
    pub async fn note_reading(&self, begun: &Key, key: &Key, reading: Reading) -> Result<()> {
        if key.whole != begun.whole {
            self.forget(&key.whole).await?;
        }
        let statement = "UPDATE writes SET key = $2, call = $3, key_any_context = $4, reading = $5 WHERE key = $1";
        let hashes = [&begun.whole, &key.whole, &key.call, &key.any_context].map(Cell::from);
        self.query(statement, hashes.into_iter().chain([reading.stored()]).collect())
            .await
            .map(drop)
    }

    pub async fn settle(
        &self,
        key: &str,
        state: State,
        result: &str,
        key_after: Option<&str>,
    ) -> Result<()> {
        let statement = "UPDATE writes SET state = $2, result = $3, key_after = NULLIF($4, ''),
            runs_until = 0 WHERE key = $1";
        let values = [key, state.name(), result, key_after.unwrap_or_default()];
        self.query(statement, values.map(Cell::from).into()).await.map(drop)
    }

    pub async fn forget(&self, key: &str) -> Result<()> {
        self.query("DELETE FROM writes WHERE key = $1", vec![key.into()]).await.map(drop)
    }

    /// The newest first.
    pub async fn list(&self, state: Option<State>, most: u32) -> Result<Vec<Record>> {
        let values = vec![state.map_or("", State::name).into(), Cell::Number(most.into())];
        self.records("$1 IN ('', state) ORDER BY started DESC LIMIT $2", values).await
    }

    /// The one record whose key starts with `start`.
    pub async fn get(&self, start: &str) -> Result<Record> {
        let mut found =
            self.records("key >= $1 AND key < $1 || 'g' LIMIT 2", vec![start.into()]).await?;
        match (found.pop(), found.is_empty() && start.len() >= 4) {
            (Some(record), true) => Ok(record),
            (Some(_), false) => Err(Failure::error(format!("give more of the key than {start:?}"))),
            (None, _) => Err(Failure::not_found(format!(
                "no write has the key {start}. See `wardsh ledger list`"
            ))),
        }
    }

    async fn records(&self, condition: &str, values: Vec<Cell>) -> Result<Vec<Record>> {
        let record = |row: Row| Record {
            key: row.text(0),
            call: row.text(1),
            words: row.text(8),
            any_context: row.text(9),
            reading: Reading::from_stored(row.number(10)),
            command: row.text(2),
            state: [State::Done, State::Failed]
                .into_iter()
                .find(|state| state.name() == row.text(3))
                .unwrap_or(State::Unknown),
            started: row.time(4),
            result: row.text(5),
            age: row.period(6),
            // A local write ends with its supervisor, and so before its turn does.
            may_be_running: matches!(self, Self::Shared(_)) && !row.period(7).is_zero(),
        };
        let statement = format!(
            "SELECT key, call, command, state, started, result, {{now}} - started,
             runs_until - {{now}}, coalesce(nullif(words, ''), call), key_any_context, reading
             FROM writes WHERE {condition}"
        );
        Ok(self.query(&statement, values).await?.into_iter().map(record).collect())
    }

    /// `{now}` in `statement` is the Unix time in milliseconds.
    async fn query(&self, statement: &str, values: Vec<Cell>) -> Result<Vec<Row>> {
        match self {
            Self::Local(database) => database.query(statement, values).await,
            Self::Shared(database) => database.query(statement, values).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `scripts/bench` times this at a million records.
    #[tokio::test]
    async fn no_look_up_reads_the_whole_table() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path(), None).await.unwrap();
        for (condition, values) in [
            (BY_KEY, 2),
            (BY_KEY_AFTER, 3),
            (UNKNOWN_BY_CALL, 1),
            (BY_WORDS, 1),
            (WORDLESS_BY_COMMAND, 1),
        ] {
            let query = format!("EXPLAIN QUERY PLAN SELECT * FROM writes WHERE {condition}");
            let values = (0..values).map(|_| "x".into()).collect();
            let plan = ledger.query(&query, values).await.unwrap()[0].text(3);
            assert!(plan.starts_with("SEARCH"), "{condition}: {plan}");
            assert_eq!(plan.contains("by_command"), condition == WORDLESS_BY_COMMAND, "{plan}");
        }
    }

    #[tokio::test]
    async fn a_write_cannot_begin_twice_even_out_of_turn() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path(), None).await.unwrap();
        let key = Subject::default().key(b"abc");
        let begin = async |repeat| {
            ledger.begin(&key, Reading::All, "", repeat, Duration::ZERO).await.is_ok()
        };
        assert!(begin(Repeat::Never).await);
        assert!(!begin(Repeat::Never).await && !begin(Repeat::After(Duration::ZERO)).await);
        ledger.settle(&key.whole, State::Failed, "", None).await.unwrap();
        assert!(begin(Repeat::Never).await && begin(Repeat::Always).await);
    }
}
