//! The keys of `tools.toml`. `docs/registry.md` explains them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::action::Action;
use super::hosts::Network;
use super::values::{
    Location, Name, OneOrList, PathPattern, Pattern, Period, Repeat, Rule, Variable,
};

const DEFAULT_MAX_OUTPUT: NonZeroU32 = NonZeroU32::new(4000).unwrap();

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    pub version: Option<Spanned<i64>>,
    #[serde(default)]
    pub shell: Shell,
    #[serde(default)]
    pub paths: Paths,
    #[serde(default)]
    pub redact: Redact,
    #[serde(default)]
    pub credentials: BTreeMap<Name, Spanned<Credential>>,
    #[serde(default)]
    pub tools: BTreeMap<Name, Spanned<Tool>>,
    #[serde(default)]
    pub harnesses: BTreeMap<Name, Harness>,
    #[serde(default)]
    pub sandbox: Sandbox,
    #[serde(default)]
    pub ledger: Ledger,
    #[serde(default)]
    pub approval: Approval,
}

/// What `wardsh launch` gives the program of this name, beside what is built in for it.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Harness {
    pub env: BTreeMap<Variable, String>,
    pub pass_env: Vec<Spanned<Variable>>,
    pub readable: Vec<Location>,
    pub writable: Vec<Location>,
    /// By default "any".
    pub network: Option<Network>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Sandbox {
    /// What a machine without user namespaces may give up.
    pub accept: Vec<Weakening>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Weakening {
    /// The shell uses the machine's own loopback.
    SharedLoopback,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Ledger {
    /// The credential that holds a PostgreSQL URL. Without it the ledger is a local SQLite file.
    pub credential: Option<Spanned<Name>>,
    pub ca_file: Option<Location>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Approval {
    /// A command that tells a person of each new request.
    pub notify: Vec<String>,
    pub expires: Option<Period>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Shell {
    pub commands: OneOrList<Location>,
    pub deny: OneOrList<Rule>,
    pub not_denied: OneOrList<Name>,
    pub env: BTreeMap<Variable, String>,
    pub pass_env: Vec<Spanned<Variable>>,
    pub network: Network,
    pub max_output: NonZeroU32,
    pub timeout: Period,
    pub max_processes: NonZeroU32,
    pub max_open_files: NonZeroU32,
}

impl Default for Shell {
    fn default() -> Self {
        Self {
            commands: OneOrList::List(Location::try_from("@core".to_owned()).into_iter().collect()),
            deny: OneOrList::default(),
            not_denied: OneOrList::default(),
            env: BTreeMap::new(),
            pass_env: Vec::new(),
            network: Network::None,
            max_output: DEFAULT_MAX_OUTPUT,
            timeout: Period(Duration::from_secs(600)),
            max_processes: const { NonZeroU32::new(2048).unwrap() },
            max_open_files: const { NonZeroU32::new(8192).unwrap() },
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Paths {
    pub readable: Vec<Location>,
    pub writable: Vec<Location>,
    pub secret: Vec<PathPattern>,
    pub not_secret: Vec<PathPattern>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Redact {
    pub off: Vec<Class>,
    /// Each under the name for its placeholder.
    pub patterns: BTreeMap<Name, Pattern>,
}

/// The kinds of secret that are recognised by their look. Held values cannot be switched off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    Vendor,
    PrivateKey,
    Jwt,
    Header,
    Url,
    Assignment,
    Email,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    /// Several variables make one credential with a field for each.
    pub env: Option<OneOrList<Variable>>,
    pub file: Option<Location>,
    pub command: Option<Vec<String>>,
    /// One key of dotenv or JSON text.
    pub key: Option<String>,
    pub cache: Option<Period>,
    pub timeout: Option<Period>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub program: Option<Location>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub description: String,
    pub credential: Option<Spanned<Name>>,
    pub inject: Option<Inject>,
    #[serde(default)]
    pub env: BTreeMap<Variable, String>,
    #[serde(default)]
    pub pass_env: Vec<Spanned<Variable>>,
    #[serde(default)]
    pub network: Network,
    pub ca_file: Option<Location>,
    /// For `{basic}` in the template.
    #[serde(default)]
    pub user: String,
    /// With a placeholder: the paths that a read may POST to, and those that take GraphQL.
    #[serde(default)]
    pub read_posts: Vec<String>,
    #[serde(default)]
    pub graphql: Vec<String>,
    /// What each argument of a read must match, and what a read gets beside `env`.
    pub read_arguments: Option<String>,
    /// Arguments that end every read.
    #[serde(default)]
    pub read_args: Vec<String>,
    #[serde(default)]
    pub read_env: BTreeMap<Variable, String>,
    #[serde(default)]
    pub runs: OneOrList<Location>,
    #[serde(default)]
    pub readable: Vec<Location>,
    #[serde(default)]
    pub workspace: WorkspaceAccess,
    #[serde(default)]
    pub reads: OneOrList<Rule>,
    #[serde(default)]
    pub writes: OneOrList<Rule>,
    #[serde(default)]
    pub deny: OneOrList<Rule>,
    #[serde(default)]
    pub actions: BTreeMap<Name, Spanned<Action>>,
    #[serde(default)]
    pub repeat: Repeat,
    /// Whether its writes need a person's approval as well as `--confirm`.
    #[serde(default)]
    pub approval: bool,
    /// The exit statuses after which a write may or may not have happened.
    #[serde(default = "default_unknown_exits")]
    pub unknown_exits: Vec<u8>,
    #[serde(default = "yes")]
    pub stdin: bool,
    /// Copied from wardsh's own environment, never from the shell's.
    #[serde(default)]
    pub inherit_env: Vec<Spanned<Variable>>,
    #[serde(default)]
    pub value_flags: Vec<String>,
    #[serde(default)]
    pub plain_flags: Vec<String>,
    #[serde(default)]
    pub redact: Redact,
    #[serde(default = "default_max_output")]
    pub max_output: NonZeroU32,
    pub timeout: Option<Period>,
}

fn yes() -> bool {
    true
}

/// EX_TEMPFAIL, and what a script passes on when its child timed out or was killed.
fn default_unknown_exits() -> Vec<u8> {
    vec![75, 124, 137, 143]
}

fn default_max_output() -> NonZeroU32 {
    DEFAULT_MAX_OUTPUT
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inject {
    /// The variables that hold the value.
    #[serde(default)]
    pub env: OneOrList<Variable>,
    /// The variable that names a file with the value.
    pub file: Option<Variable>,
    /// Variables, each with the field that it holds.
    #[serde(default)]
    pub fields: BTreeMap<Variable, String>,
    /// Text around the value, such as a whole configuration file.
    pub template: Option<String>,
    /// Give the tool a stand-in, and put the value in on the wire.
    #[serde(default)]
    pub placeholder: bool,
    /// Where it goes then, if not into `Authorization`.
    pub header: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkspaceAccess {
    None,
    #[default]
    Read,
    Write,
}
