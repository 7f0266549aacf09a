//! A system call that waits for our answer, and the process that made it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use nix::libc;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::sys;

const PAGE: usize = 4096;

#[derive(Clone)]
pub struct Call {
    pub listener: Arc<OwnedFd>,
    pub raw: libc::seccomp_notif,
}

pub enum Answer {
    Value(i64),
    /// The kernel carries it out, with whatever the process's memory holds by then.
    Proceed,
    /// It returns a new descriptor, which is closed on exec if this says so.
    Descriptor(OwnedFd, bool),
}

impl Call {
    pub fn number(&self) -> libc::c_long {
        self.raw.data.nr.into()
    }

    /// A path in the calling thread's folder of /proc.
    pub fn proc(&self, rest: impl std::fmt::Display) -> PathBuf {
        format!("/proc/{}/{rest}", self.raw.pid).into()
    }

    /// One field of a file there, such as `status`.
    pub fn field(&self, file: impl std::fmt::Display, name: &str, radix: u32) -> Result<u32> {
        let text = std::fs::read(self.proc(file)).map_err(|_| Errno::BADF)?;
        let text = String::from_utf8_lossy(&text);
        let value = text.lines().find_map(|line| line.strip_prefix(name));
        value.and_then(|value| u32::from_str_radix(value.trim(), radix).ok()).ok_or(Errno::IO)
    }

    /// Reads as much as is there.
    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<usize> {
        let remote = [RemoteIoVec { base: address as usize, len: into.len() }];
        process_vm_readv(self.pid(), &mut [IoSliceMut::new(into)], &remote)
            .map_err(|_| Errno::FAULT)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<usize> {
        let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
        process_vm_writev(self.pid(), &[IoSlice::new(bytes)], &remote).map_err(|_| Errno::FAULT)
    }

    fn pid(&self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.raw.pid as i32)
    }

    /// The first page's worth of a C string.
    pub fn string(&self, address: u64) -> Result<OsString> {
        let mut bytes = [0; PAGE];
        let length = self.read(address, &mut bytes)?;
        let end = memchr::memchr(0, &bytes[..length]).unwrap_or(length);
        Ok(OsString::from_vec(bytes[..end].to_vec()))
    }

    /// Where it connects to, if it is connecting to an internet address.
    pub fn destination(&self) -> Option<SocketAddr> {
        let mut raw = [0; 24];
        (self.number() == libc::SYS_connect)
            .then(|| self.read(self.raw.data.args[1], &mut raw))?
            .ok()?;
        let ip = match i32::from(u16::from_ne_bytes([raw[0], raw[1]])) {
            libc::AF_INET => IpAddr::from(*raw[4..].first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*raw[8..].first_chunk::<16>()?),
            _ => return None,
        };
        Some(SocketAddr::new(ip, u16::from_be_bytes([raw[2], raw[3]])))
    }

    /// Those of the descriptor that is its first argument.
    pub fn flags(&self) -> Result<OFlags> {
        let file = format_args!("fdinfo/{}", self.raw.data.args[0] as i32);
        self.field(file, "flags:", 8).map(OFlags::from_bits_retain)
    }

    /// Puts `socket` in the place of the descriptor that is its first argument.
    pub fn replace(&self, socket: BorrowedFd) -> Result<()> {
        let flags = self.flags()?;
        fs::fcntl_setfl(socket, flags & OFlags::NONBLOCK)?;
        self.add(
            socket,
            libc::SECCOMP_ADDFD_FLAG_SETFD,
            self.raw.data.args[0] as u32,
            flags.contains(OFlags::CLOEXEC),
        )
    }

    fn add(&self, fd: BorrowedFd, how: libc::c_ulong, newfd: u32, closes: bool) -> Result<()> {
        let newfd_flags = if closes { libc::O_CLOEXEC as u32 } else { 0 };
        let order = libc::seccomp_notif_addfd {
            id: self.raw.id,
            flags: how as u32,
            srcfd: fd.as_raw_fd() as u32,
            newfd,
            newfd_flags,
        };
        sys::seccomp_add(self.listener.as_fd(), order)
    }

    /// Writes to the process's own stderr, so that `line` follows the agent's redirections. Blocks
    /// while that stream is full.
    pub fn say(&self, line: &[u8]) {
        let process = Pid::from_raw(self.raw.pid as i32).ok_or(Errno::SRCH);
        let stderr = process
            .and_then(|pid| {
                pidfd_getfd(pidfd_open(pid, PidfdFlags::empty())?, 2, PidfdGetfdFlags::empty())
            })
            .or_else(|_| {
                // Docker forbids the call above. Reopening a file could write where the process may not.
                let found =
                    fs::open(self.proc("fd/2"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
                if super::descriptors::is_pipe(&found) {
                    super::descriptors::reopen(&found, flags)
                } else {
                    Err(Errno::BADF)
                }
            });
        let _ = stderr.map(|stderr| File::from(stderr).write_all(line));
    }

    /// This fails only when the process is gone.
    pub fn answer(&self, answer: Result<Answer>) {
        let (val, error, flags) = match answer {
            Ok(Answer::Value(value)) => (value, 0, 0),
            Ok(Answer::Proceed) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Descriptor(fd, closes)) => {
                match self.add(fd.as_fd(), libc::SECCOMP_ADDFD_FLAG_SEND, 0, closes) {
                    Ok(()) => return,
                    Err(errno) => (0, -errno.raw_os_error(), 0),
                }
            }
            Err(errno) => (0, -errno.raw_os_error(), 0),
        };
        let _ = sys::seccomp_answer(
            self.listener.as_fd(),
            libc::seccomp_notif_resp { id: self.raw.id, val, error, flags },
        );
    }
}
