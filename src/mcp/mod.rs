//! Serves one MCP connection: the shell, each declared call as a tool, and saved output.

mod paging;
mod tools;
mod transport;

use std::time::{Duration, Instant};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    InitializeResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, mpsc};

use self::tools::{Tools, Wanted};
use self::transport::Lines;
use crate::failure::{Cannot, Failure, Result};
use crate::supervisor::{Caller, LAST_WORDS, Outcome, Session, ended, printable};

const PROGRESS_PERIOD: Duration = Duration::from_secs(2);
/// Further calls wait their turn.
const MAX_CALLS: usize = 64;

struct Server {
    session: Session,
    tools: Tools,
    turns: Semaphore,
}

/// Returns when the client has left.
pub async fn serve(
    session: Session,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<()> {
    let tools = Tools::new(&session.supervisor.policy.registry);
    let server = Server { session, tools, turns: Semaphore::new(MAX_CALLS) };
    match server.serve(Lines::new(input, output)).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        running => {
            running.cannot("begin to speak MCP")?.waiting().await.map(drop).cannot("serve MCP")
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> InitializeResult {
        InitializeResult::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("wardsh", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "Run every command with `shell`. The other tools hold credentials, which you can use and never need to read. \
                 A write only shows what it would do until you confirm it.",
            )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let Some(wanted) = self.tools.read(&request.name, request.arguments.unwrap_or_default())
        else {
            return Err(ErrorData::invalid_params("wardsh has no tool of that name", None));
        };
        let result = match wanted {
            Ok(Wanted::Page(page)) => page.read(&self.session.supervisor.policy),
            Ok(Wanted::Shell(command)) => {
                self.attend(|caller| self.session.shell(&command, caller), false, &context).await
            }
            Ok(Wanted::Tool(name, args)) => {
                self.attend(|caller| self.session.tool(name, args, caller), true, &context).await
            }
            Err(failure) => Err(failure),
        };
        // As a result, not a protocol error, so that the model reads it.
        Ok(result
            .unwrap_or_else(|failure| {
                answer(&Outcome::failed(&failure), &Default::default(), false)
            })
            .into())
    }
}

impl Server {
    /// Collects a call's output, tells of its progress and passes a cancellation on.
    async fn attend<F: Future<Output = Outcome>>(
        &self,
        call: impl FnOnce(Caller) -> F,
        is_tool: bool,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult> {
        let _turn = tokio::select! {
            biased;
            () = context.ct.cancelled() => return Err(Failure::error("cancelled")),
            turn = self.turns.acquire() => turn,
        };
        let [(stdout, mut out), (stderr, mut err)] = [(); 2].map(|()| mpsc::channel(8));
        let (signal, signals) = mpsc::channel(2);
        let mut call = std::pin::pin!(call(Caller {
            inputs: Vec::new(),
            stdout,
            stderr: Some(stderr),
            signals
        }));
        let mut cancel = std::pin::pin!(async {
            context.ct.cancelled().await;
            let _ = signal.send(Signal::TERM).await;
            tokio::time::sleep(LAST_WORDS).await;
            let _ = signal.send(Signal::KILL).await;
            std::future::pending::<()>().await
        });
        let (token, start) = (context.meta.get_progress_token(), Instant::now());
        let mut tick = tokio::time::interval_at((start + PROGRESS_PERIOD).into(), PROGRESS_PERIOD);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let (mut streams, mut outcome) = ([Vec::new(), Vec::new()], None);
        loop {
            tokio::select! {
                Some(text) = out.recv() => streams[0].extend(text.bytes()),
                Some(text) = err.recv() => streams[1].extend(text.bytes()),
                ended = &mut call, if outcome.is_none() => {
                    outcome = Some(ended);
                    out.close();
                    err.close();
                }
                () = &mut cancel, if outcome.is_none() => {}
                _ = tick.tick(), if outcome.is_none() => if let Some(token) = token.clone() {
                    let progress = ProgressNotificationParam::new(token, start.elapsed().as_secs_f64()).with_message(last_line(&streams));
                    // By itself, since a client that does not read must hold up no time limit.
                    let peer = context.peer.clone();
                    tokio::spawn(async move { peer.notify_progress(progress).await });
                },
                else => break,
            }
        }
        outcome
            .map(|outcome| answer(&outcome, &streams, is_tool))
            .ok_or_else(|| Failure::error("cancelled"))
    }
}

fn last_line(streams: &[Vec<u8>; 2]) -> String {
    let lines = streams
        .iter()
        .filter_map(|text| text.trim_ascii_end().rsplit(|&byte| byte == b'\n').next());
    let line = lines.into_iter().find(|line| !line.is_empty()).unwrap_or(b"running");
    printable(&String::from_utf8_lossy(line), 200)
}

fn answer(outcome: &Outcome, streams: &[Vec<u8>; 2], is_tool: bool) -> CallToolResult {
    let ([stdout, stderr], code) = (outcome.texts(streams), outcome.end.exit_status());
    let mut report = outcome.report(streams);
    if let Some(result) = is_tool.then(|| serde_json::from_str(&stdout).ok()).flatten() {
        report["result"] = result;
    }
    let text = if stderr.is_empty() { stdout } else { ended(&stdout) + &stderr };
    let mut result = match code {
        0 if text.is_empty() => {
            CallToolResult::success(vec![ContentBlock::text("[exit status 0]")])
        }
        0 => CallToolResult::success(vec![ContentBlock::text(text)]),
        _ => CallToolResult::error(vec![ContentBlock::text(format!(
            "{}[exit status {code}]",
            ended(&text)
        ))]),
    };
    result.structured_content = Some(report);
    result
}
