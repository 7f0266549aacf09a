//! `wardsh ledger`: the operator's view of past writes.

use clap::Subcommand;
use serde_json::{Value, json};

use super::Format;
use crate::failure::{Cannot, Failure, Result};
use crate::ledger::{Ledger, Lock, Record, State};
use crate::places::Places;
use crate::supervisor::printable;

#[derive(Subcommand)]
pub enum Command {
    /// List writes, the newest first
    List {
        /// Only those in this state
        #[arg(long)]
        state: Option<State>,
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// Show one write and its result
    Show {
        /// Its key, or the start of that
        key: String,
    },
    /// Say whether a write happened. After `failed` it may run again
    Resolve { key: String, state: State },
    /// Delete a write's record, so that it may run again
    Forget { key: String },
}

/// Returns the text to print.
pub fn run(command: Command, format: Format) -> Result<String> {
    let folder = Places::find()?.state;
    let ledger = Ledger::open(&folder)?;
    let lock = |record: &Record| Lock::take(&folder, &record.call, false).cannot("lock the ledger");
    let describe = |record: &Record| {
        let is_running =
            record.state == State::Unknown && lock(record).is_ok_and(|lock| lock.is_none());
        json!({
            "key": record.key,
            "state": if is_running { "running" } else { record.state.name() },
            "started": humantime::format_rfc3339_seconds(record.started).to_string(),
            "command": record.command,
            "result": record.result,
        })
    };
    let change = |key: &str, change: &dyn Fn(&Record) -> Result<()>| {
        let record = ledger.get(key)?;
        let _lock = lock(&record)?
            .ok_or_else(|| Failure::refused("that write is running now. Wait for it to end"))?;
        change(&record).map(|()| String::new())
    };
    // The agent wrote the command, and must not drive the operator's terminal with it.
    let field =
        |write: &Value, name: &str| printable(write[name].as_str().unwrap_or_default(), usize::MAX);
    match (command, format) {
        (Command::List { state, limit }, Format::Json) => {
            Ok(format!("{:#}\n", Value::from_iter(ledger.list(state, limit)?.iter().map(describe))))
        }
        (Command::List { state, limit }, Format::Text) => {
            let line = |write: Value| {
                format!(
                    "{:.12}  {:7}  {}  {:.120}\n",
                    field(&write, "key"),
                    field(&write, "state"),
                    field(&write, "started"),
                    field(&write, "command")
                )
            };
            Ok(ledger.list(state, limit)?.iter().map(describe).map(line).collect())
        }
        (Command::Show { key }, Format::Json) => {
            Ok(format!("{:#}\n", describe(&ledger.get(&key)?)))
        }
        (Command::Show { key }, Format::Text) => {
            let write = describe(&ledger.get(&key)?);
            Ok(["key", "state", "started", "command", "result"]
                .map(|name| format!("{name:8} {}\n", field(&write, name)))
                .concat())
        }
        (Command::Resolve { key, state }, _) => {
            change(&key, &|record| {
                // Nobody saw what the write left in the files that it names, so any contents count.
                ledger.settle(&record.key, state, &record.result, Some(&record.call))
            })
        }
        (Command::Forget { key }, _) => change(&key, &|record| ledger.forget(&record.key)),
    }
}
