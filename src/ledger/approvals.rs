//! Requests for a person's approval, and the decisions on them. An expired request counts as absent.

use std::time::{Duration, SystemTime};

use super::key::random_id;
use super::sql::{Cell, Row};
use super::store::Ledger;
use crate::failure::{Failure, Result};

/// So that an agent cannot fill the disk with requests.
const MAX_PENDING: i64 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum ApprovalState {
    Pending,
    Approved,
    Denied,
}

impl ApprovalState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Denied => "denied",
        }
    }
}

/// Its text has been redacted.
pub struct Approval {
    pub id: String,
    pub key: String,
    pub command: String,
    pub state: ApprovalState,
    pub requested: SystemTime,
    pub expires: SystemTime,
}

const COLUMNS: &str = "id, key, command, state, requested, expires";

impl From<Row> for Approval {
    fn from(row: Row) -> Self {
        Self {
            id: row.text(0),
            key: row.text(1),
            command: row.text(2),
            state: [ApprovalState::Approved, ApprovalState::Denied]
                .into_iter()
                .find(|state| state.name() == row.text(3))
                .unwrap_or(ApprovalState::Pending),
            requested: row.time(4),
            expires: row.time(5),
        }
    }
}

impl Ledger {
    /// The request that has either key.
    pub async fn approval_of(&self, keys: [&str; 2]) -> Result<Option<Approval>> {
        let keys = keys.map(Cell::from).into();
        Ok(self.current(COLUMNS, "key IN ($1, $2)", keys).await?.pop().map(Into::into))
    }

    /// The oldest first.
    pub async fn pending(&self) -> Result<Vec<Approval>> {
        let rows =
            self.current(COLUMNS, "state = 'pending' ORDER BY requested", Vec::new()).await?;
        Ok(rows.into_iter().map(Into::into).collect())
    }

    /// The one request whose id begins with `start`, and its preview.
    pub async fn approval(&self, start: &str) -> Result<(Approval, String)> {
        let columns = format!("{COLUMNS}, preview");
        let condition = "$1 != '' AND substr(id, 1, length($1)) = $1 LIMIT 2";
        let mut found =
            self.current(&columns, condition, vec![(&start.to_lowercase()).into()]).await?;
        let row = found.pop().ok_or_else(|| {
            Failure::not_found(format!(
                "no request has the id {start}. It may have expired or been used; `wardsh approve` shows those that wait"
            ))
        })?;
        if !found.is_empty() {
            return Err(Failure::error(format!("several ids begin with {start}. Give more of it")));
        }
        let preview = row.text(6);
        Ok((row.into(), preview))
    }

    pub async fn request_approval(
        &self,
        key: &str,
        command: &str,
        preview: &str,
        lasts: Duration,
    ) -> Result<Approval> {
        self.query("DELETE FROM approvals WHERE expires <= {now}", Vec::new()).await?;
        let statement = format!(
            "INSERT INTO approvals (key, id, command, preview, state, requested, lasts, expires)
             SELECT $1, $2, $3, $4, 'pending', {{now}}, $5, {{now}} + $5
             WHERE (SELECT count(*) FROM approvals WHERE state = 'pending') < {MAX_PENDING}
             RETURNING {COLUMNS}"
        );
        let texts = [key, &random_id()?, command, preview].map(Cell::from);
        let values = texts.into_iter().chain([lasts.into()]).collect();
        self.query(&statement, values).await?.pop().map(Into::into).ok_or_else(|| {
            Failure::refused(format_args!(
                "{MAX_PENDING} writes are waiting for approval already. Ask the operator to run `wardsh approve`"
            ))
        })
    }

    /// A person may change their mind, until the approval is used.
    pub async fn decide(&self, id: &str, state: ApprovalState) -> Result<Approval> {
        let statement = format!(
            "UPDATE approvals SET state = $2, expires = {{now}} + lasts
             WHERE id = $1 AND expires > {{now}} RETURNING {COLUMNS}"
        );
        let row = self.query(&statement, vec![id.into(), state.name().into()]).await?.pop();
        row.map(Into::into).ok_or_else(|| {
            Failure::not_found(format!("the request {id} has expired or been used meanwhile"))
        })
    }

    /// Uses up an approval. Only one caller can succeed.
    pub async fn spend_approval(&self, id: &str) -> Result<()> {
        let statement = "DELETE FROM approvals WHERE id = $1 AND state = 'approved'
            AND expires > {now} RETURNING id";
        if self.query(statement, vec![id.into()]).await?.is_empty() {
            return Err(Failure::refused(
                "the approval has just expired or been withdrawn. Repeat the call",
            ));
        }
        Ok(())
    }

    async fn current(&self, columns: &str, condition: &str, values: Vec<Cell>) -> Result<Vec<Row>> {
        let statement =
            format!("SELECT {columns} FROM approvals WHERE expires > {{now}} AND {condition}");
        self.query(&statement, values).await
    }
}
