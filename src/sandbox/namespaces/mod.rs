//! The back end for machines that allow user namespaces.
//!
//! The sandbox has its own user, PID, mount and IPC namespaces, and usually its own network. The
//! supervisor compiles the spec into a list of set-up operations (`compile`), and the sandbox's
//! process 1 carries them out in one loop (`pid1`, `builder`).

pub mod backend;
mod builder;
mod compile;
#[cfg(test)]
mod compile_tests;
mod dispatch;
mod filter;
mod mediator;
mod mounts;
mod order;
pub mod pid1;
mod setup_ops;
