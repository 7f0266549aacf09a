//! The record of what the agent did: one line of JSON for each event, in the state folder.

mod entry;
mod files;
mod read;

pub use self::entry::{Entry, Event, VERDICTS};
pub use self::files::append;
pub use self::read::Reader;
