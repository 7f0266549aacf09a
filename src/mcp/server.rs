//! Answers a client's requests, and makes each call of a tool into a request for the supervisor.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, DiscoverRequestMethod, DiscoverResult,
    Implementation, InitializeResult, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ServerCapabilities,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, Semaphore, mpsc};

use super::result;
use super::root::Root;
use super::tools::{Tools, Wanted};
use super::transport::Lines;
use crate::failure::{Cannot, Failure, Result};
use crate::policy::{Call, WorkingDirectory};
use crate::supervisor::{
    Caller, LiveSupervisor, Outcome, Session, Supervisor, TERMINATION_GRACE, printable,
    server_tools,
};

const PROGRESS_PERIOD: Duration = Duration::from_secs(2);
/// Further calls wait their turn.
const MAX_CALLS: usize = 64;

struct Server {
    live: Arc<LiveSupervisor>,
    session: Session,
    root: Root,
    /// Those of one supervisor. They are listed when first asked for, since that starts each tool
    /// that is an MCP server.
    tools: Mutex<Option<(Weak<Supervisor>, Arc<Tools>)>>,
    slots: Semaphore,
}

/// Returns when the client has left.
pub async fn serve(
    live: Arc<LiveSupervisor>,
    cwd: WorkingDirectory,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<()> {
    let server = Server {
        live,
        root: Root::new(cwd.path().clone()),
        session: Session::new(cwd),
        tools: Mutex::default(),
        slots: Semaphore::new(MAX_CALLS),
    };
    match server.serve(Lines::new(input, output)).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        running => {
            running.cannot("begin to speak MCP")?.waiting().await.map(drop).cannot("serve MCP")
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> InitializeResult {
        InitializeResult::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
            .with_server_info(Implementation::new("wardsh", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "Run every command with `shell`. The other tools hold credentials, which you can use and never need to read. \
                 A write only shows what it would do until you confirm it.",
            )
    }

    /// The newest protocol has no way to ask a client where it works. So a client that could tell is
    /// left to fall back on `initialize`.
    async fn discover(
        &self,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<DiscoverResult, ErrorData> {
        if Root::is_offered(&context) {
            return Err(ErrorData::method_not_found::<DiscoverRequestMethod>());
        }
        let versions = self.supported_protocol_versions().into_owned();
        Ok(DiscoverResult::from_server_info(versions, self.get_info()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        // With a broken registry the tools stay listed, so that a call of one shows the error.
        let supervisor = self.live.current().unwrap_or_else(|_| self.live.last_usable());
        Ok(ListToolsResult::with_all_items(self.tools(&supervisor, &context).await.list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        // As a result, not a protocol error, so that the model reads it.
        let failed = |failure| result::of(&Outcome::failed(&failure), &Default::default(), false);
        let supervisor = match self.follow_client(&context).await.and_then(|()| self.live.current())
        {
            Ok(supervisor) => supervisor,
            Err(failure) => return Ok(failed(failure).into()),
        };
        let tools = self.tools(&supervisor, &context).await;
        let result = match tools.read(&request.name, request.arguments.unwrap_or_default()) {
            None => return Err(ErrorData::invalid_params("wardsh has no tool of that name", None)),
            Some(Ok(Wanted::Page(page))) => page.read(&supervisor.host),
            Some(Ok(Wanted::Call(call))) => self.run(supervisor, call, &context).await,
            Some(Err(failure)) => Err(failure),
        };
        Ok(result.unwrap_or_else(failed).into())
    }
}

impl Server {
    /// Moves the shell to the folder that the client works in, if that has changed.
    async fn follow_client(&self, context: &RequestContext<RoleServer>) -> Result<()> {
        if let Some(folder) = self.root.moved_to(context).await
            && self.live.follow(&folder)?
        {
            self.root.settle(folder.clone());
            self.session.enter(folder);
        }
        Ok(())
    }

    async fn tools(
        &self,
        supervisor: &Arc<Supervisor>,
        context: &RequestContext<RoleServer>,
    ) -> Arc<Tools> {
        let mut listed = self.tools.lock().await;
        if let Some((owner, tools)) = &*listed
            && owner.as_ptr() == Arc::as_ptr(supervisor)
        {
            return tools.clone();
        }
        let servers = server_tools::list(supervisor.clone(), false).await;
        let tools = Arc::new(Tools::new(supervisor.host.registry(), &servers));
        let earlier = listed.replace((Arc::downgrade(supervisor), tools.clone()));
        if earlier.is_some_and(|(_, earlier)| earlier.list() != tools.list()) {
            let peer = context.peer.clone();
            tokio::spawn(async move { peer.notify_tool_list_changed().await });
        }
        tools
    }

    /// Collects a call's output, reports its progress and passes a cancellation on.
    async fn run(
        &self,
        supervisor: Arc<Supervisor>,
        call: Call,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult> {
        let _slot = tokio::select! {
            biased;
            () = context.ct.cancelled() => return Err(Failure::error("cancelled")),
            slot = self.slots.acquire() => slot,
        };
        let is_tool = matches!(call, Call::Program { .. });
        let (stdout, mut out) = mpsc::channel(8);
        let (stderr, mut err) = mpsc::channel(8);
        let (signal, signals) = mpsc::channel(2);
        let caller = Caller {
            inputs: Vec::new(),
            stdout,
            stderr: Some(stderr),
            signals,
            wants_command: false,
        };
        let handled = supervisor.handle(self.session.request(call), caller, Some(&self.session));
        let mut handled = std::pin::pin!(handled);
        let mut cancel = std::pin::pin!(async {
            context.ct.cancelled().await;
            let _ = signal.send(Signal::TERM).await;
            tokio::time::sleep(TERMINATION_GRACE).await;
            let _ = signal.send(Signal::KILL).await;
            std::future::pending::<()>().await
        });
        let start = Instant::now();
        let mut tick = tokio::time::interval_at((start + PROGRESS_PERIOD).into(), PROGRESS_PERIOD);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);

        let mut streams = [Vec::new(), Vec::new()];
        let outcome = loop {
            tokio::select! {
                Some(text) = out.recv() => streams[0].extend(text.bytes()),
                Some(text) = err.recv() => streams[1].extend(text.bytes()),
                outcome = &mut handled => break outcome,
                () = &mut cancel => {}
                _ = tick.tick() => report_progress(context, start, &streams),
            }
        };
        for (texts, stream) in [out, err].iter_mut().zip(&mut streams) {
            while let Ok(text) = texts.try_recv() {
                stream.extend(text.bytes());
            }
        }
        Ok(result::of(&outcome, &streams, is_tool))
    }
}

fn report_progress(context: &RequestContext<RoleServer>, start: Instant, streams: &[Vec<u8>; 2]) {
    let Some(token) = context.meta.get_progress_token() else { return };
    let progress = ProgressNotificationParam::new(token, start.elapsed().as_secs_f64());
    let progress = progress.with_message(last_line(streams));
    // In a task of its own, since a client that does not read must hold up no time limit.
    let peer = context.peer.clone();
    tokio::spawn(async move { peer.notify_progress(progress).await });
}

fn last_line(streams: &[Vec<u8>; 2]) -> String {
    let lines = streams
        .iter()
        .filter_map(|text| text.trim_ascii_end().rsplit(|&byte| byte == b'\n').next());
    let line = lines.into_iter().find(|line| !line.is_empty()).unwrap_or(b"running");
    printable(&String::from_utf8_lossy(line), 200)
}
