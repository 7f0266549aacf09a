//! Finds, begins and settles the records of changing requests.

use std::time::{Duration, SystemTime};

use super::key::hash_of;
use super::record::{State, stands};
use super::sql::{Cell, Row};
use super::store::Ledger;
use super::writes::RecordedIntent;
use crate::failure::{Failure, Result};
use crate::gateway::checkpoint::{Change, Reply, UndoneBy};
use crate::registry::Repeat;

const LATEST_BY_KEY: &str = "key = $1 AND state != 'failed' ORDER BY follows DESC LIMIT 1";
const BY_RUN: &str = "run = $1 ORDER BY id";

/// Hashes that tell one tool's request from any other.
pub struct RequestKey {
    pub whole: String,
    host: String,
    resource: String,
    undone_at: &'static str,
}

/// Its text has been redacted.
pub struct RequestRecord {
    pub id: i64,
    pub key: String,
    pub run: String,
    pub summary: String,
    pub state: State,
    pub started: SystemTime,
    pub reply: Reply,
    age: Duration,
    /// The column that says where a later change may undo this one, and its value.
    undone_at: Option<(&'static str, String)>,
}

impl RequestKey {
    pub fn new(tool: &str, change: &Change) -> Self {
        Self {
            whole: hash_of(&["request", tool, &change.identity]),
            host: hash_of(&[tool, &change.host]),
            resource: hash_of(&[tool, &change.resource]),
            undone_at: match change.undone_by {
                UndoneBy::Nothing => "",
                UndoneBy::AnyAtHost => "host",
                UndoneBy::AnyOfResource => "resource",
            },
        }
    }
}

impl RequestRecord {
    pub fn stands(&self, repeat: Repeat) -> bool {
        stands(self.state, self.age, repeat)
    }

    pub fn describe(&self) -> serde_json::Value {
        serde_json::json!({ "request": self.summary, "state": self.state.name() })
    }
}

impl Ledger {
    /// The last time that this request was sent and did not fail.
    pub async fn latest_request(&self, key: &RequestKey) -> Result<Option<RequestRecord>> {
        Ok(self.requests(LATEST_BY_KEY, &key.whole).await?.pop())
    }

    /// In the order in which they were sent.
    pub async fn requests_of(&self, run: &str) -> Result<Vec<RequestRecord>> {
        self.requests(BY_RUN, run).await
    }

    /// Whether some of a run's requests have landed, and others have not or may not have.
    pub async fn is_run_partial(&self, run: &str) -> Result<bool> {
        let sent = self.requests_of(run).await?;
        let landed =
            Vec::from_iter(sent.iter().filter(|it| it.state == State::Done).map(|it| &it.key));
        Ok(!landed.is_empty() && sent.iter().any(|request| !landed.contains(&&request.key)))
    }

    /// Whether it is done, but a later change may have undone it.
    pub async fn is_superseded(&self, request: &RequestRecord) -> Result<bool> {
        self.has_later_change(request, "").await
    }

    /// Whether a run has sent only what is harmless to send again, and another may have undone some.
    pub async fn is_run_superseded(&self, run: &str) -> Result<bool> {
        let mut sent = self.requests_of(run).await?;
        sent.retain(|request| request.state != State::Failed);
        if sent.iter().all(|request| request.undone_at.is_some()) {
            for request in &sent {
                if self.has_later_change(request, run).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Records the intent to send a request, and returns the record's id. When this returns, it is
    /// on the disk. Two calls that have seen the same `latest` cannot both succeed.
    pub async fn begin_request(
        &self,
        write: &RecordedIntent,
        key: &RequestKey,
        latest: Option<&RequestRecord>,
        summary: &str,
    ) -> Result<i64> {
        let statement = "INSERT INTO requests
                (key, host, resource, undone_at, run, summary, follows, state, started, reply)
            VALUES ($1, $2, $3, $4, $5, $6, $7, 'unknown', {now}, '')
            ON CONFLICT DO NOTHING RETURNING id";
        let texts = [&key.whole, &key.host, &key.resource, key.undone_at, write.run(), summary];
        let mut values = Vec::from(texts.map(Cell::from));
        values.push(Cell::Number(latest.map_or(0, |record| record.id)));
        let id = self.query(statement, values).await?.pop().map(|row| row.number(0));
        id.ok_or_else(|| {
            Failure::refused("another call has just sent this request. Repeat the call")
        })
    }

    pub async fn settle_request(&self, id: i64, state: State, reply: Option<&Reply>) -> Result<()> {
        let reply = reply.and_then(|reply| serde_json::to_string(reply).ok()).unwrap_or_default();
        let values = vec![Cell::Number(id), state.name().into(), (&reply).into()];
        self.query("UPDATE requests SET state = $2, reply = $3 WHERE id = $1", values)
            .await
            .map(drop)
    }

    pub async fn forget_request(&self, id: i64) -> Result<()> {
        self.query("DELETE FROM requests WHERE id = $1", vec![Cell::Number(id)]).await.map(drop)
    }

    /// Leaves out the changes of the run `but_for`.
    async fn has_later_change(&self, request: &RequestRecord, but_for: &str) -> Result<bool> {
        let Some((column, place)) =
            request.undone_at.as_ref().filter(|_| request.state == State::Done)
        else {
            return Ok(false);
        };
        let values = vec![place.into(), Cell::Number(request.id), but_for.into()];
        let statement = format!("SELECT id FROM requests WHERE {}", later_at(column));
        Ok(!self.query(&statement, values).await?.is_empty())
    }

    async fn requests(&self, condition: &str, value: &str) -> Result<Vec<RequestRecord>> {
        let record = |row: Row| RequestRecord {
            id: row.number(0),
            key: row.text(1),
            run: row.text(2),
            summary: row.text(3),
            state: State::from_stored(&row.text(4)),
            started: row.time(5),
            age: row.period(6),
            reply: serde_json::from_str(&row.text(7)).unwrap_or_default(),
            undone_at: match &*row.text(8) {
                "host" => Some(("host", row.text(9))),
                "resource" => Some(("resource", row.text(10))),
                _ => None,
            },
        };
        let statement = format!(
            "SELECT id, key, run, summary, state, started, {{now}} - started, reply, undone_at, host,
             resource FROM requests WHERE {condition}"
        );
        Ok(self.query(&statement, vec![value.into()]).await?.into_iter().map(record).collect())
    }
}

fn later_at(column: &str) -> String {
    format!("{column} = $1 AND id > $2 AND run != $3 AND state != 'failed' ORDER BY id LIMIT 1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_look_up_reads_the_whole_table() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(folder.path(), None).await.unwrap();
        for (condition, values, index) in [
            (LATEST_BY_KEY, 1, "by_key"),
            (BY_RUN, 1, "by_run"),
            (&later_at("host"), 3, "by_host"),
            (&later_at("resource"), 3, "by_resource"),
        ] {
            let query = format!("EXPLAIN QUERY PLAN SELECT * FROM requests WHERE {condition}");
            let plan =
                ledger.query(&query, (0..values).map(|_| "x".into()).collect()).await.unwrap();
            assert!(plan.len() == 1 && plan[0].text(3).contains(index), "{}", plan[0].text(3));
        }
    }
}
