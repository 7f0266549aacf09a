//! Decides what a request may do: [`decide`] takes the registry, facts about the host and a request,
//! and returns a decision with the spec of its sandbox.
//!
//! This module is pure. It opens no file, and reads no variable and no clock, so a table of unit
//! tests covers it and `wardsh explain` shows exactly what would run. `clippy.toml` lists what it may
//! not call. One kind of fact cannot be gathered ahead, namely where a path in a request leads. The
//! policy asks that of the read-only [`Disk`] among the facts.
#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod action;
mod again;
pub mod argv;
pub mod causes;
mod decide;
mod decision;
mod environment;
mod exec;
mod facts;
mod files;
mod frozen;
mod grant;
mod guards;
mod home;
mod like_shell;
pub mod listener;
mod machine;
mod mcp_call;
pub mod metadata;
mod named_paths;
mod network;
mod packages;
mod paths;
mod refusals;
mod request;
mod request_limits;
mod sandbox_paths;
mod secret_paths;
mod services;
mod shell;
mod spec;
mod stdin;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tool_call;
mod tool_launch;
mod tool_write;
pub mod trusted;
mod user_site;
mod view;
mod wire_rules;
mod workspace;

pub use self::again::{Again, RUN_ID_LENGTH};
pub use self::decide::decide;
pub use self::decision::{Authorities, Decided, Decision, Launch, McpCall, Write};
pub use self::exec::{ExecRules, decide_exec};
pub use self::facts::{
    AnswerFile, Copies, HarnessFacts, HostFacts, Installed, Names, Programs, Protections,
    SecretScan, ToolFacts,
};
pub use self::frozen::{FROZEN_FOLDER, Frozen};
pub use self::grant::{Grant, OAuthLogin, Source, source_files};
pub use self::guards::{CoverUpdate, Files, NEW_REPOSITORY_FILES, cover_update};
pub use self::home::private_folders;
pub use self::machine::{Environment, Machine, STANDARD_FOLDERS, SearchPath, TrustedFolder};
pub use self::mcp_call::{LIST, effect_of};
pub use self::named_paths::readable_files;
pub use self::packages::{JAVA_TRUST_STORE, is_offline, wants_java_trust_store};
pub use self::paths::{Disk, Entry, Found, ResolvedPath, is_within, outermost};
pub use self::request::{Call, Origin, Request, WorkingDirectory};
pub use self::request_limits::{Operation, RequestLimits};
pub use self::sandbox_paths::resolve as resolve_in_sandbox;
pub use self::secret_paths::{SecretPaths, secret_paths_in_home};
pub use self::services::{ServiceGrant, services_of};
pub use self::shell::SESSION_SHELL;
pub use self::shell::read_committed;
pub use self::spec::{
    AUTHORITIES_FILE, Access, CREDENTIAL_FILE, Content, ExecAllowlist, Guards, HARNESS_FILE,
    OUTPUTS, OWN_FOLDER, PROFILE, PathRule, Protection, SHIMS, SOCKET, Spec, TMP, VAR_TMP,
    WatchedNames,
};
pub use self::stdin::{Offered, Stdin};
pub use self::user_site::{SECOND_PYTHON_BASE, user_site_folders};
pub use self::view::{SYSTEM_FOLDERS, View};
pub use self::wire_rules::{Changes, WireRules};
pub use self::workspace::Workspace;
