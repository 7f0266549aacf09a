//! Carries out a `Spec` of the policy's. It decides nothing.
//!
//! A sandbox is a tree of processes under Landlock and a seccomp filter. One of two back ends gives
//! it its view of the files and the network: `namespaces` where the machine allows user namespaces,
//! and otherwise `syscall_proxy`. Start reading at `backends.rs`.
//!
//! ```text
//! supervisor ── order ──▶ monitor ── fork, confine, exec ──▶ program
//!            ◀─ reports ─ (pid1, or the syscall proxy)
//! ```
//!
//! The *monitor* is wardsh, started again by `exec`, so that its memory holds no credential but
//! that of its own sandbox. It builds the sandbox, starts the program, forwards signals, applies
//! cover updates and reports the exit status. `sys/` has the only `unsafe` code.

mod backend;
mod backends;
#[cfg(test)]
mod bpf_interpreter;
pub mod descriptors;
mod devices;
mod file_calls;
mod file_event;
mod handle;
mod java_trust_store;
mod landlock;
mod make_way;
mod memory;
mod message;
mod monitor;
mod namespaces;
mod own_files;
mod process_tree;
mod program;
mod report;
mod requests;
mod seccomp_filter;
mod seccomp_notify;
pub mod session_shell;
mod sigchld;
mod start_error;
mod sys;
mod syscall_proxy;
mod tracee;
mod wire_guards;
mod wire_path;

pub use self::backends::{Backends, monitor_named};
pub use self::file_event::{Action, FileEvent};
pub use self::handle::Sandbox;
pub use self::landlock::guards_sockets;
pub use self::program::Supplied;
pub use self::requests::Monitor;
pub use self::seccomp_notify::{Notification, Notifications};
pub use self::sys::landlock::abi as landlock_abi;
pub use self::sys::seccomp::can_listen;
pub use self::sys::signal::{die_by, is_ignored, survive};
pub use self::tracee::Answer;
