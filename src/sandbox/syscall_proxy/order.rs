//! The one message that the supervisor sends to the proxy.

use serde::{Deserialize, Serialize};

use super::filter::MappedCode;
use super::layout::Layout;
use super::sockets::NetworkAccess;
use crate::sandbox::landlock::AttachedRuleset;
use crate::sandbox::message::Slot;
use crate::sandbox::program::{Invocation, Stream, WipedBytes};
use crate::sandbox::wire_guards::WireGuards;

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub layout: Layout,
    pub guards: WireGuards,
    pub network: NetworkAccess,
    pub mapped_code: MappedCode,
    pub ruleset: AttachedRuleset,
    /// Its paths are the host's, because the kernel follows them without the proxy.
    pub invocation: Invocation,
    pub credential_file: Option<WipedBytes>,
    pub streams: Vec<Stream<Slot>>,
    /// The socket on which the proxy passes a system call on to the supervisor, and gets back those
    /// that it is to carry out after all.
    pub relay: Slot,
    pub request_socket: Slot,
}
