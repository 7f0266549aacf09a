//! Turns the command line into a request, and shows the result. Start with `dispatch.rs`.

mod bash;
mod call;
mod dispatch;
mod filters;
mod format;
mod grammar;
mod operator;
mod options;
mod persistent;
mod startup;
mod streams;

pub use self::dispatch::main;
