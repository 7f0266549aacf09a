//! Notifications under the syscall proxy. The proxy receives them all, and relays to the supervisor
//! those that start a program, connect through the gateway or change a watched file.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::libc;
use rustix::io::Errno;

use super::loopback::Loopback;
use crate::sandbox::message;
use crate::sandbox::seccomp_notify::Mediator;
use crate::sandbox::tracee::{Answer, Tracee};

pub struct Relayed {
    /// The host's folder that holds the sandbox's own files.
    pub root: PathBuf,
    pub relay: OwnedFd,
    pub own_loopback: Option<Loopback>,
}

impl Mediator for Relayed {
    /// Only an `execve` is left to the kernel, which would use the host's network and the host's
    /// files. Any other call goes back to the proxy.
    fn proceed(&self, tracee: &Tracee) {
        match tracee.syscall.number {
            libc::SYS_execve => tracee.answer(Ok(Answer::Continue)),
            _ if message::send(&self.relay, &tracee.syscall).is_ok() => {}
            _ => tracee.answer(Err(Errno::PIPE)),
        }
    }

    fn path_in_sandbox(&self, path: PathBuf) -> PathBuf {
        match path.strip_prefix(&self.root) {
            Ok(rest) => Path::new("/").join(rest),
            Err(_) => path,
        }
    }

    fn has_gateway_inside(&self) -> bool {
        false
    }

    fn has_server(&self, _: &Tracee, address: SocketAddr) -> bool {
        self.own_loopback.is_some_and(|loopback| loopback.server(address).is_some())
    }
}
