//! wardsh: a shell for AI agents. They can use every declared credential, and read none.
//!
//! `ARCHITECTURE.md` is the map. This library serves wardsh's own programs and fuzz targets, and
//! promises no stable interface.

pub mod cli;

mod mcp;

pub mod supervisor;

pub mod policy;

mod sandbox;

mod audit;
pub mod gateway;
mod ledger;
mod output;

pub mod credential;
pub mod redact;
pub mod registry;

mod failure;
mod places;
