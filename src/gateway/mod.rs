//! The only way out of a sandbox that has a list of hosts.
//!
//! That sandbox has just a loopback. On it the gateway answers name look-ups with made-up
//! addresses, and listens on each declared port. The address that a connection arrives at tells
//! which host was meant, so no program has to know about a proxy.
//!
//! `server` accepts a connection and asks `hosts` whether it may go anywhere. If so, it hands the
//! connection to one of these, which reaches the real host through its `link`:
//!
//! - `http` or `postgres`, if one of the sandbox's `logins` is for that host. Each authenticates,
//!   so that the program needs only a placeholder, and tells a read from a change.
//! - `http::serve_downloads`, which passes only GET and HEAD, for the shell's `downloads`.
//! - `pass_through`, which copies bytes.
//!
//! A change waits at the `checkpoint` for the write gate. All else that is refused or sent is
//! recorded in `observations`, for the agent and for the ledger.

pub mod checkpoint;
pub mod dns;
mod error;
mod hosts;
pub mod http;
mod link;
mod logins;
mod no_proxy;
mod observations;
mod pass_through;
pub mod postgres;
mod server;
mod tls;
pub mod trust;
mod undeclared;
mod upstream;

pub use self::hosts::FIRST_ADDRESS;
pub use self::logins::{Login, Logins, Use, UseLog};
pub use self::observations::{Refusal, Traffic};
pub use self::server::{Gateway, Routes, Sockets};
pub use self::tls::{Authority, Roots};
pub use self::undeclared::Owner;
