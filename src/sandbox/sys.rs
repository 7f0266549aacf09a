//! The raw system calls that neither nix nor rustix wraps. None of them allocates.

use std::ffi::{CStr, c_char, c_long};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::{mem, ptr};

use nix::libc;
use rustix::io::{Errno, Result};
use rustix::mount::MountAttrFlags;
use rustix::process::{Pid, Signal};

use super::mapping::Mapping;

// The standard library's unwinder, linked in. As a shared library it is 2% of every call.
#[cfg(all(target_env = "gnu", panic = "abort"))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

fn checked(result: c_long) -> Result<c_long> {
    if result < 0 {
        Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw()))
    } else {
        Ok(result)
    }
}

/// Forks into new namespaces. The parent gets the child's id, and the child `None`.
///
/// # Safety
/// Another thread may hold the allocator's lock, so the child must not allocate or unwind.
pub unsafe fn fork(namespaces: i32) -> Result<Option<Pid>> {
    let flags = c_long::from(namespaces | libc::SIGCHLD);
    // SAFETY: with no stack and no CLONE_VM this is a plain fork; the caller answers for the child.
    checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })
        .map(|pid| Pid::from_raw(pid as i32))
}

/// Runs `child` in a new process that borrows this one's memory, which is faster than copying it.
/// Returns once the child has started a program or exited.
pub fn vfork(mut child: &dyn Fn()) -> Result<Pid> {
    extern "C" fn enter(child: *mut libc::c_void) -> i32 {
        // SAFETY: this is the pointer passed below, and its frame waits for us.
        unsafe { (*child.cast::<&dyn Fn()>())() };
        1
    }
    // Mapped, since every page of a local array would be touched.
    let mut stack = Mapping::pointers(8192)?;
    let top = stack.slots().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child has an aligned stack of its own, and the only other user of the memory is
    // suspended until the child is done with it.
    let pid = unsafe { libc::clone(enter, top.cast(), flags, (&raw mut child).cast()) };
    Pid::from_raw(checked(pid.into())? as i32).ok_or(Errno::CHILD)
}

/// Gives this process mounts and IPC of its own, and perhaps a network.
pub fn unshare(network: bool) -> Result<()> {
    let flags =
        libc::CLONE_NEWNS | libc::CLONE_NEWIPC | if network { libc::CLONE_NEWNET } else { 0 };
    // SAFETY: takes no pointer, and leaves descriptors alone.
    checked(unsafe { libc::unshare(flags) }.into()).map(drop)
}

/// Kills every other process of a namespace, if this is its first. Elsewhere it does nothing.
pub fn kill_namespace() {
    if rustix::process::getpid().is_init() {
        // SAFETY: takes no pointer.
        unsafe { libc::kill(-1, libc::SIGKILL) };
    }
}

pub fn exit(status: i32) -> ! {
    // SAFETY: ends the process without touching its memory.
    unsafe { libc::_exit(status) }
}

/// As `execveat`, which the filter does not report: the policy has judged this program already.
///
/// # Safety
/// `argv` and `env` point to C strings and end with a null pointer.
pub unsafe fn execve(program: &CStr, argv: &[*const c_char], env: &[*const c_char]) -> Result<()> {
    let (program, argv, env) = (program.as_ptr(), argv.as_ptr(), env.as_ptr());
    // SAFETY: as the caller promises.
    checked(unsafe { libc::syscall(libc::SYS_execveat, libc::AT_FDCWD, program, argv, env, 0) })
        .map(drop)
}

/// Closes every descriptor but those in `keep`.
///
/// # Safety
/// The owners of the closed descriptors never use or drop them.
pub unsafe fn close_all_but(keep: &mut [RawFd]) -> Result<()> {
    keep.sort_unstable();
    let mut first = 0;
    for &kept in keep.iter().chain(&[RawFd::MAX]) {
        if first < kept {
            // SAFETY: as the caller promises.
            checked(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0u32) })?;
        }
        first = kept.saturating_add(1);
    }
    Ok(())
}

pub fn close_all_on_exec() -> Result<()> {
    let flags = libc::CLOSE_RANGE_CLOEXEC;
    // SAFETY: only sets a flag; every descriptor stays open.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 0u32, u32::MAX, flags) }).map(drop)
}

/// # Safety
/// Whoever owned `number` never uses or drops it.
pub unsafe fn renumber(fd: BorrowedFd, number: RawFd) -> Result<()> {
    // SAFETY: as the caller promises.
    checked(unsafe { libc::dup2(fd.as_raw_fd(), number) }.into()).map(drop)
}

/// Like ignoring it, but no program inherits that.
pub fn survive(signal: Signal) {
    extern "C" fn nothing(_: i32) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(signal.as_raw(), nothing as *const () as libc::sighandler_t) };
}

/// Gives every signal its default action. `exec` would hand on that one is ignored.
pub fn default_signal_actions() {
    // SAFETY: installs no handler. It fails, harmlessly, for SIGKILL and SIGSTOP.
    (1..32).for_each(|signal| _ = unsafe { libc::signal(signal, libc::SIG_DFL) });
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Takes the next of the blocked `signals`; `None` when `wait` passes first.
pub fn next_signal(signals: &libc::sigset_t, wait: Option<&libc::timespec>) -> Option<i32> {
    let wait = wait.map_or(ptr::null(), ptr::from_ref);
    // SAFETY: both pointers come from references, and the kernel accepts null for the others.
    let signal = unsafe { libc::sigtimedwait(signals, ptr::null_mut(), wait) };
    (signal > 0).then_some(signal)
}

/// It also becomes private: what the host mounts there later would arrive without `flags`.
pub fn restrict_mount(mount: BorrowedFd, flags: MountAttrFlags, recursive: bool) -> Result<()> {
    // struct mount_attr: set, clear, propagation, user namespace.
    let attr: [u64; 4] = [flags.bits().into(), 0, libc::MS_PRIVATE, 0];
    let how = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, size) = (mount.as_raw_fd(), size_of_val(&attr));
    // SAFETY: the kernel reads `size` bytes of `attr` and an empty C string.
    checked(unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), how, &attr, size) })
        .map(drop)
}

pub fn raise_loopback(socket: BorrowedFd) -> Result<()> {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as c_char, b'o' as c_char]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as i16;
    // SAFETY: this ioctl reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }.into())
        .map(drop)
}

/// `label` is an alias of an interface, such as `lo:1`.
pub fn add_address(socket: BorrowedFd, label: &CStr, address: std::net::Ipv4Addr) -> Result<()> {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request
        .ifr_name
        .iter_mut()
        .zip(label.to_bytes().iter().take(15))
        .for_each(|(slot, byte)| *slot = *byte as c_char);
    // A `sockaddr_in`: after the family come the port and the address.
    let mut sa_data = [0; 14];
    sa_data[2..6].copy_from_slice(&address.octets().map(|byte| byte as c_char));
    request.ifr_ifru.ifru_addr = libc::sockaddr { sa_family: libc::AF_INET as u16, sa_data };
    // SAFETY: this ioctl reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &request) }.into())
        .map(drop)
}

/// The kernel's Landlock version; 0 without Landlock.
pub fn landlock_abi() -> u32 {
    static ABI: std::sync::LazyLock<c_long> = std::sync::LazyLock::new(|| {
        // SAFETY: with the version flag, the kernel reads no memory.
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1u32) }
    });
    (*ABI).max(0) as u32
}

pub fn landlock_ruleset(file_rights: u64, scopes: u64) -> Result<OwnedFd> {
    let attr: [u64; 3] = [file_rights, 0, scopes];
    let size = size_of_val(&attr);
    // SAFETY: the kernel reads `size` bytes of `attr`, and returns a descriptor that nobody owns.
    unsafe {
        let fd = checked(libc::syscall(libc::SYS_landlock_create_ruleset, &attr, size, 0u32))?;
        Ok(OwnedFd::from_raw_fd(fd as RawFd))
    }
}

pub fn landlock_allow(ruleset: BorrowedFd, beneath: BorrowedFd, rights: u64) -> Result<()> {
    #[repr(C, packed)]
    struct PathBeneath(u64, RawFd);
    let (fd, rule) = (ruleset.as_raw_fd(), PathBeneath(rights, beneath.as_raw_fd()));
    // SAFETY: for rule type 1 the kernel reads one `PathBeneath`.
    checked(unsafe { libc::syscall(libc::SYS_landlock_add_rule, fd, 1u32, &rule, 0u32) }).map(drop)
}

pub fn landlock_enforce(ruleset: BorrowedFd) -> Result<()> {
    // SAFETY: takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0u32) })
        .map(drop)
}

/// Installs `filter`, and returns the descriptor on which its notifications arrive.
pub fn seccomp_enforce(filter: &[libc::sock_filter]) -> Result<OwnedFd> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // Once we have taken a call up, a signal must not make the process repeat it.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: the kernel only reads `filter`, and returns a descriptor that nobody owns.
    unsafe {
        let fd = checked(libc::syscall(libc::SYS_seccomp, mode, flags, &program))?;
        Ok(OwnedFd::from_raw_fd(fd as RawFd))
    }
}

/// From a listener, or if `is_relayed` from the socket that `seccomp_relay` writes to.
pub fn seccomp_receive(source: BorrowedFd, is_relayed: bool) -> Result<libc::seccomp_notif> {
    // SAFETY: any bytes are a valid `seccomp_notif`, and either call writes at most one.
    unsafe {
        let (fd, mut call) = (source.as_raw_fd(), mem::zeroed::<libc::seccomp_notif>());
        checked(match is_relayed {
            true => libc::read(fd, (&raw mut call).cast(), size_of_val(&call)) as c_long,
            false => libc::ioctl(fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).into(),
        })?;
        Ok(call)
    }
}

pub fn seccomp_relay(socket: BorrowedFd, call: &libc::seccomp_notif) -> Result<()> {
    let (bytes, size) = (ptr::from_ref(call).cast(), size_of_val(call));
    // SAFETY: the kernel reads just that one value.
    checked(unsafe { libc::send(socket.as_raw_fd(), bytes, size, libc::MSG_NOSIGNAL) } as c_long)
        .map(drop)
}

pub fn seccomp_add(listener: BorrowedFd, order: libc::seccomp_notif_addfd) -> Result<()> {
    // SAFETY: this ioctl reads one `seccomp_notif_addfd`.
    checked(
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &order) }
            .into(),
    )
    .map(drop)
}

/// Has a call and its answer stay on one processor, which is several times faster. From Linux 6.6.
pub fn seccomp_hurry(listener: BorrowedFd) {
    // SAFETY: this ioctl takes a number.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, 1usize) };
}

/// The kernel's own `struct statx`, or without a mask its `struct stat`.
pub fn raw_stat(file: BorrowedFd, mask: Option<u32>, into: &mut [u8; 256]) -> Result<usize> {
    let (fd, empty, how, into) =
        (file.as_raw_fd(), c"".as_ptr(), libc::AT_EMPTY_PATH, into.as_mut_ptr());
    // SAFETY: neither structure has more than 256 bytes.
    unsafe {
        match mask {
            Some(mask) => {
                checked(libc::syscall(libc::SYS_statx, fd, empty, how, mask, into)).map(|_| 256)
            }
            None => {
                checked(libc::syscall(libc::SYS_fstat, fd, into)).map(|_| size_of::<libc::stat>())
            }
        }
    }
}

/// Without a capability this cannot be undone.
pub fn bind_to_interface(socket: BorrowedFd, index: i32) -> Result<()> {
    let (level, name, value) =
        (libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX, (&raw const index).cast());
    // SAFETY: the kernel reads the four bytes of `index`.
    checked(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, 4) }.into()).map(drop)
}

pub fn seccomp_answer(listener: BorrowedFd, mut answer: libc::seccomp_notif_resp) -> Result<()> {
    let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
    // SAFETY: this ioctl reads one `seccomp_notif_resp`.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), request, &mut answer) }.into()).map(drop)
}
