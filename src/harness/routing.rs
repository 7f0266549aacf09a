//! The settings that route each harness through wardsh, and turn its own shell off.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

#[derive(Clone, Copy, clap::ValueEnum)]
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
    pub settings: Value,
    /// The keys that lead to wardsh's own entry, which is replaced and not added to.
    pub server: &'static [&'static str],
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

    /// `argv` starts the MCP server. `variables` are those that it needs of the harness's
    /// environment, which some harnesses pass on only by name.
    pub fn wanted(self, home: &Path, argv: &[String], variables: &[String]) -> Vec<Wanted> {
        let folder = |variable: &str, default: &str| {
            std::env::var_os(variable)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
                .unwrap_or(home.join(default))
        };
        let wanted = |file, settings, server| Wanted { file, settings, server };
        let command = &argv[0];
        let args = &argv[1..];
        // A harness must be able to read its login, so only its own rules keep its file tools from that.
        let claude_read = |default: &str, name: &str| {
            format!("Read(/{})", folder("CLAUDE_CONFIG_DIR", default).join(name).display())
        };
        match self {
            Self::Claude => vec![
                wanted(
                    folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"),
                    json!({ "permissions": { "deny": [
                        "Bash", "Monitor", "PowerShell",
                        claude_read(".claude", ".credentials.json"), claude_read("", ".claude.json"),
                    ] } }),
                    &[],
                ),
                wanted(
                    folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
                    json!({ "mcpServers": { "wardsh": { "type": "stdio", "command": command, "args": args } } }),
                    &["mcpServers", "wardsh"],
                ),
            ],
            Self::Codex => {
                let server = json!({ "command": command, "args": args, "env_vars": variables, "enabled": true, "required": true,
                    "tool_timeout_sec": 660,
                    // wardsh has its own gate, and `codex exec` has nobody to ask.
                    "default_tools_approval_mode": "approve",
                });
                vec![wanted(
                    folder("CODEX_HOME", ".codex").join("config.toml"),
                    json!({ "features": { "shell_tool": false }, "mcp_servers": { "wardsh": server } }),
                    &["mcp_servers", "wardsh"],
                )]
            }
            Self::Gemini => {
                let env = Value::from_iter(variables.iter().map(|name| (name, format!("${name}"))));
                vec![
                    wanted(
                        home.join(".gemini/settings.json"),
                        json!({ "mcpServers": { "wardsh": { "command": command, "args": args, "env": env } } }),
                        &["mcpServers", "wardsh"],
                    ),
                    wanted(
                        home.join(".gemini/policies/wardsh.toml"),
                        json!({ "rule": [
                            { "toolName": "run_shell_command", "decision": "deny", "priority": 999 },
                            { "toolName": ["read_file", "read_many_files"], "argsPattern": "oauth_creds|mcp-oauth-tokens",
                              "decision": "deny", "priority": 999 },
                        ] }),
                        &[],
                    ),
                ]
            }
            Self::Opencode => {
                let folder = folder("XDG_CONFIG_HOME", ".config").join("opencode");
                let file = Some(folder.join("opencode.jsonc")).filter(|file| file.exists());
                let server = json!({ "type": "local", "command": argv, "enabled": true, "timeout": 660_000 });
                vec![wanted(
                    file.unwrap_or(folder.join("opencode.json")),
                    json!({ "permission": { "bash": "deny", "read": { "*opencode/*auth.json": "deny" } }, "mcp": { "wardsh": server } }),
                    &["mcp", "wardsh"],
                )]
            }
        }
    }
}
