//! The record of what the agent did: one line of JSON for each event, in the state folder.

mod actor;
mod entry;
mod files;
mod log;
mod read;

pub use self::actor::{Actor, new_id};
pub use self::entry::{Entry, Event, VERDICTS};
pub use self::log::Log;
pub use self::read::Reader;
