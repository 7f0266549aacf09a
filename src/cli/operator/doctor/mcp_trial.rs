//! Starts wardsh's MCP server just as a harness's settings say, and makes a call.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::cli::call::block_on;
use crate::credential;
use crate::failure::{Cannot, Failure, Result};
use crate::harness::Server;
use crate::host::holds_secret;
use crate::redact::{KnownSecrets, Redactor, Rules};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BYTES: u64 = 1 << 20;

/// Where its shell runs.
pub fn working_directory(server: &Server) -> std::result::Result<PathBuf, String> {
    let asked = block_on(async {
        let mut child = command(server).spawn().cannot(format_args!("start {}", server.argv[0]))?;
        let answer =
            tokio::time::timeout(TIMEOUT, ask(&mut child)).await.cannot("get an answer")?;
        // It ends by itself once its input has, and then cleans up.
        let _ = tokio::time::timeout(TIMEOUT, child.wait()).await;
        answer
    });
    // The settings may start any program, and people pass this report on.
    let mut secrets = KnownSecrets::default();
    for (name, value) in server.env.iter().filter(|(name, value)| holds_secret(name, value)) {
        // One that is too short is left to the heuristics.
        let _ = secrets.add(name, &credential::Value::new(value.clone().into_bytes()));
    }
    asked.map_err(|failure| Redactor::new(Rules::default(), secrets.into()).whole(failure.message))
}

fn command(server: &Server) -> Command {
    let mut command = Command::new(&server.argv[0]);
    if let Some(names) = server.inherits_only {
        command
            .env_clear()
            .envs(names.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    }
    command.args(&server.argv[1..]).envs(&server.env).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

async fn ask(child: &mut Child) -> Result<PathBuf> {
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "doctor", "version": "1" } });
    let messages = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": "shell", "arguments": { "command": "pwd" } } }),
    ];
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Failure::error("it has no streams"));
    };
    // If it has ended already, its stderr says why.
    let _ =
        stdin.write_all(messages.map(|message| format!("{message}\n")).concat().as_bytes()).await;
    let mut lines = BufReader::new(stdout.take(MAX_BYTES)).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let reply: Value = serde_json::from_str(&line).unwrap_or_default();
        let result = &reply["result"];
        if reply["id"] == 2 {
            return match result["structuredContent"]["stdout"]
                .as_str()
                .filter(|_| result["isError"] == false)
            {
                Some(folder) => Ok(folder.trim_end().into()),
                None => Err(Failure::error(format!(
                    "it answered: {}",
                    result["content"][0]["text"].as_str().unwrap_or(&line).trim()
                ))),
            };
        }
    }
    let mut last_words = String::new();
    let _ = stderr.take(MAX_BYTES).read_to_string(&mut last_words).await;
    Err(Failure::error(format!("it ended with no answer: {}", last_words.trim())))
}
