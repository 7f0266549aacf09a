//! `tools.toml`, parsed and checked. `docs/registry.md` explains its keys.
//!
//! `schema`, `action`, `hosts` and `values` have the types. `parse` turns a text into them, with
//! `preset` filling in built-in declarations and `check` looking at how the keys fit together.
//! Only `file` touches the disk.

mod action;
pub mod catalogue;
mod check;
mod check_action;
mod fault;
mod file;
mod hosts;
pub mod listing;
mod parse;
mod pasted_values;
mod preset;
mod schema;
mod server_tool;
mod service;
pub mod starter;
mod toml_error;
mod values;

pub use self::action::{AGAIN, Action, CONFIRM, Effect, Param, Type};
pub use self::fault::{Fault, line_at};
pub use self::file::{SYSTEM_FILE, find, from_text, load, origin, read};
pub use self::hosts::{Host, Network};
pub use self::parse::{Parsed, parse};
pub use self::pasted_values::without_pasted_values;
pub use self::preset::writes_of_preset;
pub use self::schema::{
    AWS_FIELDS, Approval, Audit, Class, Credential, Harness, Inject, Ledger, Paths, Preview,
    Redact, Registry, Sandbox, SandboxKind, Shell, Tool, Weakening, WorkspaceAccess,
};
pub use self::server_tool::ServerTool;
pub use self::service::Service;
pub use self::values::{
    BranchPattern, Budget, Location, Name, OneOrList, PathPattern, Pattern, Period, Repeat, Rule,
    Variable,
};
