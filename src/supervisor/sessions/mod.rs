//! Sandboxes that outlive one call: the shell of an MCP connection, an interactive bash and a harness.

pub mod harness;
pub mod interactive;
pub mod mcp_shell;
mod terminal;
