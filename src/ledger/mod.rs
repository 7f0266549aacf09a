//! The record that lets a write happen at most once.
//!
//! A write is recorded as `unknown`, durably, before it is launched, and is settled afterwards. So
//! whatever stops wardsh in between, a retry finds a record and does not run.

mod key;
mod lock;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OpenFlags, Params, params};

pub use self::key::Key;
pub use self::lock::Lock;
use crate::failure::{Failure, Result};

const VERSION: i64 = 1;
const SCHEMA: &str = "
    CREATE TABLE writes (
        key TEXT PRIMARY KEY,
        call TEXT NOT NULL,     -- the key without the files' contents
        key_after TEXT,         -- the key once the write had changed those files; `call` if unknown
        command TEXT NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('unknown', 'done', 'failed')),
        started INTEGER NOT NULL,  -- Unix time in milliseconds
        result TEXT NOT NULL
    );
    CREATE INDEX by_key_after ON writes (key_after) WHERE key_after IS NOT NULL;
    CREATE INDEX unknown_by_call ON writes (call) WHERE state = 'unknown';
    CREATE INDEX by_start ON writes (started);
";

const LOOK_UPS: [&str; 3] = [
    "key = ?1 AND state != 'failed'",
    "key_after = ?1 AND state = 'done'",
    "call = ?1 AND state = 'unknown'",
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
}

pub struct Ledger {
    database: Connection,
    file: PathBuf,
}

fn unusable(file: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::error(format!(
        "the ledger {} cannot be used: {cause}. Writes are refused until the operator frees space or restores it; reads still work",
        file.display()
    ))
}

impl Ledger {
    pub fn open(state_folder: &Path) -> Result<Self> {
        let file = state_folder.join("ledger.sqlite");
        if file.symlink_metadata().is_err() {
            create(state_folder, &file).map_err(|cause| unusable(&file, cause))?;
        }
        let connect = || {
            let database = Connection::open_with_flags(&file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            database.busy_timeout(Duration::from_secs(60))?;
            database.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA cell_size_check = ON")?;
            let version: i64 =
                database.pragma_query_value(None, "user_version", |row| row.get(0))?;
            Ok::<_, rusqlite::Error>((database, version))
        };
        match connect().map_err(|cause| unusable(&file, cause))? {
            (database, VERSION) => Ok(Self { database, file }),
            (_, 0) => Err(unusable(&file, "it has been emptied")),
            (_, newer) => {
                Err(unusable(&file, format_args!("its format, {newer}, needs a newer wardsh")))
            }
        }
    }

    /// The record that stands in this write's way, if any. When the write can change the files
    /// that its key covers, an unknown outcome of the same call counts whatever they hold now.
    pub fn find(&self, key: &Key, changes_files: bool) -> Result<Option<Record>> {
        let mut found = self.select(LOOK_UPS[0], [&key.whole])?;
        if changes_files {
            found.extend(self.select(LOOK_UPS[1], [&key.whole])?);
            found.extend(self.select(LOOK_UPS[1], [&key.call])?);
            found.extend(self.select(LOOK_UPS[2], [&key.call])?);
        }
        Ok(found.into_iter().max_by_key(|record| (record.state == State::Unknown, record.started)))
    }

    /// Records the intent. When this returns, it is on the disk.
    pub fn begin(&self, key: &Key, command: &str) -> Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        self.change(
            "INSERT OR REPLACE INTO writes VALUES (?1, ?2, NULL, ?3, 'unknown', ?4, '')",
            params![key.whole, key.call, command, now],
        )
    }

    pub fn settle(
        &self,
        key: &str,
        state: State,
        result: &str,
        key_after: Option<&str>,
    ) -> Result<()> {
        self.change(
            "UPDATE writes SET state = ?2, result = ?3, key_after = ?4 WHERE key = ?1",
            params![key, state.name(), result, key_after],
        )
    }

    pub fn forget(&self, key: &str) -> Result<()> {
        self.change("DELETE FROM writes WHERE key = ?1", [key])
    }

    /// The newest first.
    pub fn list(&self, state: Option<State>, most: u32) -> Result<Vec<Record>> {
        self.select(
            "?1 IS NULL OR state = ?1 ORDER BY started DESC LIMIT ?2",
            params![state.map(State::name), most],
        )
    }

    /// The one record whose key starts with `start`.
    pub fn get(&self, start: &str) -> Result<Record> {
        let mut found = self.select("key >= ?1 AND key < ?1 || 'g' LIMIT 2", [start])?;
        match (found.pop(), found.is_empty() && start.len() >= 4) {
            (Some(record), true) => Ok(record),
            (Some(_), false) => Err(Failure::error(format!("give more of the key than {start:?}"))),
            (None, _) => Err(Failure::not_found(format!(
                "no write has the key {start}. See `wardsh ledger list`"
            ))),
        }
    }

    fn select(&self, condition: &str, values: impl Params) -> Result<Vec<Record>> {
        let record = |row: &rusqlite::Row| {
            let name: String = row.get(3)?;
            Ok(Record {
                key: row.get(0)?,
                call: row.get(1)?,
                command: row.get(2)?,
                state: [State::Done, State::Failed]
                    .into_iter()
                    .find(|state| state.name() == name)
                    .unwrap_or(State::Unknown),
                started: SystemTime::UNIX_EPOCH
                    + Duration::from_millis(row.get::<_, i64>(4)?.clamp(0, 1 << 47) as u64),
                result: row.get(5)?,
            })
        };
        let query = format!(
            "SELECT key, call, command, state, started, result FROM writes WHERE {condition}"
        );
        let records = self
            .database
            .prepare(&query)
            .and_then(|mut query| query.query_map(values, record)?.collect());
        records.map_err(|cause| unusable(&self.file, cause))
    }

    fn change(&self, statement: &str, values: impl Params) -> Result<()> {
        self.database
            .execute(statement, values)
            .map(drop)
            .map_err(|cause| unusable(&self.file, cause))
    }
}

/// The ledger appears whole or not at all. So an empty file is damage, and never a fresh start.
fn create(folder: &Path, file: &Path) -> std::result::Result<(), Box<dyn std::error::Error>> {
    crate::places::private_folder(folder).map_err(|failure| failure.message)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    Connection::open(draft.path())?.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA user_version = {VERSION}; {SCHEMA}"
    ))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        Err(error) if error.error.kind() != std::io::ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(std::fs::File::open(folder)?.sync_all()?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `scripts/bench` times this at a million records.
    #[test]
    fn no_look_up_reads_the_whole_table() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path()).unwrap();
        for condition in LOOK_UPS {
            let query = format!("EXPLAIN QUERY PLAN SELECT * FROM writes WHERE {condition}");
            let plan: String = ledger.database.query_row(&query, ["x"], |row| row.get(3)).unwrap();
            assert!(plan.starts_with("SEARCH"), "{condition}: {plan}");
        }
    }
}
