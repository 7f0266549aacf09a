//! What a sandbox can ask of its supervisor.

use std::pin::Pin;
use std::sync::Arc;

use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::caller::Caller;
use super::outcome::Outcome;
use crate::policy::{Request, WorkingDirectory};
use crate::registry::Registry;

/// Takes each MCP connection that a harness makes, with the folder in which it started the server.
pub type McpConnections = mpsc::Sender<(UnixStream, WorkingDirectory)>;

pub trait Handler: Send + Sync {
    fn handle(
        self: Arc<Self>,
        request: Request,
        caller: Caller,
    ) -> Pin<Box<dyn Future<Output = Outcome> + Send>>;
    fn registry(&self) -> Arc<Registry>;
    fn mcp_connections(&self) -> Option<&McpConnections> {
        None
    }
}
