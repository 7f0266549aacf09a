//! `wardsh ledger`: the operator's view of past writes.

use clap::Subcommand;
use serde_json::{Value, json};

use super::person::Person;
use super::show::{self, Format};
use crate::audit::Event;
use crate::failure::{Failure, Result};
use crate::ledger::{Ledger, Record, RequestRecord, State};

pub const EXAMPLES: &str = "Examples:
  wardsh ledger list --state unknown
  wardsh ledger show 3f9c1a7e
  wardsh ledger resolve 3f9c1a7e done";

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
pub async fn run(
    command: Command,
    format: Format,
    ledger: Ledger,
    person: &Person,
) -> Result<String> {
    let (key, state) = match command {
        Command::List { state, limit } => {
            let mut writes = Vec::new();
            for record in ledger.list(state, limit).await? {
                writes.push(describe(&ledger, record).await?);
            }
            return Ok(match format {
                Format::Json => show::json(&writes.into()),
                Format::Text => writes.iter().map(summary).collect(),
            });
        }
        Command::Show { key } => {
            let record = ledger.get(&key).await?;
            let write = describe(&ledger, record).await?;
            let line = |name| format!("{name:8} {}\n", field(&write, name));
            let mut text =
                ["key", "state", "started", "user", "machine", "session", "command", "result"]
                    .map(line)
                    .concat();
            for sent in write["requests"].as_array().into_iter().flatten() {
                text +=
                    &format!("request  {:7}  {}\n", field(sent, "state"), field(sent, "request"));
            }
            return Ok(match format {
                Format::Json => show::json(&write),
                Format::Text => text,
            });
        }
        Command::Resolve { key, state } => (key, Some(state)),
        Command::Forget { key } => (key, None),
    };
    let record = ledger.get(&key).await?;
    let key = record.key.clone();
    let Some(_lock) = ledger.try_lock(&record.words).await? else {
        return Err(Failure::refused("that write is running now. Wait for it to end"));
    };
    match state {
        // Nobody saw what the write left in the files that it names, so any contents count.
        Some(state) => ledger.resolve(&record, state, Some(&record.call)).await?,
        None => ledger.forget(&record).await?,
    }
    let change = format!(
        "{key:.12} from {} to {}",
        record.state.name(),
        state.map_or("no record", State::name)
    );
    let verdict = if state.is_some() { "resolved" } else { "forgotten" };
    person.record(Event::Ledger, verdict, format!("{change}: {}", record.command))?;
    Ok(match format {
        Format::Json => {
            show::json(&json!({ "key": key, "state": state.map_or("forgotten", State::name) }))
        }
        Format::Text => String::new(),
    })
}

async fn describe(ledger: &Ledger, record: Record) -> Result<Value> {
    let mut state = record.state.name();
    if record.state == State::Unknown {
        match ledger.try_lock(&record.words).await? {
            Some(lock) => ledger.unlock(lock).await?,
            None => state = "running",
        }
    }
    let requests = ledger.requests_of(&record.run).await?;
    Ok(json!({
        "key": record.key,
        "state": state,
        "started": show::time(record.started),
        "user": record.actor.user,
        "machine": record.actor.machine,
        "session": record.actor.session,
        "command": record.command,
        "result": record.result,
        "requests": Value::from_iter(requests.iter().map(RequestRecord::describe)),
    }))
}

fn summary(write: &Value) -> String {
    let [key, state, started, command] =
        ["key", "state", "started", "command"].map(|name| field(write, name));
    format!("{key:.12}  {state:7}  {started}  {command:.120}\n")
}

fn field(write: &Value, name: &str) -> String {
    show::line(write[name].as_str().unwrap_or_default())
}
