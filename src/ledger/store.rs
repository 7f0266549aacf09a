//! The two databases that can hold a ledger, behind one type.

use std::path::Path;

use super::lock::FileLock;
use super::postgres::Postgres;
use super::server::Server;
use super::sql::{Cell, Row};
use super::sqlite::Sqlite;
use crate::credential::Value;
use crate::failure::{Failure, Result};

pub struct Ledger(Store);

enum Store {
    Local(Sqlite),
    Shared(Postgres),
}

/// It is released by `Ledger::unlock`, or when both it and its ledger have been dropped.
#[must_use]
pub struct Lock {
    number: i64,
    _file: Option<FileLock>,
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

    /// Waits until no other call has the lock for `hash`, and takes it.
    pub async fn lock(&self, hash: &str) -> Result<Lock> {
        let lock = self.take_lock(hash, true).await?;
        lock.ok_or_else(|| Failure::error("cannot lock the ledger"))
    }

    /// `None` if another call has the lock.
    pub async fn try_lock(&self, hash: &str) -> Result<Option<Lock>> {
        self.take_lock(hash, false).await
    }

    pub async fn unlock(&self, lock: Lock) -> Result<()> {
        match &self.0 {
            Store::Local(_) => Ok(()),
            Store::Shared(database) => database.unlock(lock.number).await,
        }
    }

    async fn take_lock(&self, hash: &str, wait: bool) -> Result<Option<Lock>> {
        let number = hash.get(..15).and_then(|start| i64::from_str_radix(start, 16).ok());
        let number = number.unwrap_or(0);
        Ok(match &self.0 {
            Store::Local(database) => {
                database.lock(number, wait).await?.map(|file| Lock { number, _file: Some(file) })
            }
            Store::Shared(database) => {
                database.lock(number, wait).await?.then_some(Lock { number, _file: None })
            }
        })
    }

    /// `{now}` in `statement` is the Unix time in milliseconds.
    pub(super) async fn query(&self, statement: &str, values: Vec<Cell>) -> Result<Vec<Row>> {
        match &self.0 {
            Store::Local(database) => database.query(statement, values).await,
            Store::Shared(database) => database.query(statement, values).await,
        }
    }
}
