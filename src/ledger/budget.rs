//! Counts a tool's launches against its budget, on every machine that shares the ledger.

use super::key::{hash_of, random_id};
use super::sql::Cell;
use super::store::Ledger;
use crate::failure::{Failure, Result};
use crate::registry::Budget;

/// One launch that has been counted.
pub struct Ticket(String);

impl Ledger {
    pub async fn take_from_budget(&self, tool: &str, budget: Budget) -> Result<Ticket> {
        let id = random_id()?;
        let lock = self.lock(&hash_of(&["budget", tool])).await?;
        let values = || vec![tool.into(), budget.period.into()];
        self.query("DELETE FROM launches WHERE tool = $1 AND started <= {now} - $2", values())
            .await?;
        let statement =
            "SELECT count(*), coalesce(min(started), 0) + $2 FROM launches WHERE tool = $1";
        let counted = self.query(statement, values()).await?;
        if let Some(row) = counted.first().filter(|row| row.number(0) >= budget.writes.get().into())
        {
            return Err(Failure::refused(format_args!(
                "{tool} has used up its `budget` of {} writes in {}, so this one did not run. \
                 Try again after {}, or ask the operator to raise it",
                budget.writes,
                humantime::format_duration(budget.period),
                humantime::format_rfc3339_seconds(row.time(1)),
            )));
        }
        let statement = "INSERT INTO launches (id, tool, started) VALUES ($1, $2, {now})";
        self.query(statement, vec![Cell::from(&id), tool.into()]).await?;
        self.unlock(lock).await?;
        Ok(Ticket(id))
    }

    /// For a launch that the gate stopped before it had sent anything.
    pub async fn return_to_budget(&self, ticket: Ticket) -> Result<()> {
        self.query("DELETE FROM launches WHERE id = $1", vec![(&ticket.0).into()]).await.map(drop)
    }
}
