//! Asks each tool that is an MCP server for its tools, by a call like any other.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::caller::Caller;
use super::handler::Handler;
use crate::policy::{self, Call, Origin, Request, WorkingDirectory};
use crate::registry::ServerTool;
use crate::registry::listing::ServerTools;

/// The calls that a shell makes share its scan, so one that asks for a shell must say so.
pub async fn list(handler: Arc<dyn Handler>, is_for_shell: bool) -> ServerTools {
    let mut calls = JoinSet::new();
    for (name, _) in handler.registry().tools.iter().filter(|(_, tool)| tool.as_ref().mcp) {
        let origin = if is_for_shell { Origin::Shim(Default::default()) } else { Origin::Listing };
        let call = Call::Program { name: name.to_string().into(), args: vec![policy::LIST.into()] };
        let request = Request::new(call, origin, WorkingDirectory::InSandbox("/".into()));
        let (handler, name) = (handler.clone(), name.to_string());
        calls.spawn(async move { (name, ask(handler, request).await) });
    }
    calls.join_all().await.into_iter().collect()
}

async fn ask(handler: Arc<dyn Handler>, request: Request) -> Result<Vec<ServerTool>, String> {
    let (stdout, mut texts) = mpsc::channel(8);
    let (_no_signal, signals) = mpsc::channel(1);
    let caller = Caller { stdout, ..Caller::with_signals_only(signals) };
    let collect = async {
        let mut printed = Vec::new();
        while let Some(text) = texts.recv().await {
            printed.extend(text.bytes());
        }
        printed
    };
    let (outcome, printed) = tokio::join!(handler.handle(request, caller), collect);
    serde_json::from_slice(&printed).map_err(|_| outcome.messages.concat().trim().to_owned())
}
