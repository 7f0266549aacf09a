//! The one message that the supervisor sends to pid1.

use serde::{Deserialize, Serialize};

use super::filter::Settings;
use super::setup_ops::SetupOp;
use crate::sandbox::landlock::AttachedRuleset;
use crate::sandbox::message::Slot;
use crate::sandbox::program::{Invocation, Stream};

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub setup_ops: Vec<SetupOp>,
    /// It has the rules for the host's files. The set-up operations add the rest.
    pub ruleset: AttachedRuleset,
    pub filter: Settings,
    pub invocation: Invocation,
    pub streams: Vec<Stream<Slot>>,
    pub request_socket: Slot,
}
