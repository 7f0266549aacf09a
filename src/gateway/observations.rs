//! What the gateway has seen of one sandbox's traffic.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::error::Error;
use crate::registry::{Effect, Host};

const MAX_ERRORS: usize = 8;
const MAX_REFUSED_HOSTS: usize = 256;

/// What became of a sandbox's requests. This is better evidence of a write than an exit status.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    /// Changes that the host accepted.
    pub accepted: usize,
    /// Changes that were sent, and got no reply or a server's error.
    pub in_doubt: usize,
    /// Changes that the host turned down, and requests of any kind that the gateway answered with
    /// an error of its own.
    pub stopped: usize,
    /// Changes that the program asked for, whether or not they were sent.
    pub tried: usize,
    /// Reads that were sent.
    pub reads: usize,
    /// Connections to a declared host, directly or through the operator's proxy. Each is counted
    /// before it carries a byte, so zero proves that nothing was sent.
    pub connections: usize,
}

/// A host's definite answer to a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Accepted,
    TurnedDown,
}

#[derive(Default)]
pub struct Observations(Mutex<State>);

#[derive(Default)]
struct State {
    errors: Vec<Error>,
    refused_hosts: Vec<Host>,
    changes: Changes,
}

impl Observations {
    /// Keeps `error` for the agent, since a program may not pass it on.
    pub fn note(&self, error: Error) {
        push_new(&mut self.state().errors, error, MAX_ERRORS);
    }

    pub fn note_refused_host(&self, host: Host) {
        push_new(&mut self.state().refused_hosts, host, MAX_REFUSED_HOSTS);
    }

    /// The gateway has answered a request with `error`.
    pub fn note_stopped(&self, error: Error) {
        self.note(error);
        self.state().changes.stopped += 1;
    }

    pub fn count_connection(&self) {
        self.state().changes.connections += 1;
    }

    pub fn count_tried_change(&self) {
        self.state().changes.tried += 1;
    }

    /// Call this before the request's first byte leaves. A change is in doubt from then on, until
    /// `count_answer`, so it stays in doubt if the call is ended meanwhile.
    pub fn count_sent(&self, effect: Effect) {
        let changes = &mut self.state().changes;
        match effect {
            Effect::Read => changes.reads += 1,
            Effect::Write => changes.in_doubt += 1,
        }
    }

    /// Settles one change that was sent.
    pub fn count_answer(&self, answer: Answer) {
        let changes = &mut self.state().changes;
        changes.in_doubt -= 1;
        match answer {
            Answer::Accepted => changes.accepted += 1,
            Answer::TurnedDown => changes.stopped += 1,
        }
    }

    pub fn take_errors(&self) -> Vec<Error> {
        std::mem::take(&mut self.state().errors)
    }

    pub fn take_refused_hosts(&self) -> Vec<Host> {
        std::mem::take(&mut self.state().refused_hosts)
    }

    pub fn changes(&self) -> Changes {
        self.state().changes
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
