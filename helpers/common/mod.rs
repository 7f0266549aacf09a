//! What every helper needs. It takes arguments, prints one bounded JSON object, and exits with a
//! status that tells the supervisor whether a write happened.

pub mod address;
pub mod bound;
pub mod environment;
mod failure;
pub mod http;
pub mod paging;
mod program;
mod tls;
pub mod write;

pub use self::failure::{Failure, Result};
pub use self::program::main;
