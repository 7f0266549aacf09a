//! The only way out of a sandbox that has a list of hosts.
//!
//! That sandbox has just a loopback. On it the gateway answers name look-ups with made-up
//! addresses, and listens on each declared port. The address that a connection arrives at tells
//! which host was meant, so no program has to know about a proxy.
//!
//! `server` accepts a connection and asks `hosts` whether it may go anywhere. If so, it hands the
//! connection to a `Protocol`, which reaches the real host through `upstream`. There are three:
//!
//! - `pass_through` copies bytes, for a sandbox that has no placeholder.
//! - `http` authenticates each request, and tells a read from a change.
//! - `http::Downloads` passes only GET and HEAD, for the shell's `downloads`.
//!
//! A change waits at the `checkpoint` for the write gate. All else that is refused or sent is
//! recorded in `observations`, for the agent and for the ledger.

pub mod checkpoint;
pub mod dns;
mod error;
mod hosts;
pub mod http;
mod no_proxy;
mod observations;
mod pass_through;
mod protocol;
mod server;
pub mod trust;
mod undeclared;
mod upstream;

pub use self::hosts::FIRST_ADDRESS;
pub use self::http::{Downloads, Swap};
pub use self::observations::Traffic;
pub use self::server::{Gateway, Sockets};
