//! Tools that are MCP servers: `calls` makes one call of a `server`, over its `connection`.

mod calls;
mod connection;
mod server;

pub use self::calls::{Called, ServerCall};
pub use self::server::{Pipes, Server};
