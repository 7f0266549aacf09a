//! The write gate, for promise 6: a write is a dry run until it is confirmed, and then happens at
//! most once. `gate.rs` has the steps in order.
//!
//! A write is looked up twice: by its words before its program starts, in `earlier`, and by each
//! changing request while it runs, in `requests`. The second needs a placeholder.

mod answer;
mod approval;
mod conclusion;
mod dry_run;
mod earlier;
mod frozen;
pub mod gate;
mod held_output;
mod includes;
mod input;
mod launch;
mod locked;
mod masks;
mod preview;
mod requests;
