//! The write gate, for promise 6: a write is a dry run until it is confirmed, and then happens at
//! most once. `gate.rs` has the steps in order.

mod answer;
mod approval;
mod conclusion;
mod earlier;
pub mod gate;
mod input;
mod launch;
mod locked;
mod preview;
