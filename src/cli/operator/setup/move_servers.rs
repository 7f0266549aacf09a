//! Moves a harness's other MCP servers behind wardsh, with their tokens.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use crate::cli::call::block_on;
use crate::cli::operator::registry_file::RegistryFile;
use crate::cli::startup::Startup;
use crate::config_file;
use crate::harness::Server;
use crate::host::{holds_secret, is_secret_name};
use crate::redact::Redactor;
use crate::supervisor::{Supervisor, server_tools};

pub struct Moved {
    pub tool: String,
    /// The registry's keys, with the new tool.
    pub keys: Value,
    /// The file with its tokens, which has been written, and that file's text.
    pub credential: Option<(PathBuf, String)>,
}

/// Whether `settings` allow, deny or switch off the server `name`, or any of its tools.
pub fn has_rules_for(name: &str, settings: &Value) -> bool {
    let starts = [format!("mcp__{name}"), format!("mcp_{name}_"), format!("{name}_")];
    let is_rule = |text: &str| starts.iter().any(|start| text.starts_with(start));
    match settings {
        Value::String(text) => text == name || is_rule(text),
        Value::Array(items) => items.iter().any(|item| has_rules_for(name, item)),
        // A server's own entry.
        Value::Object(members) if members.contains_key("command") => false,
        Value::Object(members) => members.iter().any(|(key, member)| {
            // Gemini CLI starts only the servers in that list.
            key == "mcp" && member["allowed"].is_array()
                || is_rule(key)
                || has_rules_for(name, member)
        }),
        _ => false,
    }
}

/// Declares `server` beside `keys`, and tries it. An error says why it stays with the harness.
pub fn try_to_move(
    server: &Server,
    keys: &Value,
    registry: &RegistryFile,
    startup: &Startup,
) -> Result<Moved, String> {
    if let Some(key) = &server.unusual_key {
        return Err(format!("wardsh has nothing for its `{key}`"));
    }
    let line = server.argv.join(" ");
    if Redactor::default().whole(&line) != line {
        return Err("its arguments have a secret in them. Put that into a variable".into());
    }
    if let Some((name, _)) =
        server.env.iter().find(|(name, value)| is_secret_name(name) && value.is_empty())
    {
        return Err(format!("its {name} is not set here"));
    }
    let moved = declare(server, keys, startup)?;
    let tried = try_it(&moved, registry, startup);
    if let Some((file, _)) = moved.credential.as_ref().filter(|_| tried.is_err()) {
        let _ = std::fs::remove_file(file);
    }
    tried.map(|()| moved)
}

fn declare(server: &Server, keys: &Value, startup: &Startup) -> Result<Moved, String> {
    // In the shell, a tool takes the place of any program with its name.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let file_of =
        |name: &str| startup.invocation.dirs.config[0].join(format!("credentials/{name}.json"));
    let is_free = |name: &String| {
        keys["tools"][name].is_null()
            && keys["credentials"][name].is_null()
            && !file_of(name).exists()
            && std::env::split_paths(&path).all(|folder| !folder.join(name).exists())
    };
    let plain = server.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let name = [plain.clone(), format!("{plain}-mcp")]
        .into_iter()
        .find(is_free)
        .ok_or("its name is taken")?;

    let is_secret =
        |(name, value): &(&String, &String)| is_secret_name(name) || holds_secret(name, value);
    let (secrets, settings): (Vec<_>, Vec<_>) = server.env.iter().partition(is_secret);
    let as_object = |pairs: &[(&String, &String)]| {
        Map::from_iter(pairs.iter().map(|&(name, value)| (name.clone(), json!(value))))
    };
    // It had all of this before. Nobody knows yet which of its tools only read.
    let mut tool = json!({
        "mcp": true, "program": server.argv[0], "args": server.argv[1..],
        "runs": "*", "network": "any", "workspace": "write", "writes": "*",
    });
    if !settings.is_empty() {
        tool["env"] = as_object(&settings).into();
    }
    let mut keys = keys.clone();
    let mut credential = None;
    if !secrets.is_empty() {
        let file = file_of(&name);
        let text = format!("{:#}\n", Value::from(as_object(&secrets)));
        config_file::replace(&file, &text)
            .map_err(|cause| format!("cannot write {}: {cause}", file.display()))?;
        let fields = Vec::from_iter(secrets.iter().map(|&(name, _)| (name, name)));
        tool["credential"] = json!(name);
        tool["inject"] = json!({ "fields": as_object(&fields) });
        keys["credentials"][&name] = json!({ "file": file });
        credential = Some((file, text));
    }
    keys["tools"][&name] = tool;
    Ok(Moved { tool: name, keys, credential })
}

fn try_it(moved: &Moved, registry: &RegistryFile, startup: &Startup) -> Result<(), String> {
    let listed = registry.text_with(&moved.keys).and_then(|(_, mut registry)| {
        registry.tools.retain(|name, _| **name == *moved.tool);
        let supervisor = Supervisor::new(startup.host_for(registry)?);
        block_on(async { Ok(server_tools::list(supervisor, false).await) })
    });
    match listed.map_err(|failure| failure.message)?.remove(&moved.tool) {
        Some(Err(cause)) => {
            Err(format!("it does not start in a sandbox: {}", cause.trim_start_matches("wardsh: ")))
        }
        _ => Ok(()),
    }
}
