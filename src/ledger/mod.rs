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
pub use self::key::Key;
use self::postgres::Postgres;
use self::sql::{Cell, Row};
use self::sqlite::Sqlite;
use crate::credential::{Grant, Value};
use crate::failure::{Failure, Result};
use crate::registry::Repeat;

const LOOK_UPS: [&str; 3] = [
    "key = $1 AND state != 'failed'",
    "key_after = $1 AND state = 'done'",
    "call = $1 AND state = 'unknown'",
];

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

    /// Makes identical writes take turns. The turn lasts until `end_turn`, or as long as `self`.
    /// Returns false if another has it and `wait` is false.
    pub async fn take_turn(&mut self, call: &str, wait: bool) -> Result<bool> {
        let number = call.get(..15).and_then(|start| i64::from_str_radix(start, 16).ok());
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

    /// The record that stands in this write's way, if any. When the write can change the files
    /// that its key covers, an unknown outcome of the same call counts whatever they hold now.
    pub async fn find(&self, key: &Key, changes_files: bool) -> Result<Option<Record>> {
        let mut found = self.records(LOOK_UPS[0], vec![(&key.whole).into()]).await?;
        if changes_files {
            for (look_up, key) in [(1, &key.whole), (1, &key.call), (2, &key.call)] {
                found.extend(self.records(LOOK_UPS[look_up], vec![key.into()]).await?);
            }
        }
        Ok(found.into_iter().max_by_key(|record| (record.state == State::Unknown, record.started)))
    }

    /// Records the intent to run for at most `limit`. When this returns, it is on the disk.
    ///
    /// It replaces no record that stands, so two cannot both begin even where a connection pooler
    /// has mixed up their turns.
    pub async fn begin(
        &self,
        key: &Key,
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
            "INSERT INTO writes (key, call, command, state, started, result, runs_until)
             VALUES ($1, $2, $3, 'unknown', {{now}}, '', {{now}} + $4)
             ON CONFLICT (key) DO UPDATE SET key_after = NULL, command = $3, state = 'unknown',
                 started = excluded.started, result = '', runs_until = excluded.runs_until
             WHERE writes.state = 'failed' OR {lapsed} RETURNING key"
        );
        let values = vec![(&key.whole).into(), (&key.call).into(), command.into(), limit.into()];
        match self.query(&statement, values).await?.is_empty() {
            true => {
                Err(Failure::refused("another call has just begun this write. Repeat the call"))
            }
            false => Ok(()),
        }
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
             runs_until - {{now}} FROM writes WHERE {condition}"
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
        for condition in LOOK_UPS {
            let query = format!("EXPLAIN QUERY PLAN SELECT * FROM writes WHERE {condition}");
            let plan = ledger.query(&query, vec!["x".into()]).await.unwrap()[0].text(3);
            assert!(plan.starts_with("SEARCH"), "{condition}: {plan}");
        }
    }

    #[tokio::test]
    async fn a_write_cannot_begin_twice_even_out_of_turn() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path(), None).await.unwrap();
        let key = Key::with_files("abc", &[], None).unwrap();
        let begin = async |repeat| ledger.begin(&key, "", repeat, Duration::ZERO).await.is_ok();
        assert!(begin(Repeat::Never).await);
        assert!(!begin(Repeat::Never).await && !begin(Repeat::After(Duration::ZERO)).await);
        ledger.settle(&key.whole, State::Failed, "", None).await.unwrap();
        assert!(begin(Repeat::Never).await && begin(Repeat::Always).await);
    }
}
