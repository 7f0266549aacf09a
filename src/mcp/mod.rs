//! Serves one MCP connection: the shell, each declared call as a tool, and saved output.

mod paging;
mod result;
mod root;
mod server;
mod tools;
mod transport;

pub use self::server::serve;
