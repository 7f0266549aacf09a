//! The operator's commands. None of them can be reached from inside a sandbox.

mod allow;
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
mod open_ledger;
mod package_hosts;
mod person;
mod reference;
mod registry_file;
mod review;
mod setup;
mod show;
mod show_approval;
mod warnings;

pub use self::commands::{Command, run};
