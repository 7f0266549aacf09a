//! Where a write's changing requests wait, before their first byte leaves.
//!
//! A protocol describes each as a [`Change`], and the write gate rules on it. If the gate stops
//! listening, nothing more is sent and the program is ended.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

#[derive(Clone)]
pub struct Checkpoint {
    gate: mpsc::Sender<Held>,
    /// Where a request's body is kept while it waits.
    pub spool_folder: PathBuf,
}

pub struct Held {
    pub change: Change,
    pub ruling: oneshot::Sender<Ruling>,
}

/// A changing request. It has no credential, but has not been redacted.
pub struct Change {
    pub method: String,
    pub is_method_overridden: bool,
    pub url: String,
    pub host: String,
    pub path: String,
    /// Its URL, without what only says how the request is to be handled.
    pub resource: String,
    pub undone_by: UndoneBy,
    /// Those that say something about the change.
    pub headers: Value,
    pub body: Shown,
    /// The fields that it calls, if it is a GraphQL mutation.
    pub mutations: Vec<String>,
    pub has_mask: bool,
    /// A hash that is equal for requests which ask for the same operation.
    pub identity: String,
    /// A hash of all that is shown, and of the whole body.
    pub exact: String,
}

/// Which later change may undo one, so that the same request is worth sending again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UndoneBy {
    /// It adds something each time.
    Nothing,
    /// It sets a state, and is harmless to send twice.
    AnyAtHost,
    /// It may add to what is there, so only a change of the same resource counts.
    AnyOfResource,
}

/// A body, as a preview has it.
pub enum Shown {
    Value(Value),
    Push { updates: Vec<RefUpdate>, options: Vec<String>, bytes: u64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct RefUpdate {
    pub name: String,
    /// Object ids. `None` where the ref does not exist.
    pub old: Option<String>,
    pub new: Option<String>,
}

pub enum Ruling {
    Send(Permit),
    /// The host has had this request already, and the program gets what it answered then.
    Replay(Reply),
}

/// As much of a host's reply as a program needs in order to go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    /// `None` if it was too long, or no text.
    pub body: Option<String>,
}

#[derive(Debug)]
pub enum Fate {
    /// It never left, or the host pointed to another URL.
    NotCarriedOut,
    /// It got no reply, or a server's error.
    InDoubt,
    TurnedDown,
    Accepted(Reply),
}

/// Permission to send one change. Dropping it reports `fate`, so a change stays in doubt if the
/// program leaves or is ended before the host has answered.
pub struct Permit {
    pub fate: Fate,
    report: Option<oneshot::Sender<Fate>>,
}

impl Checkpoint {
    pub fn open(spool_folder: PathBuf) -> (Self, mpsc::Receiver<Held>) {
        let (gate, changes) = mpsc::channel(1);
        (Self { gate, spool_folder }, changes)
    }

    /// It never returns if the gate holds the change for good.
    pub async fn ask(&self, change: Change) -> Ruling {
        let (ruling, answer) = oneshot::channel();
        let _ = self.gate.send(Held { change, ruling }).await;
        match answer.await {
            Ok(ruling) => ruling,
            Err(_) => std::future::pending().await,
        }
    }

    /// Whether a gateway has it too, or a change that is on its way.
    pub fn is_shared(&self) -> bool {
        self.gate.strong_count() > 1
    }

    pub async fn closed(&self) {
        self.gate.closed().await;
    }
}

impl Permit {
    pub fn new() -> (Self, oneshot::Receiver<Fate>) {
        let (report, fate) = oneshot::channel();
        (Self { fate: Fate::NotCarriedOut, report: Some(report) }, fate)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(report) = self.report.take() {
            let _ = report.send(std::mem::replace(&mut self.fate, Fate::InDoubt));
        }
    }
}

impl Default for Reply {
    /// For a change that the operator has settled as done, and whose reply nobody saw.
    fn default() -> Self {
        Self { status: 200, headers: Vec::new(), body: None }
    }
}
