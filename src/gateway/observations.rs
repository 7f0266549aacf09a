//! What the gateway has seen of one sandbox's traffic.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::error::Error;
use crate::registry::Host;

const MAX_ERRORS: usize = 8;
const MAX_REFUSALS: usize = 256;

/// What a sandbox has tried. The write gate knows what became of each change that it let pass.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// Requests of any kind that the gateway answered with an error of its own.
    pub stopped: usize,
    /// Changes that the program asked for, whether or not they were sent.
    pub tried: usize,
    /// Reads that were sent.
    pub reads: usize,
    /// Connections to a declared host, directly or through the operator's proxy. Each is counted
    /// before it carries a byte, so zero proves that nothing was sent.
    pub connections: usize,
    /// What a write's SQL came to. It passes no checkpoint, since a statement has no key of its own.
    pub sql: SqlOutcomes,
}

impl Traffic {
    /// What has been added to `earlier`. But a connection of then may still be in use, and so counts.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            stopped: self.stopped - earlier.stopped,
            tried: self.tried - earlier.tried,
            reads: self.reads - earlier.reads,
            ..self
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct SqlOutcomes {
    pub committed: usize,
    /// Sent and not answered yet, or failed in a way that may have left a part done.
    pub in_doubt: usize,
    pub failed: usize,
}

/// For the audit log.
#[derive(PartialEq)]
pub enum Refusal {
    UndeclaredHost(Host),
    /// Why a request to a declared host was refused.
    Request(String),
}

#[derive(Default)]
pub struct Observations(Mutex<State>);

#[derive(Default)]
struct State {
    errors: Vec<Error>,
    refusals: Vec<Refusal>,
    traffic: Traffic,
}

impl Observations {
    /// Keeps `error` for the agent, since a program may not pass it on.
    pub fn note(&self, error: Error) {
        let mut state = self.state();
        if let Error::Refused(reason) = &error {
            push_new(&mut state.refusals, Refusal::Request(reason.clone()), MAX_REFUSALS);
        }
        push_new(&mut state.errors, error, MAX_ERRORS);
    }

    pub fn note_undeclared(&self, host: Host, error: Error) {
        let mut state = self.state();
        push_new(&mut state.refusals, Refusal::UndeclaredHost(host), MAX_REFUSALS);
        push_new(&mut state.errors, error, MAX_ERRORS);
    }

    /// The gateway has answered a request with `error`.
    pub fn note_stopped(&self, error: Error) {
        self.note(error);
        self.state().traffic.stopped += 1;
    }

    pub fn count_connection(&self) {
        self.state().traffic.connections += 1;
    }

    pub fn count_tried_change(&self) {
        self.state().traffic.tried += 1;
    }

    pub fn count_read(&self) {
        self.state().traffic.reads += 1;
    }

    pub fn count_sql(&self, update: impl FnOnce(&mut SqlOutcomes)) {
        update(&mut self.state().traffic.sql);
    }

    pub fn take_errors(&self) -> Vec<Error> {
        std::mem::take(&mut self.state().errors)
    }

    pub fn take_refusals(&self) -> Vec<Refusal> {
        std::mem::take(&mut self.state().refusals)
    }

    pub fn traffic(&self) -> Traffic {
        self.state().traffic
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Adds `item` unless `list` has it already, or is full.
fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T, max_len: usize) {
    if list.len() < max_len && !list.contains(&item) {
        list.push(item);
    }
}
