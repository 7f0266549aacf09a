//! Shows the supervisor each program that a sandbox is about to start, each watched file that it is
//! about to change and, if the sandbox has a gateway, each connection that it is about to make.
//!
//! This is what gives a refusal its explanation, however the path was spelled. It is not a security
//! boundary, because a process can change its arguments after they were read. Landlock and the back
//! end are the boundary.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use nix::libc;
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;

use super::file_event::FileEvent;
use super::tracee::{Answer, Tracee};
use super::{descriptors, message};

/// A longer list of arguments is judged by this many of its first.
const MAX_ARGUMENTS: u64 = 512;

/// The part of handling a notification that depends on the back end.
pub trait Mediator: Send + Sync {
    /// Lets a call take its course, since the supervisor does nothing about it.
    fn proceed(&self, tracee: &Tracee);

    /// The sandbox's name for a path that a process has passed to `execve`.
    fn path_in_sandbox(&self, path: PathBuf) -> PathBuf;

    /// Whether the gateway has listeners in a network of the sandbox's own.
    fn has_gateway_inside(&self) -> bool;

    /// Whether a server inside the sandbox listens at `address`.
    fn has_server(&self, tracee: &Tracee, address: SocketAddr) -> bool;
}

/// The notifications of one sandbox.
pub struct Notifications {
    /// Where answers go.
    listener: Arc<OwnedFd>,
    /// Where the back end passes notifications on.
    relay: AsyncFd<OwnedFd>,
    mediator: Arc<dyn Mediator>,
}

/// A thread that waits in a system call until this is dropped.
pub struct Notification {
    tracee: Tracee,
    mediator: Arc<dyn Mediator>,
    /// `None` stands for the back end's default.
    answer: Option<rustix::io::Result<Answer>>,
}

impl Notifications {
    pub(super) fn new(
        listener: OwnedFd,
        relay: OwnedFd,
        mediator: impl Mediator + 'static,
    ) -> io::Result<Self> {
        Ok(Self {
            listener: Arc::new(listener),
            relay: descriptors::awaitable(relay)?,
            mediator: Arc::new(mediator),
        })
    }

    /// Returns `None` once no process is left in the sandbox.
    pub async fn next(&self) -> Option<Notification> {
        let (syscall, _) = message::receive_async(&self.relay).await.ok()??;
        let tracee = Tracee::new(self.listener.clone(), syscall);
        Some(Notification { tracee, mediator: self.mediator.clone(), answer: None })
    }
}

impl Notification {
    /// The id of the waiting thread.
    pub fn pid(&self) -> u32 {
        self.tracee.syscall.pid
    }

    /// The absolute path, in the sandbox, of the program that is about to start. It is `None` for
    /// any other call.
    pub fn program(&self) -> Option<PathBuf> {
        let syscall = &self.tracee.syscall;
        if syscall.number != libc::SYS_execve {
            return None;
        }
        let path = PathBuf::from(self.tracee.read_string(syscall.args[0]).ok()?);
        if path.is_absolute() {
            return Some(self.mediator.path_in_sandbox(path));
        }
        let cwd = std::fs::read_link(self.tracee.proc_path("cwd")).ok()?;
        Some(cwd.join(path))
    }

    /// The program's arguments, without its name.
    pub fn arguments(&self) -> Vec<OsString> {
        (1..=MAX_ARGUMENTS).map_while(|index| self.argument(index)).collect()
    }

    /// Makes the call fail with "permission denied", after writing `line` to the process's stderr.
    /// It may block.
    pub fn refuse(mut self, line: &[u8]) {
        self.answer = Some(Err(Errno::ACCESS));
        self.tracee.write_to_stderr(line);
    }

    /// The change to a file that the thread is about to make. It is `None` for any other call.
    pub fn file_event(&self) -> Option<FileEvent> {
        FileEvent::read(&self.tracee)
    }

    /// Ends the call with `answer`, in the place of carrying it out.
    pub fn answer(mut self, answer: rustix::io::Result<Answer>) {
        self.answer = Some(answer);
    }

    /// The address that the thread is about to connect to. It is `None` for any other call.
    pub fn destination(&self) -> Option<SocketAddr> {
        let address = self.tracee.address_of(libc::SYS_connect)?;
        Some(SocketAddr::new(address.ip().to_canonical(), address.port()))
    }

    /// The port that the thread is about to bind a socket to. It is `None` for any other call.
    pub fn bound_port(&self) -> Option<u16> {
        Some(self.tracee.address_of(libc::SYS_bind)?.port())
    }

    /// Accepts the connection, and returns the supervisor's end of it. It returns `None` if the
    /// connection will arrive at one of the gateway's listeners instead, or could not be made.
    pub fn connect_to_supervisor(&mut self) -> Option<TcpStream> {
        if self.mediator.has_gateway_inside() {
            return None;
        }
        let (stream, tracee_end) = tcp_pair().ok()?;
        self.tracee.replace_socket(tracee_end.as_fd()).ok()?;
        self.answer = Some(Ok(Answer::Value(0)));
        Some(stream)
    }

    /// Whether the call is on a socket for UDP, whose `connect` sends nothing.
    pub fn is_udp(&self) -> bool {
        self.tracee.is_socket_udp() == Ok(true)
    }

    /// Whether a server inside the sandbox listens at `address`. This can take milliseconds.
    pub fn has_server(&self, address: SocketAddr) -> bool {
        self.mediator.has_server(&self.tracee, address)
    }

    /// Returns `None` at the null pointer that ends the list.
    fn argument(&self, index: u64) -> Option<OsString> {
        let argv = self.tracee.syscall.args[1];
        let mut pointer = [0; 8];
        self.tracee.read_memory(argv.wrapping_add(index * 8), &mut pointer).ok()?;
        self.tracee.read_string(u64::from_ne_bytes(pointer)).ok()
    }
}

impl Drop for Notification {
    fn drop(&mut self) {
        match self.answer.take() {
            Some(answer) => self.tracee.answer(answer),
            None => self.mediator.proceed(&self.tracee),
        }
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
