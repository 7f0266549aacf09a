//! The one pipeline that every call takes, whichever way it came in. Start with `pipeline.rs`.
//!
//! Each part owns its own state, and the pipeline hands a call from one to the next.

mod audit_writer;
mod call;
mod caller;
mod credentials;
mod handler;
mod live;
mod masks;
mod outcome;
mod pipeline;
mod printable;
mod redaction;
mod running;
mod secret_store;
pub mod server_tools;
mod sessions;
pub mod shims;
mod writes;

pub use self::caller::{Caller, Sink};
pub use self::credentials::unmasked;
pub use self::handler::McpConnections;
pub use self::live::LiveSupervisor;
pub use self::outcome::{End, Outcome, with_final_newline};
pub use self::pipeline::Supervisor;
pub use self::printable::{is_invisible, printable};
pub use self::running::deadline::TERMINATION_GRACE;
pub use self::running::source::Source;
pub use self::sessions::mcp_shell::Session;
