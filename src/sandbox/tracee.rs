//! A thread of the sandbox that is suspended in a system call until it gets an answer.
//!
//! Its other threads keep running, so its memory can change after it was read.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use nix::libc;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::sys::seccomp::{self, Syscall};
use super::{descriptors, memory};

pub const PATH_MAX: usize = 4096;

#[derive(Clone)]
pub struct Tracee {
    listener: Arc<OwnedFd>,
    pub syscall: Syscall,
}

/// How a suspended system call succeeds.
pub enum Answer {
    /// It returns this value.
    Value(i64),
    /// The kernel carries it out, with whatever the process's memory holds by then.
    Continue,
    /// It returns a new descriptor for this file.
    Descriptor { fd: OwnedFd, close_on_exec: bool },
}

/// Gives `handle` each call that the filter suspends. Returns once no process is left in the sandbox.
pub fn each(listener: Arc<OwnedFd>, handle: impl Fn(&Tracee)) {
    // An older kernel lacks this, and is only slower.
    let _ = seccomp::wake_synchronously(listener.as_fd());
    loop {
        // Before Linux 6.11, receiving would go on waiting after the last process has ended.
        let mut sources = [PollFd::new(&listener, PollFlags::IN)];
        let _ = poll(&mut sources, None);
        if sources[0].revents().contains(PollFlags::HUP) {
            return;
        }
        // This fails if the calling thread was interrupted or killed meanwhile.
        if sources[0].revents().contains(PollFlags::IN)
            && let Ok(syscall) = seccomp::receive(listener.as_fd())
        {
            handle(&Tracee::new(listener.clone(), syscall));
        }
    }
}

impl Tracee {
    pub fn new(listener: Arc<OwnedFd>, syscall: Syscall) -> Self {
        Self { listener, syscall }
    }

    /// A path in the thread's folder of `/proc`.
    pub fn proc_path(&self, rest: impl Display) -> PathBuf {
        format!("/proc/{}/{rest}", self.syscall.pid).into()
    }

    /// The id of the thread's process.
    pub fn process_id(&self) -> Result<u32> {
        self.proc_field("status", "Tgid:", 10)
    }

    pub fn umask(&self) -> Result<u32> {
        self.proc_field("status", "Umask:", 8)
    }

    /// Reads as much of `buffer` as is mapped, and returns that length.
    pub fn read_memory(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        memory::read(self.nix_pid(), address, buffer)
    }

    pub fn write_memory(&self, address: u64, bytes: &[u8]) -> Result<usize> {
        memory::write(self.nix_pid(), address, bytes)
    }

    /// Reads a C string, and cuts it after [`PATH_MAX`] bytes.
    pub fn read_string(&self, address: u64) -> Result<OsString> {
        let mut bytes = [0; PATH_MAX];
        let length = self.read_memory(address, &mut bytes)?;
        let end = memchr::memchr(0, &bytes[..length]).unwrap_or(length);
        Ok(OsString::from_vec(bytes[..end].to_vec()))
    }

    /// The IP address of the call, if it is `number`, which is that of `connect` or of `bind`.
    pub fn address_of(&self, number: libc::c_long) -> Option<SocketAddr> {
        if self.syscall.number != number {
            return None;
        }
        // The start of a `sockaddr_in` or a `sockaddr_in6`.
        let mut raw = [0; 24];
        self.read_memory(self.syscall.args[1], &mut raw).ok()?;
        let family = u16::from_ne_bytes([raw[0], raw[1]]);
        let port = u16::from_be_bytes([raw[2], raw[3]]);
        let ip = match i32::from(family) {
            libc::AF_INET => IpAddr::from(*raw[4..].first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*raw[8..].first_chunk::<16>()?),
            _ => return None,
        };
        Some(SocketAddr::new(ip, port))
    }

    /// The socket that a call such as `connect` or `bind` acts on.
    pub fn socket_number(&self) -> RawFd {
        self.syscall.args[0] as RawFd
    }

    pub fn socket_flags(&self) -> Result<OFlags> {
        let file = format_args!("fdinfo/{}", self.socket_number());
        Ok(OFlags::from_bits_retain(self.proc_field(file, "flags:", 8)?))
    }

    pub fn is_socket_udp(&self) -> Result<bool> {
        let socket = self.proc_path(format_args!("fd/{}", self.socket_number()));
        let mut name = [0; 32];
        fs::getxattr(socket, "system.sockprotoname", &mut name).map_err(|_| Errno::NOTSOCK)?;
        Ok(name.starts_with(b"UDP"))
    }

    /// Puts `replacement` in the place of the socket that the call acts on, with the same flags.
    pub fn replace_socket(&self, replacement: BorrowedFd) -> Result<()> {
        let flags = self.socket_flags()?;
        fs::fcntl_setfl(replacement, flags & OFlags::NONBLOCK)?;
        let mut request = self.add_fd_request(replacement, flags.contains(OFlags::CLOEXEC));
        request.flags = libc::SECCOMP_ADDFD_FLAG_SETFD as u32;
        request.newfd = self.socket_number() as u32;
        seccomp::add_fd(self.listener.as_fd(), request)
    }

    /// Writes to the process's own stderr, so that `line` follows the agent's redirections. It
    /// blocks while that stream is full.
    pub fn write_to_stderr(&self, line: &[u8]) {
        if let Ok(stderr) = self.duplicate_stderr().or_else(|_| self.reopen_stderr()) {
            let _ = File::from(stderr).write_all(line);
        }
    }

    /// Lets the thread go on. If it has died meanwhile, nothing happens.
    pub fn answer(&self, answer: Result<Answer>) {
        let mut response =
            libc::seccomp_notif_resp { id: self.syscall.id, val: 0, error: 0, flags: 0 };
        match answer {
            Ok(Answer::Value(value)) => response.val = value,
            Ok(Answer::Continue) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Answer::Descriptor { fd, close_on_exec }) => {
                let mut request = self.add_fd_request(fd.as_fd(), close_on_exec);
                // With this flag, adding the descriptor also answers the call.
                request.flags = libc::SECCOMP_ADDFD_FLAG_SEND as u32;
                match seccomp::add_fd(self.listener.as_fd(), request) {
                    Ok(()) => return,
                    Err(errno) => response.error = -errno.raw_os_error(),
                }
            }
            Err(errno) => response.error = -errno.raw_os_error(),
        }
        let _ = seccomp::respond(self.listener.as_fd(), response);
    }

    fn add_fd_request(&self, fd: BorrowedFd, close_on_exec: bool) -> libc::seccomp_notif_addfd {
        libc::seccomp_notif_addfd {
            id: self.syscall.id,
            flags: 0,
            srcfd: fd.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        }
    }

    fn duplicate_stderr(&self) -> Result<OwnedFd> {
        let pid = Pid::from_raw(self.syscall.pid as i32).ok_or(Errno::SRCH)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty())?;
        pidfd_getfd(pidfd, libc::STDERR_FILENO, PidfdGetfdFlags::empty())
    }

    /// For Docker, which forbids `pidfd_getfd`. Only a pipe is reopened, because reopening a file
    /// could write where the process itself may not.
    fn reopen_stderr(&self) -> Result<OwnedFd> {
        let stderr =
            fs::open(self.proc_path("fd/2"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        if !descriptors::is_pipe(&stderr) {
            return Err(Errno::BADF);
        }
        descriptors::reopen(&stderr, OFlags::WRONLY | OFlags::NONBLOCK)
    }

    /// The number after `name` in one of the thread's files in `/proc`.
    fn proc_field(&self, file: impl Display, name: &str, radix: u32) -> Result<u32> {
        let bytes = std::fs::read(self.proc_path(file)).map_err(|_| Errno::BADF)?;
        let text = String::from_utf8_lossy(&bytes);
        let value = text.lines().find_map(|line| line.strip_prefix(name)).ok_or(Errno::IO)?;
        u32::from_str_radix(value.trim(), radix).map_err(|_| Errno::IO)
    }

    fn nix_pid(&self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.syscall.pid as i32)
    }
}
