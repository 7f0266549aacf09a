//! The two databases that can hold a ledger, behind one type.

use std::path::Path;

use super::postgres::Postgres;
use super::server::Server;
use super::sql::{Cell, Row};
use super::sqlite::Sqlite;
use crate::credential::Value;
use crate::failure::Result;

pub struct Ledger(Store);

enum Store {
    Local(Sqlite),
    Shared(Postgres),
}

impl Ledger {
    /// A server comes with its URL. If it cannot be reached, that is an error, because a local
    /// ledger would not know the writes of the other machines.
    pub async fn open(state_folder: &Path, server: Option<(Server, Value)>) -> Result<Self> {
        Ok(Self(match server {
            None => Store::Local(Sqlite::open(state_folder).await?),
            Some((server, url)) => Store::Shared(Postgres::open(&server, &url).await?),
        }))
    }

    /// Whether other machines use it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.0, Store::Shared(_))
    }

    /// Keeps other writes of the same words from running, until `unlock` or the end of `self`.
    /// Returns false if another has the lock and `wait` is false.
    pub async fn lock(&mut self, words: &str, wait: bool) -> Result<bool> {
        let number = words.get(..15).and_then(|start| i64::from_str_radix(start, 16).ok());
        match &mut self.0 {
            Store::Local(database) => database.lock(number.unwrap_or(0), wait).await,
            Store::Shared(database) => database.lock(number.unwrap_or(0), wait).await,
        }
    }

    pub async fn unlock(&mut self) -> Result<()> {
        match &mut self.0 {
            Store::Local(database) => database.unlock(),
            Store::Shared(database) => database.unlock().await?,
        }
        Ok(())
    }

    /// `{now}` in `statement` is the Unix time in milliseconds.
    pub(super) async fn query(&self, statement: &str, values: Vec<Cell>) -> Result<Vec<Row>> {
        match &self.0 {
            Store::Local(database) => database.query(statement, values).await,
            Store::Shared(database) => database.query(statement, values).await,
        }
    }
}
