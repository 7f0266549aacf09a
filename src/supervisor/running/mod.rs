//! Runs a program in a sandbox: its input and output, its signals, its time limit, and all that it
//! asks of the supervisor meanwhile.

pub mod deadline;
mod error_lines;
mod events;
pub mod input;
mod mcp;
mod network;
pub mod output;
mod publish;
pub mod runner;
pub mod sandbox;
pub mod source;
