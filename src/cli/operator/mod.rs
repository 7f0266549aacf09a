//! The operator's commands. None of them can be reached from inside a sandbox.

mod approve;
mod check;
mod clean;
mod commands;
mod doctor;
mod explain;
mod init;
mod ledger;
mod log;
mod log_summary;
mod package_hosts;
mod proofs;
mod reference;
mod review;
mod setup;
mod show;
mod show_approval;
mod warnings;

pub use self::commands::{Command, run};
