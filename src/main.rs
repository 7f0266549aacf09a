//! wardsh: a shell for AI agents. They can use every declared credential, and read none.
//!
//! `ARCHITECTURE.md` is the map.
#![cfg_attr(all(target_env = "gnu", not(test)), no_main)]

mod cli;

mod mcp;

mod supervisor;

mod policy;

mod sandbox;

mod audit;
mod egress;
mod ledger;
mod output;

mod credential;
mod redact;
mod registry;

mod failure;
mod places;

/// In place of Rust's own start-up, which takes 3% of a call to find the end of the stack, only to
/// word a crash better. It takes glibc for `env::args` to work without that.
#[cfg(all(target_env = "gnu", not(test)))]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    std::process::exit(cli::main().into())
}

#[cfg(not(all(target_env = "gnu", not(test))))]
fn main() -> std::process::ExitCode {
    cli::main().into()
}
