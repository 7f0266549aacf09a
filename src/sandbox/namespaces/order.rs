//! The one message that the supervisor sends to pid1.

use serde::{Deserialize, Serialize};

use super::filter::Sockets;
use super::setup_ops::SetupOp;
use crate::sandbox::landlock::AttachedRuleset;
use crate::sandbox::message::Slot;
use crate::sandbox::program::{Invocation, Stream};

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub setup_ops: Vec<SetupOp>,
    /// It has the rules for the host's files. The set-up operations add the rest.
    pub ruleset: AttachedRuleset,
    pub sockets: Sockets,
    pub invocation: Invocation,
    pub streams: Vec<Stream<Slot>>,
    /// Only a persistent sandbox has this.
    pub cover_socket: Option<Slot>,
}
