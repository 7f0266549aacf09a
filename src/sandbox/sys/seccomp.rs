//! Installs a seccomp filter, and receives and answers its notifications.

use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::LazyLock;

use nix::libc;
use rustix::io::{Errno, Result};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::thread::SecureComputingMode;
use serde::{Deserialize, Serialize};

use super::errno::check;

/// A system call that the filter has suspended.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Syscall {
    /// What the answer must quote.
    pub id: u64,
    /// The calling thread, as the process that received the notification numbers it.
    pub pid: u32,
    pub number: libc::c_long,
    pub args: [u64; 6],
}

/// Installs `filter` on the calling thread, and returns the listener on which its notifications
/// arrive. A filter that has none gets a descriptor which reads as a listener whose processes have
/// all ended. It does not allocate.
pub(super) fn install(filter: &[libc::sock_filter]) -> Result<OwnedFd> {
    let len = u16::try_from(filter.len()).map_err(|_| Errno::INVAL)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut() };
    let notifies = filter.iter().any(|step| step.k == libc::SECCOMP_RET_USER_NOTIF);
    // Once a notification has been received, a signal must not make the process repeat the call.
    let listening =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let flags = if notifies { listening } else { 0 };
    // SAFETY: the kernel only reads `program` and the `len` instructions that it points to.
    let fd = check(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })?;
    if !notifies {
        return pipe_with(PipeFlags::CLOEXEC).map(|(reader, _)| reader);
    }
    // SAFETY: the kernel has just created this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// Whether a listener can be had. A process can be under only one, and WSL2 with mirrored networking
/// has put one on every process.
pub fn can_listen() -> bool {
    static CAN: LazyLock<bool> = LazyLock::new(|| {
        if rustix::thread::secure_computing_mode() == Ok(SecureComputingMode::Disabled) {
            return true;
        }
        let ret =
            |k| libc::sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k };
        let filter = [ret(libc::SECCOMP_RET_ALLOW), ret(libc::SECCOMP_RET_USER_NOTIF)];
        // A filter ends with the thread that has installed it.
        let probe = move || rustix::thread::set_no_new_privs(true).and_then(|()| install(&filter));
        let answer = std::thread::Builder::new().spawn(probe).map(|thread| thread.join());
        !matches!(answer, Ok(Ok(Err(Errno::BUSY))))
    });
    *CAN
}

/// Waits for the next notification, even if the listener is non-blocking.
pub fn receive(listener: BorrowedFd) -> Result<Syscall> {
    // SAFETY: all zeroes is a valid `seccomp_notif`, and the kernel requires it to start so.
    let mut raw: libc::seccomp_notif = unsafe { mem::zeroed() };
    let fd = listener.as_raw_fd();
    // SAFETY: this ioctl writes one `seccomp_notif`.
    check(unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut raw) })?;
    Ok(Syscall { id: raw.id, pid: raw.pid, number: raw.data.nr.into(), args: raw.data.args })
}

pub fn respond(listener: BorrowedFd, mut response: libc::seccomp_notif_resp) -> Result<()> {
    let fd = listener.as_raw_fd();
    // SAFETY: this ioctl reads one `seccomp_notif_resp`.
    check(unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) })?;
    Ok(())
}

/// Installs one of this process's descriptors in the process that made a suspended call.
pub fn add_fd(listener: BorrowedFd, request: libc::seccomp_notif_addfd) -> Result<()> {
    let fd = listener.as_raw_fd();
    // SAFETY: this ioctl reads one `seccomp_notif_addfd`.
    check(unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const request) })?;
    Ok(())
}

/// Has the kernel switch straight between a caller and the thread that answers it, which is several
/// times faster. It fails before Linux 6.6.
pub fn wake_synchronously(listener: BorrowedFd) -> Result<()> {
    const SYNC_WAKE_UP: usize = 1;
    let fd = listener.as_raw_fd();
    // SAFETY: this ioctl takes a number, not a pointer.
    check(unsafe { libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) })?;
    Ok(())
}
