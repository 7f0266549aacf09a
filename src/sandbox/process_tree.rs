//! Finds and signals the descendants of a process, where no PID namespace holds exactly those.

use std::collections::HashSet;
use std::fs;

use rustix::process::{Pid, Signal, kill_process};

pub fn descendants(ancestor: Pid) -> Vec<Pid> {
    let mut found = Vec::new();
    let mut to_visit = children(ancestor);
    while let Some(process) = to_visit.pop() {
        found.push(process);
        to_visit.extend(children(process));
    }
    found
}

/// Stops every descendant of `ancestor`, so that none can escape by forking, and returns them.
/// Orphans are found only if `ancestor` is a subreaper.
pub fn stop_descendants(ancestor: Pid) -> Vec<Pid> {
    let mut stopped = HashSet::new();
    loop {
        let count_before = stopped.len();
        let mut to_visit = children(ancestor);
        while let Some(process) = to_visit.pop() {
            if stopped.insert(process) {
                let _ = kill_process(process, Signal::STOP);
            }
            to_visit.extend(children(process));
        }
        if stopped.len() == count_before {
            return stopped.into_iter().collect();
        }
    }
}

/// Sends `signal` to stopped processes, and only then lets them continue.
pub fn signal_and_continue(processes: &[Pid], signal: Signal) {
    for &process in processes {
        let _ = kill_process(process, signal);
    }
    for &process in processes {
        let _ = kill_process(process, Signal::CONT);
    }
}

/// A process that has ended meanwhile has none.
fn children(parent: Pid) -> Vec<Pid> {
    let mut children = Vec::new();
    let Ok(threads) = fs::read_dir(format!("/proc/{parent}/task")) else {
        return children;
    };
    for thread in threads.flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(list.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)));
    }
    children
}
