//! Notifications with namespaces. The kernel carries out every call that the supervisor lets go on.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::sandbox::seccomp_notify::Mediator;
use crate::sandbox::tracee::{Answer, Tracee};

pub struct Direct {
    pub has_own_network: bool,
}

impl Mediator for Direct {
    fn proceed(&self, tracee: &Tracee) {
        tracee.answer(Ok(Answer::Continue));
    }

    fn path_in_sandbox(&self, path: PathBuf) -> PathBuf {
        path
    }

    fn has_gateway_inside(&self) -> bool {
        self.has_own_network
    }

    fn has_server(&self, tracee: &Tracee, address: SocketAddr) -> bool {
        if !address.ip().is_loopback() && !address.ip().is_unspecified() {
            return false;
        }
        // In these tables, a socket that only listens has its port and then a remote address of 0.
        let listening = format!(":{:04X} 00000000", address.port());
        ["net/tcp", "net/tcp6", "net/udp"].iter().any(|table| {
            fs::read_to_string(tracee.proc_path(table)).is_ok_and(|rows| rows.contains(&listening))
        })
    }
}
