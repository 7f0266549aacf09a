//! What the ledger knows of one write.

use std::time::{Duration, SystemTime};

use super::sql::Cell;
use crate::audit::Actor;
use crate::registry::Repeat;

/// How much of its stdin a write's program read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reading {
    /// This many bytes, which may be none. What came after them made no difference.
    Start(usize),
    All,
    /// wardsh did not see. The key has all the input, as far as that was known.
    Unseen,
}

impl Reading {
    pub(super) fn stored(self) -> Cell {
        Cell::Number(match self {
            Self::Start(length) => length as i64,
            Self::All => -1,
            Self::Unseen => -2,
        })
    }

    pub(super) fn from_stored(number: i64) -> Self {
        match number {
            0.. => Self::Start(number as usize),
            -1 => Self::All,
            _ => Self::Unseen,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum State {
    /// It may or may not have happened, so it does not run again
    Unknown,
    /// It happened
    Done,
    /// It did not happen, so it may run again
    Failed,
}

impl State {
    pub(super) fn from_stored(name: &str) -> Self {
        [Self::Done, Self::Failed]
            .into_iter()
            .find(|state| state.name() == name)
            .unwrap_or(Self::Unknown)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Done => "done",
            Self::Failed => "failed",
        }
    }
}

/// Its text has been redacted.
#[derive(Clone)]
pub struct Record {
    pub key: String,
    pub(super) key_after: String,
    /// The id of its last run, by which `--again` names it.
    pub run: String,
    /// The ids that that run named.
    pub again: String,
    pub call: String,
    /// The hash by which it is locked.
    pub words: String,
    pub(super) any_context: String,
    pub reading: Reading,
    pub command: String,
    pub actor: Actor,
    pub state: State,
    pub started: SystemTime,
    pub result: String,
    pub(super) age: Duration,
    /// A machine that has lost its connection, and its lock with it, may still be running it.
    pub may_be_running: bool,
}

impl Record {
    /// Whether it still keeps the same write from running.
    pub fn stands(&self, repeat: Repeat) -> bool {
        stands(self.state, self.age, repeat)
    }
}

pub(super) fn stands(state: State, age: Duration, repeat: Repeat) -> bool {
    match repeat {
        Repeat::Never => true,
        Repeat::After(period) => state == State::Unknown || age < period,
        Repeat::Always => false,
    }
}
