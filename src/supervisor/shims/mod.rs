//! How a call gets from inside a sandbox to its supervisor, and the answer back.

pub mod client;
pub mod protocol;
pub mod server;
