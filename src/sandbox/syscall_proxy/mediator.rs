//! Notifications under the syscall proxy. The proxy receives them all, and relays to the supervisor
//! those that start a program or connect through the gateway.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use nix::libc;
use rustix::io::Errno;

use crate::sandbox::message;
use crate::sandbox::seccomp_notify::Mediator;
use crate::sandbox::sys::seccomp::Syscall;
use crate::sandbox::tracee::{Answer, Tracee};

pub struct Relayed {
    /// The host's folder that holds the sandbox's own files.
    pub root: PathBuf,
}

impl Mediator for Relayed {
    fn receive(&self, relay: BorrowedFd) -> io::Result<Syscall> {
        match message::receive(relay)? {
            Some((syscall, _)) => Ok(syscall),
            None => Err(Errno::PIPE.into()),
        }
    }

    /// The kernel must never carry out a `connect`, because it would use the host's network.
    fn default_answer(&self, syscall: &Syscall) -> rustix::io::Result<Answer> {
        if syscall.number == libc::SYS_connect {
            return Err(Errno::CONNREFUSED);
        }
        Ok(Answer::Continue)
    }

    fn path_in_sandbox(&self, path: PathBuf) -> PathBuf {
        match path.strip_prefix(&self.root) {
            Ok(rest) => Path::new("/").join(rest),
            Err(_) => path,
        }
    }

    fn connect_to_supervisor(&self, tracee: &Tracee) -> Option<TcpStream> {
        let (supervisor_end, tracee_end) = tcp_pair().ok()?;
        tracee.replace_socket(tracee_end.as_fd()).ok()?;
        Some(supervisor_end)
    }

    /// Where the sandbox may have servers, the proxy connects to them without relaying the call.
    fn has_server(&self, _: &Tracee, _: SocketAddr) -> bool {
        false
    }
}

/// Returns both ends of a new connection on the host's loopback. The first is non-blocking.
fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    client.set_nodelay(true)?;
    loop {
        let (server, peer) = listener.accept()?;
        // Any other process of the machine could have connected first.
        if peer == client.local_addr()? {
            server.set_nonblocking(true)?;
            return Ok((server, client));
        }
    }
}
