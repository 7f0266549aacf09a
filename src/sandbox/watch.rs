//! Shows the supervisor each program that a sandbox is about to start, and with a gateway each
//! connection that it is about to make.
//!
//! This is what gives a refusal its explanation, however the path was spelled. It is no boundary:
//! a process can change its arguments after they were read. Landlock and the mounts are.

use std::ffi::OsString;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::libc;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;

use super::call::{Answer, Call};
use super::{descriptors, sys};

/// Longer argument lists are judged by their start.
const MAX_ARGUMENTS: u64 = 512;

pub struct Watch {
    listener: Arc<OwnedFd>,
    /// The listener again, or the socket on which a warden passes calls on.
    source: AsyncFd<OwnedFd>,
    /// Under a warden, the folder that stands for the sandbox's root.
    root: Option<PathBuf>,
}

/// A process that waits in `execve` or `connect` until this is dropped.
pub struct Start {
    call: Call,
    root: Option<PathBuf>,
    answer: rustix::io::Result<Answer>,
}

impl Watch {
    pub(super) fn new(listener: OwnedFd, warden: Option<(OwnedFd, PathBuf)>) -> io::Result<Self> {
        // That pays for a warden's many calls. A program that starts is better left where it is.
        if warden.is_some() {
            sys::seccomp_hurry(listener.as_fd());
        }
        let (relay, root) = warden.unzip();
        let source = descriptors::awaitable(relay.map_or_else(|| listener.try_clone(), Ok)?)?;
        Ok(Self { listener: Arc::new(listener), source, root })
    }

    /// `None` once the sandbox is empty.
    pub async fn next(&self) -> Option<Start> {
        loop {
            let mut ready = self.source.readable().await.ok()?;
            // Receiving blocks whatever the descriptor's flags are, so look first.
            let mut state = [PollFd::new(self.source.get_ref(), PollFlags::IN)];
            poll(&mut state, Some(&Timespec::default())).ok()?;
            if state[0].revents().contains(PollFlags::HUP) {
                return None;
            } else if !state[0].revents().contains(PollFlags::IN) {
                ready.clear_ready();
            } else if let Ok(raw) = sys::seccomp_receive(self.source.as_fd(), self.root.is_some()) {
                let call = Call { listener: self.listener.clone(), raw };
                // Under a warden, the network that the kernel would use is the host's.
                let must_be_joined = self.root.is_some() && call.number() == libc::SYS_connect;
                let answer =
                    if must_be_joined { Err(Errno::CONNREFUSED) } else { Ok(Answer::Proceed) };
                return Some(Start { call, root: self.root.clone(), answer });
            }
        }
    }
}

impl Start {
    pub fn process(&self) -> u32 {
        self.call.raw.pid
    }

    /// The program's absolute path in the sandbox.
    pub fn program(&self) -> Option<PathBuf> {
        let path = (self.call.number() == libc::SYS_execve)
            .then(|| self.call.string(self.call.raw.data.args[0]))?;
        let path = PathBuf::from(path.ok()?);
        match self.root.as_ref().and_then(|root| path.strip_prefix(root).ok()) {
            Some(inside) => Some(Path::new("/").join(inside)),
            None if path.is_absolute() => Some(path),
            None => Some(std::fs::read_link(self.call.proc("cwd")).ok()?.join(path)),
        }
    }

    /// Where it connects to, if it is connecting.
    pub fn destination(&self) -> Option<SocketAddr> {
        self.call
            .destination()
            .map(|address| SocketAddr::new(address.ip().to_canonical(), address.port()))
    }

    /// If the sandbox has no network of its own, connects it to the stream that is returned.
    pub fn join(&mut self) -> Option<TcpStream> {
        self.root.as_ref()?;
        let listener = std::net::TcpListener::bind("127.0.0.1:0").ok()?;
        let theirs = TcpStream::connect(listener.local_addr().ok()?).ok()?;
        // Any other process of the machine could have connected first.
        let is_theirs = |ours: &TcpStream| ours.peer_addr().ok() == theirs.local_addr().ok();
        let ours = listener.incoming().map_while(Result::ok).find(is_theirs)?;
        theirs.set_nodelay(true).and(ours.set_nonblocking(true)).ok()?;
        self.answer = self.call.replace(theirs.as_fd()).map(|()| Answer::Value(0));
        Some(ours)
    }

    /// Whether a server of the sandbox's own is at `address`. Reading each table takes milliseconds.
    pub fn has_server(&self, address: SocketAddr) -> bool {
        // A socket that only listens has no remote address.
        let is_listed = |table: &&str| {
            let table = std::fs::read_to_string(self.call.proc(format_args!("net/{table}")));
            table.is_ok_and(|table| table.contains(&format!(":{:04X} 00000000", address.port())))
        };
        self.root.is_none()
            && (address.ip().is_loopback() || address.ip().is_unspecified())
            && ["tcp", "tcp6", "udp"].iter().any(is_listed)
    }

    /// The arguments after the program's name.
    pub fn arguments(&self) -> Vec<OsString> {
        let list = self.call.raw.data.args[1];
        let argument = |index: u64| {
            let mut pointer = [0; 8];
            self.call.read(list.wrapping_add(index * 8), &mut pointer).ok()?;
            self.call.string(u64::from_ne_bytes(pointer)).ok()
        };
        (1..=MAX_ARGUMENTS).map_while(argument).collect()
    }

    /// Fails the start with "permission denied", after `line` on the process's stderr. It may block.
    pub fn refuse(mut self, line: &[u8]) {
        self.answer = Err(Errno::ACCESS);
        self.call.say(line);
    }
}

impl Drop for Start {
    fn drop(&mut self) {
        self.call.answer(std::mem::replace(&mut self.answer, Err(Errno::SRCH)));
    }
}
