//! The record that lets a write happen at most once, and the approvals that writes wait for.
//!
//! A write is recorded as `unknown`, durably, before it is launched, and is settled afterwards. So
//! whatever stops wardsh or the database in between, a retry finds a record and does not run. Each
//! changing request that the gateway sees is recorded in the same way, before it is sent.
//!
//! SQLite and PostgreSQL take the same statements. All times are by the database's clock, so the
//! machines of a fleet need not agree on one.

mod approvals;
mod budget;
mod files;
mod key;
mod lock;
mod postgres;
mod record;
mod requests;
mod server;
mod sql;
mod sqlite;
mod store;
mod writes;

pub use self::approvals::{Approval, ApprovalState};
pub use self::budget::Ticket;
pub use self::files::{Hashed, NamedFile, hash_files, hash_folder, open_regular};
pub use self::key::{Key, Subject, hash_of, key_of_repeat};
pub use self::record::{Reading, Record, State};
pub use self::requests::{RequestKey, RequestRecord};
pub use self::server::Server;
pub use self::store::{Ledger, Lock};
pub use self::writes::{NewRun, RecordedIntent};
