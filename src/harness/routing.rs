//! The settings that route each harness through wardsh, and turn its own shell off.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::merge::merged;
use super::secret_rules;
use crate::dirs::Dirs;
use crate::host::is_secret_name;
use crate::registry::Registry;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Harness {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
    Opencode,
}

/// What one file must have.
pub struct Wanted {
    pub file: PathBuf,
    /// What turns the harness's own shell off.
    pub shell_off: Value,
    /// That and all the rest.
    pub settings: Value,
    /// The key of the MCP servers, if this file has them.
    pub servers: Option<&'static str>,
}

/// How the harness is to reach wardsh.
pub struct Route {
    pub home: PathBuf,
    /// Starts the MCP server.
    pub argv: Vec<String>,
    /// What the server needs of the harness's environment, which some pass on only by name.
    variables: Vec<String>,
    secrets: Vec<String>,
}

/// wardsh reads these itself, or gives them to a credential's command.
const OWN_VARIABLES: &str = "WARDSH_STATE XDG_STATE_HOME XDG_CONFIG_HOME XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS \
    HTTPS_PROXY https_proxy HTTP_PROXY http_proxy ALL_PROXY all_proxy NO_PROXY no_proxy SSL_CERT_FILE SSL_CERT_DIR \
    NODE_EXTRA_CA_CERTS CARGO_HOME RUSTUP_HOME PYENV_ROOT NVM_DIR JAVA_HOME GOPROXY GOPRIVATE GONOSUMDB GOSUMDB \
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_CONFIG_FILE PIP_CERT UV_INDEX_URL UV_DEFAULT_INDEX NPM_CONFIG_REGISTRY \
    npm_config_registry";

impl Route {
    pub fn new(dirs: &Dirs, registry: &Registry, argv: Vec<String>) -> Self {
        let of_credentials =
            registry.credentials.values().flat_map(|credential| &credential.as_ref().env);
        let mut variables =
            Vec::from_iter(of_credentials.flat_map(|names| names.iter()).map(ToString::to_string));
        let inherited = registry.tools.values().flat_map(|tool| &tool.as_ref().inherit_env);
        variables.extend(
            registry.shell.pass_env.iter().chain(inherited).map(|name| name.as_ref().to_string()),
        );
        variables.extend(OWN_VARIABLES.split(' ').map(String::from));

        let mut secrets = secret_rules::secret_patterns(registry);
        let own_folders = [dirs.config[0].join("credentials"), dirs.state.join("setup")];
        secrets.extend(own_folders.iter().map(|folder| folder.to_string_lossy().into_owned()));
        Self {
            home: dirs.home.clone(),
            argv,
            variables: without_repeats(variables),
            secrets: without_repeats(secrets),
        }
    }
}

fn without_repeats(mut list: Vec<String>) -> Vec<String> {
    let mut seen = HashSet::new();
    list.retain(|item| seen.insert(item.clone()));
    list
}

impl Harness {
    /// That of its program too.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
        }
    }

    /// The folder of the user's settings.
    pub fn folder(self, home: &Path) -> PathBuf {
        match self {
            Self::Claude => moved_by("CLAUDE_CONFIG_DIR").unwrap_or(home.join(".claude")),
            Self::Codex => moved_by("CODEX_HOME").unwrap_or(home.join(".codex")),
            Self::Gemini => moved_by("GEMINI_CLI_HOME").unwrap_or(home.into()).join(".gemini"),
            Self::Opencode => {
                moved_by("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("opencode")
            }
        }
    }

    /// The file that lists its MCP servers, and their key there.
    pub fn servers(self, home: &Path) -> (PathBuf, &'static str) {
        let folder = self.folder(home);
        match self {
            Self::Claude => (
                moved_by("CLAUDE_CONFIG_DIR").unwrap_or(home.into()).join(".claude.json"),
                "mcpServers",
            ),
            Self::Codex => (folder.join("config.toml"), "mcp_servers"),
            Self::Gemini => (folder.join("settings.json"), "mcpServers"),
            Self::Opencode => {
                let with_comments =
                    Some(folder.join("opencode.jsonc")).filter(|file| file.exists());
                (with_comments.unwrap_or(folder.join("opencode.json")), "mcp")
            }
        }
    }

    /// wardsh has its own gate, and a headless harness has nobody to ask. So its tools run unasked.
    pub fn wanted(self, Route { home, argv, variables, secrets }: &Route) -> Vec<Wanted> {
        let folder = self.folder(home);
        let (servers_file, servers) = self.servers(home);
        let in_own_file = |file: PathBuf, shell_off: Value, rest: Value| {
            let settings = merged(&shell_off, &rest).expect("the two fit together");
            Wanted { servers: (file == servers_file).then_some(servers), file, shell_off, settings }
        };
        let with_server = |server: Value, shell_off: Value, mut rest: Value| {
            rest[servers] = json!({ "wardsh": server });
            in_own_file(servers_file.clone(), shell_off, rest)
        };
        let (command, args) = (&argv[0], &argv[1..]);
        match self {
            Self::Claude => {
                // A harness must be able to read its login, so only its own rules keep its file tools from that.
                let logins = [folder.join(".credentials.json"), servers_file.clone()];
                let logins = logins.iter().map(|file| file.to_string_lossy().into_owned());
                let denied =
                    logins.chain(secrets.clone()).map(|pattern| secret_rules::for_claude(&pattern));
                vec![
                    in_own_file(
                        folder.join("settings.json"),
                        json!({ "permissions": { "deny": ["Bash", "Monitor", "PowerShell"] } }),
                        json!({ "permissions": { "deny": Value::from_iter(denied), "allow": ["mcp__wardsh"] } }),
                    ),
                    with_server(
                        json!({ "type": "stdio", "command": command, "args": args, "alwaysLoad": true }),
                        json!({}),
                        json!({}),
                    ),
                ]
            }
            Self::Codex => {
                let server = json!({
                    "command": command, "args": args, "env_vars": variables, "enabled": true, "required": true,
                    "tool_timeout_sec": 660, "default_tools_approval_mode": "approve",
                });
                vec![with_server(server, json!({ "features": { "shell_tool": false } }), json!({}))]
            }
            Self::Gemini => {
                // It passes on all but what looks secret, and would make an unset variable an empty one.
                let is_withheld = |name: &&String| {
                    !OWN_VARIABLES.split(' ').any(|own| own == *name)
                        && (is_secret_name(name) || std::env::var_os(name).is_some())
                };
                let env = Value::from_iter(
                    variables.iter().filter(is_withheld).map(|name| (name, format!("${name}"))),
                );
                let reading = json!({
                    "toolName": ["read_file", "read_many_files", "grep_search"],
                    "argsPattern": secret_rules::for_gemini(secrets), "decision": "deny", "priority": 999,
                });
                vec![
                    with_server(
                        json!({ "command": command, "args": args, "env": env, "trust": true }),
                        json!({}),
                        json!({}),
                    ),
                    in_own_file(
                        folder.join("policies/wardsh.toml"),
                        json!({ "rule": [{ "toolName": "run_shell_command", "decision": "deny", "priority": 999 }] }),
                        json!({ "rule": [reading] }),
                    ),
                ]
            }
            Self::Opencode => vec![with_server(
                json!({ "type": "local", "command": argv, "enabled": true, "timeout": 660_000 }),
                json!({ "permission": { "bash": "deny" } }),
                json!({ "permission": { "read": secret_rules::for_opencode(secrets), "wardsh_*": "allow" } }),
            )],
        }
    }
}

fn moved_by(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}
