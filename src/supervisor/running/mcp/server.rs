//! An MCP server in a sandbox that lasts from call to call.

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::task::JoinHandle;

use super::connection::{Broken, Connection};
use crate::failure::{Failure, Result};
use crate::policy::{self, Environment, McpCall};
use crate::redact::Redactor;
use crate::registry::{ServerTool, Tool};
use crate::supervisor::running::sandbox::RunningSandbox;

const PROTOCOL_VERSION: &str = "2025-06-18";
const MAX_TOOLS: usize = 10_000;
const MAX_LAST_WORDS: usize = 1000;
/// For the rest of its stderr, once it has been ended.
const LAST_WORDS_TIME: Duration = Duration::from_secs(1);

/// Dropping it ends the server.
pub struct Server {
    pub sandbox: RunningSandbox,
    /// That of its spec. A call with another one needs another server.
    env: Environment,
    connection: Connection,
    is_greeted: bool,
    tools: Vec<ServerTool>,
    last_words: JoinHandle<Vec<u8>>,
}

/// The supervisor's ends of a server's streams.
pub struct Pipes {
    stdin: pipe::Sender,
    stdout: pipe::Receiver,
    stderr: pipe::Receiver,
}

/// What a call prints. It has not been redacted yet.
pub struct Reply {
    pub text: String,
    pub is_error: bool,
}

impl From<Broken> for Failure {
    fn from(Broken(what): Broken) -> Self {
        Self::error(what)
    }
}

impl Pipes {
    /// Also returns the server's ends.
    pub fn open() -> io::Result<(Self, Vec<(RawFd, OwnedFd)>)> {
        let (stdin, its_stdin) = pipe::pipe()?;
        let (its_stdout, stdout) = pipe::pipe()?;
        let (its_stderr, stderr) = pipe::pipe()?;
        let descriptors = vec![
            (0, its_stdin.into_blocking_fd()?),
            (1, its_stdout.into_blocking_fd()?),
            (2, its_stderr.into_blocking_fd()?),
        ];
        Ok((Self { stdin, stdout, stderr }, descriptors))
    }
}

/// An error of any method but `request_for` completes "the server …", which must then be ended.
impl Server {
    /// `redactor` is for its stderr.
    pub fn new(
        sandbox: RunningSandbox,
        env: Environment,
        pipes: Pipes,
        redactor: Redactor,
    ) -> Self {
        Self {
            sandbox,
            env,
            connection: Connection::new(pipes.stdin, pipes.stdout),
            is_greeted: false,
            tools: Vec::new(),
            last_words: tokio::spawn(last_words(pipes.stderr, redactor)),
        }
    }

    pub fn can_serve(&self, env: &Environment) -> bool {
        self.env == *env && !self.connection.has_ended()
    }

    /// Greets a new server, and asks for its tools unless it is known to have the one that is wanted.
    pub async fn prepare(&mut self, wanted: &McpCall) -> Result<()> {
        if !std::mem::replace(&mut self.is_greeted, true) {
            let client = json!({ "name": "wardsh", "version": env!("CARGO_PKG_VERSION") });
            let params = json!({ "protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": client });
            self.require("initialize", params).await?;
            self.connection.notify("notifications/initialized");
        }
        if matches!(wanted, McpCall::Tool { name, .. } if self.tool(name).is_some()) {
            return Ok(());
        }
        self.tools.clear();
        let mut params = json!({});
        while self.tools.len() <= MAX_TOOLS {
            let mut page = self.require("tools/list", params).await?;
            let listed = page.get_mut("tools").map(Value::take).unwrap_or_default();
            let listed: Vec<ServerTool> = serde_json::from_value(listed)
                .or(Err(Broken("sent a list of tools that is malformed")))?;
            self.tools.extend(listed);
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(()) };
            params = json!({ "cursor": cursor });
        }
        Err(Broken("lists over 10,000 tools").into())
    }

    /// The parameters of the request for `wanted`, if that needs one. An error is the caller's fault.
    pub fn request_for(&self, wanted: &McpCall) -> Result<Option<Value>> {
        let McpCall::Tool { name, params } = wanted else { return Ok(None) };
        let tool = self.tool(name).ok_or_else(|| {
            Failure::not_found(format!(
                "the server has no tool `{name}`. {} has its tools",
                policy::LIST
            ))
        })?;
        let arguments = tool.arguments(params).map_err(|fault| {
            Failure::refused(format_args!("{name}: {fault}. Usage: {name} {}", tool.usage()))
        })?;
        Ok(Some(json!({ "name": name, "arguments": arguments })))
    }

    /// Those of its tools that `declared` allows, as JSON.
    pub fn listing(&self, declared: &Tool) -> Reply {
        let allowed = |tool: &ServerTool| {
            Some(ServerTool { effect: policy::effect_of(declared, &tool.name)?.0, ..tool.clone() })
        };
        let allowed = Vec::from_iter(self.tools.iter().filter_map(allowed));
        Reply { text: format!("{}\n", json!(allowed)), is_error: false }
    }

    pub async fn call(&mut self, request: Value) -> Result<Reply> {
        Ok(match self.connection.ask("tools/call", request).await? {
            Ok(result) => Reply { text: text_of(&result), is_error: result["isError"] == true },
            Err(message) => Reply { text: message + "\n", is_error: true },
        })
    }

    /// Returns the end of its stderr, redacted.
    pub async fn stop(self) -> String {
        self.sandbox.stop().await;
        let said = tokio::time::timeout(LAST_WORDS_TIME, self.last_words).await;
        let said = said.ok().and_then(|said| said.ok()).unwrap_or_default();
        String::from_utf8_lossy(&said).trim().to_owned()
    }

    fn tool(&self, name: &str) -> Option<&ServerTool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    async fn require(&mut self, method: &str, params: Value) -> Result<Value> {
        let answer = self.connection.ask(method, params).await?;
        answer.map_err(|message| Failure::error(format!("refused `{method}`: {message}")))
    }
}

/// Each block ends a line. One that is no text, such as an image, is shown as JSON.
fn text_of(result: &Value) -> String {
    let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    let mut text = String::new();
    for block in blocks.iter().chain(result.get("structuredContent").filter(|_| blocks.is_empty()))
    {
        match block["text"].as_str().filter(|_| block["type"] == "text") {
            Some(plain) => text += plain,
            None => text += &block.to_string(),
        }
        if !text.ends_with('\n') {
            text.push('\n');
        }
    }
    text
}

/// It is cut only after it has been redacted, since a part of a secret would not be recognised.
async fn last_words(mut stderr: pipe::Receiver, mut redactor: Redactor) -> Vec<u8> {
    let mut said = Vec::new();
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        said.drain(..said.len().saturating_sub(MAX_LAST_WORDS));
        said.extend(redactor.push(&buffer[..length]).bytes());
    }
    said.extend(redactor.finish(&[]).bytes());
    said.split_off(said.len().saturating_sub(MAX_LAST_WORDS))
}
