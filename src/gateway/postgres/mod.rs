//! PostgreSQL's protocol, for a program that has a placeholder in place of its password.
//!
//! `login` takes the program's login and makes the real one. A connection for reads is then served
//! by `reading`, which commits nothing, and one for writes by `writing`, which watches what commits.

pub mod login;
pub mod message;
mod reading;
mod replies;
mod session;
mod settings;
pub mod sql;
mod writing;

pub use self::session::{FIRST_BYTE, serve};
