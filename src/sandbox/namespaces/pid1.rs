//! Process 1 of a sandbox with namespaces. When it dies, the kernel kills every other process there.
//!
//! It keeps its capabilities in the user namespace and stays outside Landlock, so that it can add
//! covers later. The sandbox's other processes can neither see it in `/proc` nor trace it.

use std::io;
use std::os::fd::OwnedFd;

use nix::sys::signal::{self, Signal::SIGKILL};
use rustix::process::{self, Signal, WaitOptions};

use super::builder;
use super::filter;
use super::order::Order;
use crate::sandbox::landlock::Ruleset;
use crate::sandbox::monitor;
use crate::sandbox::report::{Exit, Fault};

/// wardsh is a sandbox's process 1 when it is started under this name.
pub const NAME: &str = "wardsh-pid1";

/// Its stdin is the control socket.
pub fn run() -> io::Result<()> {
    // Anywhere else, `kill_all_others` would reach all of the user's processes.
    if !process::getpid().is_init() {
        return Err(io::Error::other("this is not process 1 of a PID namespace"));
    }
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let control = monitor::begin()?;
    let end = run_sandbox(&control);
    kill_all_others();
    monitor::report_end(&control, end)
}

fn run_sandbox(control: &OwnedFd) -> Result<Exit, Fault> {
    let (order, mut received): (Order, _) = monitor::receive_order(control)?;
    let ruleset = Ruleset::take(order.ruleset, &mut received)?;
    let streams = monitor::take_streams(&order.streams, &mut received)?;
    let request_socket = received.take(order.request_socket)?;

    let roots = builder::build(order.setup_ops, &ruleset, control)?;

    let filter = filter::assemble(order.filter);
    let (program, listener) =
        monitor::start_program(control, order.invocation, streams, &filter, &ruleset)?;
    // Only the supervisor answers notifications.
    drop(listener);

    Ok(monitor::wait_for_program(program, request_socket, &roots)?)
}

/// The supervisor takes the last report to mean that nothing can change the workspace any more.
fn kill_all_others() {
    let every_process = nix::unistd::Pid::from_raw(-1);
    loop {
        let _ = signal::kill(every_process, SIGKILL);
        if process::wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}
