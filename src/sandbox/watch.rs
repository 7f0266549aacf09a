//! Shows the supervisor each program that a sandbox is about to start, and with a gateway each
//! connection that it is about to make.
//!
//! This is what gives a refusal its explanation, however the path was spelled. It is no boundary:
//! a process can change its arguments after they were read. Landlock and the mounts are.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IoSliceMut, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use nix::libc;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use tokio::io::unix::AsyncFd;

use super::{descriptors, sys};

/// Longer argument lists are judged by their start.
const MAX_ARGUMENTS: usize = 512;
const PAGE: usize = 4096;

pub struct Watch(Arc<AsyncFd<OwnedFd>>);

/// A process that waits in `execve` until this is dropped.
pub struct Start {
    listener: Arc<AsyncFd<OwnedFd>>,
    call: libc::seccomp_notif,
    refused: bool,
}

impl Watch {
    pub(super) fn new(listener: OwnedFd) -> std::io::Result<Self> {
        Ok(Self(Arc::new(descriptors::awaitable(listener)?)))
    }

    /// `None` once the sandbox is empty.
    pub async fn next(&self) -> Option<Start> {
        loop {
            let mut ready = self.0.readable().await.ok()?;
            // Receiving blocks whatever the descriptor's flags are, so look first.
            let mut state = [PollFd::new(self.0.get_ref(), PollFlags::IN)];
            poll(&mut state, Some(&Timespec::default())).ok()?;
            if state[0].revents().contains(PollFlags::IN) {
                if let Ok(call) = sys::seccomp_receive(self.0.as_fd()) {
                    return Some(Start { listener: self.0.clone(), call, refused: false });
                }
            } else if state[0].revents().contains(PollFlags::HUP) {
                return None;
            } else {
                ready.clear_ready();
            }
        }
    }
}

impl Start {
    pub fn process(&self) -> u32 {
        self.call.pid
    }

    /// The program's absolute path in the sandbox.
    pub fn program(&self) -> Option<PathBuf> {
        if libc::c_long::from(self.call.data.nr) != libc::SYS_execve {
            return None;
        }
        let path = PathBuf::from(self.string(self.call.data.args[0] as usize)?);
        if path.is_absolute() {
            return Some(path);
        }
        Some(std::fs::read_link(format!("/proc/{}/cwd", self.call.pid)).ok()?.join(path))
    }

    /// Where it connects to, if it is connecting.
    pub fn destination(&self) -> Option<SocketAddr> {
        let mut raw = [0; 24];
        self.read(self.call.data.args[1] as usize, &mut raw)
            .filter(|_| libc::c_long::from(self.call.data.nr) == libc::SYS_connect)?;
        let ip = match i32::from(u16::from_ne_bytes([raw[0], raw[1]])) {
            libc::AF_INET => IpAddr::from(*raw[4..].first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*raw[8..].first_chunk::<16>()?).to_canonical(),
            _ => return None,
        };
        Some(SocketAddr::new(ip, u16::from_be_bytes([raw[2], raw[3]])))
    }

    /// Whether a server of the sandbox's own is at `address`. Reading each table takes milliseconds.
    pub fn has_server(&self, address: SocketAddr) -> bool {
        // A socket that only listens has no remote address.
        let is_listed = |table: &&str| {
            let table = std::fs::read_to_string(format!("/proc/{}/net/{table}", self.call.pid));
            table.is_ok_and(|table| table.contains(&format!(":{:04X} 00000000", address.port())))
        };
        (address.ip().is_loopback() || address.ip().is_unspecified())
            && ["tcp", "tcp6", "udp"].iter().any(is_listed)
    }

    /// The arguments after the program's name.
    pub fn arguments(&self) -> Vec<OsString> {
        let list = self.call.data.args[1] as usize;
        let argument = |index: usize| {
            let mut pointer = [0; size_of::<usize>()];
            self.read(list.wrapping_add(index * pointer.len()), &mut pointer)?;
            self.string(usize::from_ne_bytes(pointer))
        };
        (1..=MAX_ARGUMENTS).map_while(argument).collect()
    }

    /// Fails the start with "permission denied", after `line` on the process's own stderr, so that
    /// it follows the agent's redirections. Blocks while that stream is full.
    pub fn refuse(mut self, line: &[u8]) {
        self.refused = true;
        let stderr = Pid::from_raw(self.call.pid as i32)
            .and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok())
            .and_then(|process| pidfd_getfd(process, 2, PidfdGetfdFlags::empty()).ok());
        if let Some(stderr) = stderr {
            let _ = File::from(stderr).write_all(line);
        }
    }

    /// The first page's worth of a C string.
    fn string(&self, address: usize) -> Option<OsString> {
        let mut bytes = [0; PAGE];
        let length = self.read(address, &mut bytes)?;
        let end = memchr::memchr(0, &bytes[..length]).unwrap_or(length);
        Some(OsString::from_vec(bytes[..end].to_vec()))
    }

    fn read(&self, base: usize, into: &mut [u8]) -> Option<usize> {
        let (pid, len) = (nix::unistd::Pid::from_raw(self.call.pid as i32), into.len());
        process_vm_readv(pid, &mut [IoSliceMut::new(into)], &[RemoteIoVec { base, len }]).ok()
    }
}

impl Drop for Start {
    fn drop(&mut self) {
        let (error, flags) = match self.refused {
            true => (-libc::EACCES, 0),
            false => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        };
        let answer = libc::seccomp_notif_resp { id: self.call.id, val: 0, error, flags };
        // It fails only when the process is gone.
        let _ = sys::seccomp_answer(self.listener.as_fd(), answer);
    }
}
