//! `wardsh setup`: routes a harness through wardsh, or takes wardsh out of it again.

mod changes;
mod command;
mod guards;
mod move_servers;
mod undo;

pub use self::command::{Args, EXAMPLES, route, run};
