//! What the policy answers.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use super::again::Again;
use super::exec::ExecRules;
use super::frozen::Frozen;
use super::grant::Grant;
use super::guards::Files;
use super::request_limits::RequestLimits;
use super::services::ServiceGrant;
use super::spec::Spec;
use super::stdin::Stdin;
use super::wire_rules::WireRules;
use crate::failure::{Result, RuleRef};
use crate::registry::{Budget, Host, Redact, Repeat};

#[must_use]
pub enum Decision {
    /// A shell string, a shell command or a tool's read. It runs in a new sandbox.
    Run(Decided<Launch>),
    /// A tool's write, which only the write gate can launch.
    Write(Decided<Write>),
    /// A shell string for the persistent shell of an MCP connection.
    InSession {
        command: OsString,
        /// What to start if the connection has no shell yet.
        new_shell: Result<Decided<Launch>>,
    },
    /// An interactive bash or a harness. It lasts for as long as its user keeps it.
    OnTerminal(Decided<Launch>),
    /// A shell command. The shim that asked runs it where it is, with no credential.
    InCallersShell,
}

/// Something that the policy has decided. It can be read, but only the policy can make or change it.
pub struct Decided<T>(Box<T>);

impl<T> Decided<T> {
    pub(super) fn new(decided: T) -> Self {
        Self(Box::new(decided))
    }
}

impl<T> Deref for Decided<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// One program in one sandbox, and how the supervisor is to serve it.
pub struct Launch {
    pub spec: Spec,
    /// The tool's name; `None` for the shell and for a harness.
    pub tool: Option<String>,
    pub files: Files,
    /// Set if the program is an MCP server, which is started only if it is not running.
    pub mcp: Option<McpCall>,
    pub credential: Option<Grant>,
    /// The credentials that any of its programs may use through the gateway.
    pub services: Vec<ServiceGrant>,
    /// `None` for a harness, which may start anything.
    pub exec_rules: Option<ExecRules>,
    /// For a screened network. The gateway of any other always refuses those addresses.
    pub refuses_metadata: bool,
    pub takes_input: bool,
    pub timeout: Duration,
    pub max_output: usize,
    /// The tool's own settings, beside the registry's.
    pub redact: Redact,
    /// The authorities by which its hosts are verified, if not the system's.
    pub ca_file: Option<PathBuf>,
    /// What its programs find in `AUTHORITIES_FILE`.
    pub authorities: Option<Authorities>,
    /// Those of its hosts that get only GET and HEAD.
    pub downloads: Vec<Host>,
    /// With a placeholder, what the gateway lets it send.
    pub wire_rules: WireRules,
    /// The entry of the registry that allows it.
    pub rule: Option<RuleRef>,
}

#[derive(Clone)]
pub enum McpCall {
    List,
    /// Each parameter has a text for each time that it was given, or `None` if it had none.
    Tool {
        name: String,
        params: BTreeMap<String, Vec<Option<String>>>,
    },
}

impl Launch {
    /// The hosts whose connections go to the gateway.
    pub fn gateway_hosts(&self) -> Vec<Host> {
        let of_services = self.services.iter().flat_map(|service| &service.rules.hosts);
        let listed = self.spec.network().hosts();
        if self.spec.is_screened() { of_services.cloned().collect() } else { listed.to_vec() }
    }

    /// If it has, the gateway reads each of its requests.
    pub fn has_placeholder(&self) -> bool {
        self.credential.as_ref().is_some_and(|grant| grant.inject.placeholder)
    }
}

pub struct Write {
    pub launch: Launch,
    /// With `preview = "wire"`: the same program, which can change neither a file nor a host.
    pub dry_run: Option<Decided<Launch>>,
    /// For git: reads `OLD` and `^NEW`, and prints nothing if that update is a fast-forward.
    pub ancestry: Option<Decided<Launch>>,
    /// An action's own preview and check. Neither can write.
    pub preview: Option<Decided<Launch>>,
    pub check: Option<Decided<Launch>>,
    pub tool: String,
    pub action: Option<String>,
    /// The call as the ledger shows it.
    pub command: String,
    pub is_confirmed: bool,
    pub again: Again,
    pub needs_approval: bool,
    /// Set if a person must approve its words, rather than each request.
    pub frozen: Option<Frozen>,
    pub limits: RequestLimits,
    pub budget: Option<Budget>,
    /// The variables that the tool takes from its caller, which a person must see.
    pub passed_variables: Vec<(String, OsString)>,
    pub repeat: Repeat,
    pub unknown_exits: Option<Vec<u8>>,

    /// This and the fields below say what makes two writes the same.
    pub identity: Vec<OsString>,
    pub stdin: Stdin,
    pub is_stdin_shared: bool,
    /// The host's files behind the paths that the call names.
    pub files: Vec<PathBuf>,
    /// The folders that it names as such, if the agent can write to them.
    pub folders: Vec<PathBuf>,
    /// The covered paths in those folders, in order.
    pub covered: Vec<PathBuf>,
    /// The host's folder of the checkout that it runs in.
    pub checkout: Option<PathBuf>,
    /// Whether the write itself may change the files or the branch.
    pub changes_files: bool,
}

impl Write {
    /// Whether a person must approve each of its requests, rather than its words and files.
    pub fn is_approved_by_request(&self) -> bool {
        self.needs_approval && self.frozen.is_none()
    }
}

/// The certificate authorities that a sandbox is given.
#[derive(Clone, Debug, PartialEq)]
pub enum Authorities {
    /// The one that the gateway makes for this call, in order to swap a placeholder or check downloads.
    Gateway,
    File(PathBuf),
}
