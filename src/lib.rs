//! wardsh: a shell for AI agents. They can use every declared credential, and read none.
//!
//! `ARCHITECTURE.md` is the map. This library serves wardsh's own programs and fuzz targets, and
//! promises no stable interface.
//!
//! Each module uses only those below it in this list.

pub mod cli;

mod mcp;

mod harness;

pub mod supervisor;

mod host;

mod sandbox;

mod ledger;

pub mod gateway;

mod audit;

mod output;

pub mod redact;

pub mod credential;

pub mod policy;

pub mod registry;

mod config_file;

mod dirs;

mod failure;
