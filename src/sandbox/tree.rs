//! Finds and signals the descendants of a process, where no process namespace holds just those.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}

pub fn descendants(top: Pid) -> Vec<Pid> {
    let (mut all, mut ahead) = (Vec::new(), children(top));
    while let Some(process) = ahead.pop() {
        all.push(process);
        ahead.extend(children(process));
    }
    all
}

/// Stops every descendant of `top`, so that none can fork away, and returns them. `top` is a
/// subreaper, which keeps orphans in its tree.
pub fn stop_descendants(top: Pid) -> Vec<Pid> {
    let mut stopped = std::collections::HashSet::new();
    loop {
        let (before, mut ahead) = (stopped.len(), children(top));
        while let Some(process) = ahead.pop() {
            if stopped.insert(process) {
                let _ = kill_process(process, Signal::STOP);
            }
            ahead.extend(children(process));
        }
        if stopped.len() == before {
            return stopped.into_iter().collect();
        }
    }
}

pub fn signal_all(processes: &[Pid], signal: Signal) {
    for signal in [signal, Signal::CONT] {
        processes.iter().for_each(|&process| _ = kill_process(process, signal));
    }
}
