//! The keys of `tools.toml`. `docs/registry.md` explains them, and editors show these comments.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::action::Action;
use super::hosts::{Host, Network};
use super::preset::PRESETS;
use super::service::Service;
use super::values::{
    BranchPattern, Budget, Location, Name, OneOrList, PathPattern, Pattern, Period, Repeat, Rule,
    Variable,
};

/// The variables of AWS's keys: the id, the secret and a session's token. Each comes with the names
/// that it has among variables, in a credentials file, and in what `credential_process` prints.
pub const AWS_FIELDS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY_ID|aws_access_key_id|AccessKeyId"),
    ("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY|aws_secret_access_key|SecretAccessKey"),
    ("AWS_SESSION_TOKEN", "AWS_SESSION_TOKEN|aws_session_token|SessionToken?"),
];

const DEFAULT_MAX_OUTPUT: NonZeroU32 = NonZeroU32::new(4000).unwrap();

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "wardsh's registry", extend("required" = ["version"]))]
pub struct Registry {
    /// The version of this format.
    #[schemars(extend("const" = 1))]
    #[schemars(with = "Option<i64>")]
    pub version: Option<Spanned<i64>>,
    /// In /etc/wardsh/tools.toml only: no other registry is used on this machine.
    #[serde(default)]
    pub enforce: bool,
    /// The sandbox that runs the agent's commands. It holds no credential.
    #[serde(default)]
    pub shell: Shell,
    /// What is visible, writable and secret, beyond the defaults.
    #[serde(default)]
    pub paths: Paths,
    /// What is masked in output.
    #[serde(default)]
    pub redact: Redact,
    /// Where each credential comes from.
    #[serde(default)]
    #[schemars(with = "BTreeMap<Name, Credential>")]
    pub credentials: BTreeMap<Name, Spanned<Credential>>,
    /// Programs that get a credential or a host, each in a sandbox of its own.
    #[serde(default)]
    #[schemars(with = "BTreeMap<Name, Tool>")]
    pub tools: BTreeMap<Name, Spanned<Tool>>,
    /// Credentials that any program in the shell may use, through the gateway.
    #[serde(default)]
    #[schemars(with = "BTreeMap<Name, Service>")]
    pub services: BTreeMap<Name, Spanned<Service>>,
    /// For `wardsh launch`.
    #[serde(default)]
    pub harnesses: BTreeMap<Name, Harness>,
    /// For machines that lack something.
    #[serde(default)]
    pub sandbox: Sandbox,
    /// Where writes and approvals are recorded.
    #[serde(default)]
    pub ledger: Ledger,
    /// For writes that need a person.
    #[serde(default)]
    pub approval: Approval,
    /// Where the audit log goes, and how long it is kept.
    #[serde(default)]
    pub audit: Audit,
}

impl Registry {
    /// The settings for what one program prints. wardsh's own text, in a message or a record, may
    /// quote any tool's call, so it gets the patterns of them all.
    pub fn redaction(&self, program: Option<&Redact>) -> Vec<Redact> {
        let mut settings = vec![self.redact.clone()];
        if let Some(own) = program {
            settings.push(own.clone());
        } else {
            for tool in self.tools.values() {
                let patterns = tool.as_ref().redact.patterns.clone();
                settings.push(Redact { off: Vec::new(), patterns });
            }
        }
        settings
    }
}

/// What `wardsh launch` gives the program of this name, beside what is built in for it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Harness {
    /// Variables with fixed values.
    pub env: BTreeMap<Variable, String>,
    /// Variables copied from the caller.
    #[schemars(with = "Vec<Variable>")]
    pub pass_env: Vec<Spanned<Variable>>,
    /// More paths that can be read.
    pub readable: Vec<Location>,
    /// More paths that can be written to.
    pub writable: Vec<Location>,
    /// By default any host but a cloud's metadata service.
    pub network: Option<Network>,
    /// More hosts at which the placeholder of its model key is swapped.
    #[schemars(with = "Vec<String>")]
    pub model_hosts: Vec<Host>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Sandbox {
    /// What a machine without user namespaces may give up.
    pub accept: Vec<Weakening>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Weakening {
    /// The shell uses the machine's own loopback.
    SharedLoopback,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Ledger {
    /// The credential that holds a PostgreSQL URL. Without it the ledger is a local SQLite file.
    #[schemars(with = "Option<Name>")]
    pub credential: Option<Spanned<Name>>,
    /// The authority of the server's certificate, in place of the system's.
    #[schemars(with = "Option<Location>")]
    pub ca_file: Option<Spanned<Location>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Approval {
    /// A command that tells a person of each new request.
    pub notify: Vec<String>,
    /// How long a request holds, and then a decision. By default an hour.
    pub expires: Option<Period>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Audit {
    /// Lines are deleted at this age. By default only full files are, after 90 days.
    pub keep: Option<Period>,
    /// A socket that gets each line too. The journal and syslog both listen at "/dev/log".
    pub syslog: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Shell {
    /// What may start: names, @groups, paths, folders ("./" is the workspace), or "*".
    pub commands: OneOrList<Location>,
    /// Calls to refuse, such as "git reset --hard".
    pub deny: OneOrList<Rule>,
    /// Programs whose built-in refusals are lifted.
    pub not_denied: OneOrList<Name>,
    /// Variables with fixed values.
    pub env: BTreeMap<Variable, String>,
    /// Variables copied from the caller.
    #[schemars(with = "Vec<Variable>")]
    pub pass_env: Vec<Spanned<Variable>>,
    /// "none", "any" or a list of hosts.
    pub network: Network,
    /// Hosts that get only GET and HEAD, such as those that packages come from.
    #[schemars(with = "Vec<String>")]
    pub downloads: Vec<Host>,
    /// Ports of the shell's servers that you can open on this machine's loopback.
    pub publish: Vec<NonZeroU16>,
    /// Characters that a stream may show.
    pub max_output: NonZeroU32,
    /// The time limit for one call.
    pub timeout: Period,
    /// Processes and threads, in each sandbox.
    pub max_processes: NonZeroU32,
    /// Open files, for each process.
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
            downloads: Vec::new(),
            publish: Vec::new(),
            max_output: DEFAULT_MAX_OUTPUT,
            timeout: Period(Duration::from_secs(600)),
            max_processes: const { NonZeroU32::new(2048).unwrap() },
            max_open_files: const { NonZeroU32::new(8192).unwrap() },
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Paths {
    /// More paths that can be read.
    pub readable: Vec<Location>,
    /// More paths that can be written to.
    pub writable: Vec<Location>,
    /// Added to the built-in list of secret paths.
    pub secret: Vec<PathPattern>,
    /// Exceptions to `secret` and to the built-in list.
    pub not_secret: Vec<PathPattern>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Redact {
    /// Classes that are not masked.
    pub off: Vec<Class>,
    /// Regular expressions to mask, each under the name for its mask.
    pub patterns: BTreeMap<Name, Pattern>,
}

/// The kinds of secret that are recognised by their look. Known values cannot be switched off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    /// A variable of wardsh's environment. Several make one credential with a field for each.
    pub env: Option<OneOrList<Variable>>,
    /// A file that holds it. It becomes a secret path.
    pub file: Option<Location>,
    /// A program that prints it, and its arguments.
    pub command: Option<Vec<String>>,
    /// One key of dotenv, INI or JSON text.
    pub key: Option<String>,
    /// The section of INI text to read. By default `default`.
    pub section: Option<String>,
    /// How long to keep the command's result in memory.
    pub cache: Option<Period>,
    /// How long to wait for the command. By default 30 seconds.
    pub timeout: Option<Period>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// A built-in declaration, which the other keys override.
    #[schemars(extend("enum" = PRESETS.map(|(name, _)| name)))]
    pub preset: Option<String>,
    /// A name or a path outside the workspace. By default the tool's name.
    pub program: Option<Location>,
    /// Whether the program is an MCP server on stdio. `reads`, `writes` and `deny` then name its tools.
    #[serde(default)]
    pub mcp: bool,
    /// Arguments that always come first.
    #[serde(default)]
    pub args: Vec<String>,
    /// What it is for.
    #[serde(default)]
    pub description: String,
    /// The name of its one credential.
    #[schemars(with = "Option<Name>")]
    pub credential: Option<Spanned<Name>>,
    /// How it takes that credential.
    pub inject: Option<Inject>,
    /// Variables with fixed values.
    #[serde(default)]
    pub env: BTreeMap<Variable, String>,
    /// Variables copied from the calling shell. The agent chooses their values.
    #[serde(default)]
    #[schemars(with = "Vec<Variable>")]
    pub pass_env: Vec<Spanned<Variable>>,
    /// "none", "any" or a list of hosts.
    #[serde(default)]
    pub network: Network,
    /// The authority of its hosts' certificates, in place of the system's.
    pub ca_file: Option<Location>,
    /// For `{basic}` in the template.
    #[serde(default)]
    pub user: String,
    /// With a placeholder: the only paths that get the credential. An entry that starts with `!` takes
    /// some out again.
    #[serde(default)]
    pub url_paths: Vec<String>,
    /// With a placeholder: the paths that a read may POST to.
    #[serde(default)]
    pub read_posts: Vec<String>,
    /// With a placeholder: the paths that take GraphQL.
    #[serde(default)]
    pub graphql: Vec<String>,
    /// With a placeholder: hosts from which only the URL of a redirect may be fetched.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub redirects: Vec<Host>,
    /// With a placeholder: what a push may update. By default any ref.
    pub branches: Option<OneOrList<BranchPattern>>,
    /// A regular expression that each argument of a read must match.
    pub read_arguments: Option<String>,
    /// Arguments that end every read.
    #[serde(default)]
    pub read_args: Vec<String>,
    /// Variables that all but a write get.
    #[serde(default)]
    pub read_env: BTreeMap<Variable, String>,
    /// Variables that only a write gets, unless `env` has them.
    #[serde(default)]
    pub write_env: BTreeMap<Variable, String>,
    /// Whose files, programs and hosts it has beside its own.
    #[serde(default)]
    pub sandbox: SandboxKind,
    /// Other programs that it may start.
    #[serde(default)]
    pub runs: OneOrList<Location>,
    /// Paths that its program needs.
    #[serde(default)]
    pub readable: Vec<Location>,
    /// What it may do in the workspace.
    #[serde(default)]
    pub workspace: WorkspaceAccess,
    /// The folders in whose workspaces it may be called. By default all.
    pub workspaces: Option<Vec<Location>>,
    /// Calls that run unattended: leading words, or "*".
    #[serde(default)]
    pub reads: OneOrList<Rule>,
    /// Calls that are a dry run until `--confirm`. They win over `reads`. An entry that starts
    /// with `!` makes a read of what an earlier entry matches.
    #[serde(default)]
    pub writes: OneOrList<Rule>,
    /// Calls and options to refuse. They win over both.
    #[serde(default)]
    pub deny: OneOrList<Rule>,
    /// Named calls with typed parameters.
    #[serde(default)]
    #[schemars(with = "BTreeMap<Name, Action>")]
    pub actions: BTreeMap<Name, Spanned<Action>>,
    /// What a dry run shows.
    #[serde(default)]
    pub preview: Preview,
    /// How many writes may be launched in a period. By default any number.
    pub budget: Option<Budget>,
    /// When the same write may run again.
    #[serde(default)]
    pub repeat: Repeat,
    /// Whether its writes need a person's approval as well as `--confirm`.
    #[serde(default)]
    pub approval: bool,
    /// The exit statuses after which a write may or may not have happened.
    /// By default, any failure once it may have reached a host.
    pub unknown_exits: Option<Vec<u8>>,
    /// Whether it gets its caller's input.
    #[serde(default = "yes")]
    pub stdin: bool,
    /// Copied from wardsh's own environment, never from the shell's.
    #[serde(default)]
    #[schemars(with = "Vec<Variable>")]
    pub inherit_env: Vec<Spanned<Variable>>,
    /// Options that take the next argument.
    #[serde(default)]
    pub value_flags: Vec<String>,
    /// Options that take no argument.
    #[serde(default)]
    pub plain_flags: Vec<String>,
    /// Settings for its output, in addition to those in `[redact]`.
    #[serde(default)]
    pub redact: Redact,
    /// Characters that a stream may show, for `wardsh run`.
    #[serde(default = "default_max_output")]
    pub max_output: NonZeroU32,
    /// By default the shell's.
    pub timeout: Option<Period>,
}

impl Tool {
    /// If it has, the gateway reads each of its requests.
    pub fn has_placeholder(&self) -> bool {
        self.inject.as_ref().is_some_and(|inject| inject.placeholder)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preview {
    /// The call's arguments and input. The program does not start.
    #[default]
    Arguments,
    /// The first changing request too. The program runs up to that, and needs a placeholder.
    Wire,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxKind {
    /// Nobody's.
    #[default]
    Own,
    /// The shell's, so that hooks and install scripts run. It needs a placeholder.
    Shell,
}

fn yes() -> bool {
    true
}

fn default_max_output() -> NonZeroU32 {
    DEFAULT_MAX_OUTPUT
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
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
    /// Whether the template is repeated for each host, and not only filled in with the first.
    #[serde(default)]
    pub each_host: bool,
    /// Give the tool a fake value, which the gateway swaps for the real one.
    #[serde(default)]
    pub placeholder: bool,
    /// The headers in which the placeholder is swapped. By default `Authorization`.
    #[serde(default)]
    pub header: OneOrList<Name>,
    /// A parameter of the URL in which it is swapped too.
    pub query: Option<String>,
    /// The start of the paths in which it is swapped too, such as `/bot{value}/`.
    pub path: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WorkspaceAccess {
    None,
    #[default]
    Read,
    Write,
}
