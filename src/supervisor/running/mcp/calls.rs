//! Makes one call of an MCP server as if it were a program's run, so that the write gate, the redactor
//! and the audit log need to know nothing of it.

use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use super::server::{Reply, Server};
use crate::failure::{Failure, Kind, Result};
use crate::gateway::Traffic;
use crate::gateway::checkpoint::Checkpoint;
use crate::policy::{Launch, McpCall};
use crate::registry::Tool;
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::End;
use crate::supervisor::running::output::ProgramStreams;

/// For a server's start and its list of tools, unless the tool's own limit is shorter.
const START_TIME: Duration = Duration::from_secs(30);
const SETTLING_PAUSE: Duration = Duration::from_millis(5);

pub struct ServerCall<'a> {
    pub launch: &'a Launch,
    pub wanted: &'a McpCall,
    pub declared: &'a Tool,
    /// A write has one. Without it, the gateway refuses each change.
    pub checkpoint: Option<Checkpoint>,
    pub streams: ProgramStreams,
}

pub struct Called {
    /// `None` if it has been ended.
    pub server: Option<Server>,
    pub end: Result<End>,
    pub was_sent: bool,
    pub traffic: Traffic,
}

impl ServerCall<'_> {
    pub async fn make(self, mut server: Server, call: &mut ActiveCall) -> Called {
        let before = server.sandbox.observed().traffic();
        let mut was_sent = false;
        let answered = call.unless_signalled(self.ask(&mut server, &mut was_sent)).await;
        server.sandbox.observed().set_checkpoint(None);
        let traffic = server.sandbox.observed().traffic().since(before);
        call.outcome.messages.extend(server.sandbox.observed().take_notices(false, &call.audit));
        match answered {
            Ok(Ok(reply)) => {
                let end = Ok(print(reply, self.streams).await);
                Called { server: Some(server), end, was_sent, traffic }
            }
            Ok(Err(refusal)) => {
                Called { server: Some(server), end: Err(refusal), was_sent, traffic }
            }
            Err(mut failure) => {
                let name = self.launch.tool.as_deref().unwrap_or_default();
                failure.message = format!(
                    "the MCP server {name} {}. The next call starts it again",
                    failure.message
                );
                let last_words = server.stop().await;
                if !last_words.is_empty() {
                    failure.message += &format!(". Its stderr ended with: {last_words}");
                }
                Called { server: None, end: Err(failure), was_sent, traffic }
            }
        }
    }

    /// The outer error is the server's fault, and the inner one the caller's.
    async fn ask(&self, server: &mut Server, was_sent: &mut bool) -> Result<Result<Reply>> {
        within(self.launch.timeout.min(START_TIME), server.prepare(self.wanted)).await?;
        let request = match server.request_for(self.wanted) {
            Ok(Some(request)) => request,
            Ok(None) => return Ok(Ok(server.listing(self.declared))),
            Err(refusal) => return Ok(Err(refusal)),
        };
        *was_sent = true;
        let Some(checkpoint) = &self.checkpoint else {
            return within(self.launch.timeout, server.call(request)).await.map(Ok);
        };
        server.sandbox.observed().set_checkpoint(Some(checkpoint.clone()));
        let settled = async {
            let reply = server.call(request).await?;
            server.sandbox.observed().set_checkpoint(None);
            // It may have answered while one of its changes is still on its way.
            while checkpoint.is_shared() {
                tokio::time::sleep(SETTLING_PAUSE).await;
            }
            Ok(reply)
        };
        tokio::select! {
            reply = within(self.launch.timeout, settled) => reply.map(Ok),
            () = checkpoint.closed() => Err(Failure::error("was ended by the write gate")),
        }
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        let limit = humantime::format_duration(limit);
        Err(Failure::new(Kind::TimedOut, format!("gave no answer within {limit}, and was ended")))
    })
}

async fn print(reply: Reply, streams: ProgramStreams) -> End {
    let stream = if reply.is_error { streams.stderr } else { streams.stdout };
    // It fails only if the caller has stopped reading, as `head` does.
    if let Ok(mut stream) = pipe::Sender::from_owned_fd(stream) {
        let _ = stream.write_all(reply.text.as_bytes()).await;
    }
    End::Exited(reply.is_error.into())
}
