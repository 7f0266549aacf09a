//! Finds, begins and settles the records of writes.

use std::time::{Duration, SystemTime};

use super::key::{Key, random_id};
use super::record::{Reading, Record, State};
use super::sql::{self, Cell, Row};
use super::store::Ledger;
use crate::audit::Actor;
use crate::failure::{Failure, Result};
use crate::registry::Repeat;

const BY_KEY: &str = "key IN ($1, $2) AND state != 'failed'";
const BY_KEY_AFTER: &str = "key_after IN ($1, $2, $3) AND state = 'done'";
const UNKNOWN_BY_CALL: &str = "call = $1 AND state = 'unknown'";
const BY_WORDS: &str = "words = $1 AND state != 'failed'";
const BY_RUN: &str = "run = $1 AND run != ''";
/// The earlier formats have no `run`.
const RUN: &str = "coalesce(nullif(writes.run, ''), substr(writes.key, 1, 12))";
/// The earlier formats have no `words`, so their records are known by the command's text.
const WORDLESS_BY_COMMAND: &str = "words = '' AND substr(command, 1, 200) = substr($1, 1, 200)
    AND command = $1 AND state != 'failed'";

/// Proof that a write's intent is on the disk. Only `Ledger::begin` makes one, and a write cannot be
/// launched without one.
pub struct RecordedIntent {
    run: String,
}

impl RecordedIntent {
    pub fn run(&self) -> &str {
        &self.run
    }
}

/// A run that is about to start.
pub struct NewRun<'a> {
    pub key: &'a Key,
    /// Set if it goes on with a run that stopped to wait for a person.
    pub resumes: Option<&'a str>,
    /// The earlier runs whose records no longer stand in its way.
    pub lifted: &'a [Record],
    pub again: &'a str,
    pub reading: Reading,
    pub command: &'a str,
    pub actor: Actor,
    pub repeat: Repeat,
    /// For how long it may run.
    pub limit: Duration,
}

impl Ledger {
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
    pub async fn readings(&self, words: &str) -> Result<Vec<Reading>> {
        let statement = format!("SELECT DISTINCT reading FROM writes WHERE {BY_WORDS}");
        let rows = self.query(&statement, vec![words.into()]).await?;
        let mut readings: Vec<_> =
            rows.iter().map(|row| Reading::from_stored(row.number(0))).collect();
        readings.sort();
        Ok(readings)
    }

    /// The records of this command in an earlier format, whose keys cover all of some input.
    pub async fn wordless_with_input(&self, words: &str, command: &str) -> Result<Vec<Record>> {
        let condition = format!("{WORDLESS_BY_COMMAND} AND call != $2");
        self.records(&condition, vec![command.into(), words.into()]).await
    }

    /// The records of these words that had some input, and may or may not have read it.
    pub async fn unseen_with_input(&self, words: &str) -> Result<Vec<Record>> {
        let condition = format!("{BY_WORDS} AND reading = $2 AND call != $1");
        self.records(&condition, vec![words.into(), Reading::Unseen.stored()]).await
    }

    pub async fn write_of_run(&self, run: &str) -> Result<Option<Record>> {
        Ok(self.records(BY_RUN, vec![run.into()]).await?.pop())
    }

    /// The record of this very key, if its last run failed.
    pub async fn failed(&self, key: &Key) -> Result<Option<Record>> {
        Ok(self.records("key = $1 AND state = 'failed'", vec![(&key.whole).into()]).await?.pop())
    }

    /// Records the intent to run. When this returns, it is on the disk.
    ///
    /// It replaces no record that stands, so two cannot both begin even where a connection pooler
    /// has mixed up their locks.
    pub async fn begin(&self, new: NewRun<'_>) -> Result<RecordedIntent> {
        let lapsed = match new.repeat {
            Repeat::Never => "FALSE".into(),
            Repeat::After(period) => format!(
                "writes.state = 'done' AND writes.started <= {{now}} - {}",
                sql::milliseconds(period)
            ),
            Repeat::Always => "TRUE".into(),
        };
        let statement = format!(
            "INSERT INTO writes (key, call, words, key_any_context, command, run, again, reading,
                 state, started, result, runs_until, user_name, machine, session)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $9, 'unknown', {{now}}, '', {{now}} + $10, $11, $12, $13)
             ON CONFLICT (key) DO UPDATE SET key_after = NULL, words = $3, key_any_context = $4,
                 command = $5, run = $6, again = $7, reading = $9, state = 'unknown',
                 started = excluded.started, result = '', runs_until = excluded.runs_until,
                 user_name = $11, machine = $12, session = $13
             WHERE writes.state = 'failed' OR {lapsed} OR {RUN} = $8 RETURNING key"
        );
        let run = new.resumes.map_or_else(random_id, |run| Ok(run.to_owned()))?;
        let Key { whole, call, words, any_context } = new.key;
        let replaced = new.lifted.iter().find(|record| record.key == *whole);
        let replaced = replaced.map_or("", |record| &record.run);
        let texts = [whole, call, words, any_context, new.command, &run, new.again, replaced];
        let mut values = Vec::from(texts.map(Cell::from));
        values.extend([new.reading.stored(), new.limit.into()]);
        values.extend(cells(&new.actor));
        if self.query(&statement, values).await?.is_empty() {
            return Err(Failure::refused(
                "another call has just begun this write. Repeat the call",
            ));
        }
        Ok(RecordedIntent { run })
    }

    /// Puts back a record that `begin` has replaced, when the new run has changed nothing.
    pub async fn restore(&self, record: &Record) -> Result<()> {
        let statement = "UPDATE writes SET state = $2, result = $3, key_after = NULLIF($4, ''),
            run = $5, again = $6, reading = $7, started = $8, runs_until = 0,
            user_name = $9, machine = $10, session = $11 WHERE key = $1";
        let Record { key, state, result, key_after, run, again, reading, started, .. } = record;
        let texts = [key, state.name(), result, key_after, run, again];
        let mut values = Vec::from(texts.map(Cell::from));
        let started = started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        values.extend([reading.stored(), started.into()]);
        values.extend(cells(&record.actor));
        self.query(statement, values).await.map(drop)
    }

    /// Gives the record `begun` the key that it has now that its program has read its input.
    /// Returns whether that key was already one of a write that did not fail.
    pub async fn note_reading(&self, begun: &Key, key: &Key, reading: Reading) -> Result<bool> {
        let mut has_replaced = false;
        if key.whole != begun.whole {
            let statement = "DELETE FROM writes WHERE key = $1 RETURNING state";
            let replaced = self.query(statement, vec![(&key.whole).into()]).await?;
            has_replaced = replaced.iter().any(|row| row.text(0) != State::Failed.name());
        }
        let statement = "UPDATE writes SET key = $2, call = $3, key_any_context = $4, reading = $5 WHERE key = $1";
        let mut values =
            Vec::from([&begun.whole, &key.whole, &key.call, &key.any_context].map(Cell::from));
        values.push(reading.stored());
        self.query(statement, values).await?;
        Ok(has_replaced)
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

    /// Settles a write and its requests by the word of the operator, or of an action's check.
    pub async fn resolve(
        &self,
        record: &Record,
        state: State,
        key_after: Option<&str>,
    ) -> Result<()> {
        let statement = match state {
            State::Done => {
                "UPDATE requests SET state = 'done' WHERE run = $1 AND state = 'unknown'"
            }
            State::Failed => "UPDATE requests SET state = 'failed' WHERE run = $1",
            State::Unknown => {
                "UPDATE requests SET state = 'unknown' WHERE run = $1 AND state = 'done'"
            }
        };
        self.query(statement, vec![(&record.run).into()]).await?;
        self.settle(&record.key, state, &record.result, key_after).await
    }

    /// Its requests may then be sent again too, whichever run has sent them.
    pub async fn forget(&self, record: &Record) -> Result<()> {
        let statement = "DELETE FROM requests WHERE state != 'failed'
            AND key IN (SELECT key FROM requests WHERE run = $1)";
        self.query(statement, vec![(&record.run).into()]).await?;
        self.withdraw(&record.key).await
    }

    /// Deletes the record of the words alone.
    pub async fn withdraw(&self, key: &str) -> Result<()> {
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
            state: State::from_stored(&row.text(3)),
            key_after: row.text(11),
            run: row.text(12),
            again: row.text(13),
            actor: Actor { user: row.text(14), machine: row.text(15), session: row.text(16) },
            started: row.time(4),
            result: row.text(5),
            age: row.period(6),
            // A local write ends with its supervisor, and so before its lock does.
            may_be_running: self.is_shared() && !row.period(7).is_zero(),
        };
        let statement = format!(
            "SELECT key, call, command, state, started, result, {{now}} - started,
             runs_until - {{now}}, coalesce(nullif(words, ''), call), key_any_context, reading,
             coalesce(key_after, ''), {RUN}, again, user_name, machine, session
             FROM writes WHERE {condition}"
        );
        Ok(self.query(&statement, values).await?.into_iter().map(record).collect())
    }
}

fn cells(Actor { user, machine, session }: &Actor) -> [Cell; 3] {
    [user, machine, session].map(Cell::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::key::Subject;

    fn new_run(key: &Key, repeat: Repeat) -> NewRun<'_> {
        let reading = Reading::All;
        NewRun {
            key,
            resumes: None,
            lifted: &[],
            again: "",
            reading,
            command: "",
            actor: Actor::default(),
            repeat,
            limit: Duration::ZERO,
        }
    }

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
            (BY_RUN, 1),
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
    async fn a_record_lets_its_write_begin_again_only_if_it_failed_or_has_lapsed() {
        use Repeat::{After, Always, Never};
        use State::{Done, Failed, Unknown};
        let lapsed = After(Duration::ZERO);
        let running = After(Duration::from_secs(3600));
        let cases = [
            (Unknown, Never, false),
            (Unknown, running, false),
            (Unknown, lapsed, false),
            (Unknown, Always, true),
            (Done, Never, false),
            (Done, running, false),
            (Done, lapsed, true),
            (Done, Always, true),
            (Failed, Never, true),
            (Failed, running, true),
        ];
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path(), None).await.unwrap();
        for (index, (state, repeat, may_begin)) in cases.into_iter().enumerate() {
            let key = Subject::default().key(index.to_string().as_bytes());
            let begin = async || ledger.begin(new_run(&key, repeat)).await.is_ok();
            assert!(begin().await);
            assert_eq!(ledger.get(&key.whole).await.unwrap().state, Unknown);
            ledger.settle(&key.whole, state, "", None).await.unwrap();

            let found = ledger.find(&key, false).await.unwrap();
            assert_eq!(
                !found.iter().any(|record| record.stands(repeat)),
                may_begin,
                "case {index}"
            );
            assert_eq!(begin().await, may_begin, "case {index}");
        }
    }

    #[tokio::test]
    async fn another_branch_lifts_a_write_that_is_done_but_not_one_that_is_unknown() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path(), None).await.unwrap();
        let on = |branch: &str| Subject { context: branch.into(), ..Subject::default() }.key(&[]);
        ledger.begin(new_run(&on("a"), Repeat::Never)).await.unwrap();
        for (state, blocks_here, blocks_elsewhere) in [
            (State::Unknown, true, true),
            (State::Done, true, false),
            (State::Failed, false, false),
        ] {
            ledger.settle(&on("a").whole, state, "", None).await.unwrap();
            assert_eq!(
                !ledger.find(&on("a"), false).await.unwrap().is_empty(),
                blocks_here,
                "{state:?}"
            );
            assert_eq!(
                !ledger.find(&on("b"), false).await.unwrap().is_empty(),
                blocks_elsewhere,
                "{state:?}"
            );
        }
    }
}
