//! The ledger of one machine: a file in the state folder.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rusqlite::types::Value;
use rusqlite::{Connection, OpenFlags, TransactionBehavior, params_from_iter};

use super::lock::FileLock;
use super::sql::{Cell, Row};
use crate::failure::{Failure, Result};

/// Each leads from the version before it. The version is SQLite's `user_version`.
const FORMATS: [&str; 4] = [
    include_str!("formats/sqlite-1.sql"),
    include_str!("formats/sqlite-2.sql"),
    include_str!("formats/sqlite-3.sql"),
    include_str!("formats/sqlite-4.sql"),
];
const VERSION: i64 = FORMATS.len() as i64;
const NOW: &str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";

type Attempt<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub struct Sqlite {
    connection: Arc<Mutex<Connection>>,
    file: PathBuf,
}

impl Sqlite {
    pub async fn open(state_folder: &Path) -> Result<Self> {
        let folder = state_folder.to_owned();
        let file = state_folder.join("ledger.sqlite");
        let connection = blocking(&file, move |file| {
            if file.symlink_metadata().is_err() {
                create(&folder, file)?;
            }
            let mut database =
                Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            database.busy_timeout(Duration::from_secs(60))?;
            database.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA cell_size_check = ON")?;
            match version(&database)? {
                VERSION => {}
                0 => return Err("it has been emptied".into()),
                1..VERSION => migrate(&mut database)?,
                newer => return Err(format!("its format, {newer}, needs a newer wardsh").into()),
            }
            Ok(Arc::new(Mutex::new(database)))
        });
        Ok(Self { connection: connection.await?, file })
    }

    pub async fn lock(&self, number: i64, wait: bool) -> Result<Option<FileLock>> {
        let take =
            move |file: &Path| Ok(FileLock::take(&file.with_extension("lock"), number, wait)?);
        blocking(&self.file, take).await
    }

    pub async fn query(&self, statement: &str, values: Vec<Cell>) -> Result<Vec<Row>> {
        let statement = statement.replace('$', "?").replace("{now}", NOW);
        let connection = self.connection.clone();
        let values = values.into_iter().map(|cell| match cell {
            Cell::Text(text) => Value::Text(text),
            Cell::Number(number) => Value::Integer(number),
        });
        blocking(&self.file, move |_| {
            let database = connection.lock().unwrap_or_else(PoisonError::into_inner);
            let mut statement = database.prepare(&statement)?;
            let columns = 0..statement.column_count();
            let row = |row: &rusqlite::Row| {
                let cell =
                    |at| row.get(at).map(Cell::Number).or_else(|_| row.get(at).map(Cell::Text));
                columns.clone().map(cell).collect::<rusqlite::Result<_>>().map(Row)
            };
            // Read to the end, which is where a change is committed or fails.
            let rows = statement.query_map(params_from_iter(values), row)?;
            Ok(rows.collect::<rusqlite::Result<_>>()?)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    file: &Path,
    work: impl FnOnce(&Path) -> Attempt<T> + Send + 'static,
) -> Result<T> {
    let owned = file.to_owned();
    let done = tokio::task::spawn_blocking(move || work(&owned)).await;
    done.unwrap_or_else(|cause| Err(cause.into())).map_err(|cause| {
        Failure::error(format!(
            "the ledger {} cannot be used: {cause}. Writes are refused until the operator frees space or restores it; reads still work",
            file.display()
        ))
    })
}

fn version(database: &Connection) -> rusqlite::Result<i64> {
    database.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// In one transaction, and from the version that it finds there: another call may have been first.
fn migrate(database: &mut Connection) -> rusqlite::Result<()> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (next, format) in (1..).zip(FORMATS).skip(version(&transaction)? as usize) {
        transaction.execute_batch(&format!("{format} PRAGMA user_version = {next}"))?;
    }
    transaction.commit()
}

/// The ledger appears whole or not at all. So an empty file is damage, and never a fresh start.
fn create(folder: &Path, file: &Path) -> Attempt<()> {
    crate::dirs::private_folder(folder).map_err(|failure| failure.message)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    let mut database = Connection::open(draft.path())?;
    database.execute_batch("PRAGMA journal_mode = OFF")?;
    migrate(&mut database)?;
    drop(database);
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        Err(error) if error.error.kind() != std::io::ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(std::fs::File::open(folder)?.sync_all()?),
    }
}
