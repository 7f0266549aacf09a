//! The steps that build a sandbox, and the system calls behind each.
//!
//! Steps run in a forked child, so nothing here allocates. The new root is mounted over `/`, where
//! a descriptor reaches it while absolute paths still name the host's files, until `Enter`.

use std::ffi::{CStr, CString};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, CWD, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{self, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType};
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{self, CapabilitiesSecureBits as Secure, CapabilitySet, CapabilitySets};

use super::mount::{Options, Roots, attach, copy, exactly, filesystem};
use super::{Guard, sys};

/// A path named `at` or `from` is relative to the new root.
pub enum Step<'a> {
    /// Writes to an existing file under `/proc`.
    Set {
        file: &'static CStr,
        value: String,
    },
    Dumpable(bool),
    /// A network with only a loopback.
    OwnNetwork,
    Address {
        label: String,
        address: Ipv4Addr,
    },
    /// These two hand their socket to the supervisor.
    NameServer,
    Port(u16),
    NewRoot,
    Folder {
        at: CString,
    },
    File {
        at: CString,
        content: &'a [u8],
    },
    Link {
        at: CString,
        to: CString,
    },
    Listen {
        socket: BorrowedFd<'a>,
        address: SocketAddrUnix,
    },
    Filesystem {
        kind: &'static CStr,
        options: Options,
        at: CString,
        flags: MountAttrFlags,
    },
    BindHost {
        source: CString,
        at: CString,
        flags: MountAttrFlags,
    },
    BindInside {
        from: CString,
        at: CString,
        flags: MountAttrFlags,
    },
    Guard {
        guard: Guard,
        at: CString,
    },
    /// Hands the supervisor a way to rewrite the new root's own files.
    ShareRoot,
    /// Makes one mount read-only, and leaves those below it alone.
    Seal {
        at: CString,
    },
    /// The new root covers the old, so `..` leads nowhere, and the program gets neither the
    /// capability nor the descriptor that leaves a chroot. `pivot_root` would add a millisecond.
    Enter,
    /// A Landlock rule. A missing path needs none.
    Allow {
        ruleset: BorrowedFd<'a>,
        path: CString,
        rights: u64,
    },
    Limit {
        resource: Resource,
        most: u64,
    },
    DropCapabilities,
    ChangeFolder(CString),
}

impl Step<'_> {
    /// Whether only the machine's rules for namespaces, and no file of the agent's, can make it fail.
    pub fn is_privileged(&self) -> bool {
        matches!(self, Self::Set { .. } | Self::OwnNetwork | Self::NewRoot | Self::Enter)
            || matches!(self, Self::Filesystem { kind, .. } if *kind != c"tmpfs")
    }

    pub fn run(
        &self,
        roots: &mut Option<Roots>,
        hand_over: impl Fn(BorrowedFd) -> Result<()>,
    ) -> Result<()> {
        let root = || roots.as_ref().map(|roots| roots.new.as_fd()).ok_or(Errno::BADF);
        match self {
            Self::Set { file, value } => {
                let file = fs::open(*file, OFlags::WRONLY, Mode::empty())?;
                rustix::io::write(file, value.as_bytes()).map(drop)
            }
            Self::Dumpable(yes) => process::set_dumpable_behavior(match yes {
                true => process::DumpableBehavior::Dumpable,
                false => process::DumpableBehavior::NotDumpable,
            }),
            Self::OwnNetwork => sys::unshare_network().and_then(|()| {
                sys::raise_loopback(
                    net::socket(AddressFamily::INET, SocketType::DGRAM, None)?.as_fd(),
                )
            }),
            Self::Address { label, address } => sys::add_address(
                net::socket(AddressFamily::INET, SocketType::DGRAM, None)?.as_fd(),
                label,
                *address,
            ),
            Self::NameServer => {
                hand_over(bound(SocketType::DGRAM, (Ipv4Addr::LOCALHOST, 53).into())?.as_fd())
            }
            Self::Port(port) => {
                // One socket for both kinds of address, if the kernel has IPv6.
                let on = |address: IpAddr| bound(SocketType::STREAM, (address, *port).into());
                let socket = on(Ipv6Addr::UNSPECIFIED.into())
                    .or_else(|_| on(Ipv4Addr::UNSPECIFIED.into()))?;
                net::listen(&socket, 1024).and_then(|()| hand_over(socket.as_fd()))
            }
            Self::NewRoot => {
                let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
                mount::mount_change(c"/", private)?;
                let flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NOEXEC;
                let host = fs::open(c"/", OFlags::PATH, Mode::empty())?;
                let tree = filesystem(c"tmpfs", &[(c"mode", c"755")], flags)?;
                mount::move_mount(&tree, c"", CWD, c"/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
                *roots = Some(Roots { host, new: tree });
                Ok(())
            }
            Self::Folder { at } => may_exist(fs::mkdirat(root()?, &**at, Mode::from(0o755))),
            Self::File { at, content: [] } => {
                may_exist(fs::mknodat(root()?, &**at, FileType::RegularFile, Mode::from(0o600), 0))
            }
            Self::File { at, content } => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                let file = fs::openat(root()?, &**at, flags, Mode::from(0o600))?;
                let written = rustix::io::write(file, content)?;
                if written == content.len() { Ok(()) } else { Err(Errno::NOSPC) }
            }
            Self::Link { at, to } => may_exist(fs::symlinkat(&**to, root()?, &**at)),
            Self::Listen { socket, address } => {
                process::fchdir(root()?)?;
                net::bind(socket, address)?;
                net::listen(socket, 1024)
            }
            Self::Filesystem { kind, options, at, flags } => {
                attach(filesystem(kind, options, *flags)?, root()?, at)
            }
            Self::BindHost { source, at, flags } => attach(copy(CWD, source, *flags)?, root()?, at),
            Self::BindInside { from, at, flags } => {
                attach(copy(root()?, from, *flags)?, root()?, at)
            }
            Self::Guard { guard, at } => roots.as_ref().ok_or(Errno::BADF)?.guard(*guard, at),
            Self::ShareRoot => {
                let how = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_EMPTY_PATH;
                hand_over(mount::open_tree(root()?, c"", how)?.as_fd())
            }
            Self::Seal { at } => {
                let flags = MountAttrFlags::MOUNT_ATTR_RDONLY;
                sys::restrict_mount(exactly(root()?, at)?.as_fd(), flags, false)
            }
            Self::Enter => {
                process::fchdir(root()?)?;
                process::chroot(c".")
            }
            Self::Allow { ruleset, path, rights } => {
                match fs::open(&**path, OFlags::PATH, Mode::empty()) {
                    Ok(file) => sys::landlock_allow(*ruleset, file.as_fd(), *rights),
                    Err(_) => Ok(()),
                }
            }
            Self::Limit { resource, most } => {
                let most = process::getrlimit(*resource).maximum.unwrap_or(u64::MAX).min(*most);
                process::setrlimit(*resource, Rlimit { current: Some(most), maximum: Some(most) })
            }
            Self::DropCapabilities => drop_capabilities(),
            Self::ChangeFolder(path) => process::chdir(&**path),
        }
    }
}

fn bound(kind: SocketType, address: SocketAddr) -> Result<OwnedFd> {
    let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = net::socket_with(family, kind, net::SocketFlags::NONBLOCK, None)?;
    net::bind(&socket, &address).map(|()| socket)
}

fn may_exist(made: Result<()>) -> Result<()> {
    if made == Err(Errno::EXIST) { Ok(()) } else { made }
}

/// Leaves no capability, and no way for root or a set-uid program to get one back.
fn drop_capabilities() -> Result<()> {
    thread::set_no_new_privs(true)?;
    thread::set_capabilities_secure_bits(Secure::NO_ROOT | Secure::NO_ROOT_LOCKED)?;
    for bit in 0..64 {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            Err(Errno::INVAL) => break, // past the last that this kernel has
            other => other?,
        }
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
}

/// Completes "cannot …".
impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = CStr::to_string_lossy;
        match self {
            Self::Set { file, .. } => write!(f, "write {}", text(file)),
            Self::Dumpable(_) => write!(f, "shield the sandbox's first process"),
            Self::OwnNetwork | Self::Address { .. } | Self::NameServer | Self::Port(_) => {
                write!(f, "give the sandbox its own network")
            }
            Self::NewRoot | Self::ShareRoot | Self::Enter => {
                write!(f, "give the sandbox its own root")
            }
            Self::Folder { at } | Self::File { at, .. } | Self::Link { at, .. } => {
                write!(f, "make /{}", text(at))
            }
            Self::Listen { .. } => write!(f, "open the shims' socket"),
            Self::Filesystem { at, .. }
            | Self::BindHost { at, .. }
            | Self::BindInside { at, .. }
            | Self::Guard { at, .. }
            | Self::Seal { at } => write!(f, "mount /{}", text(at)),
            Self::Allow { path, .. } => write!(f, "add a Landlock rule for {}", text(path)),
            Self::Limit { resource, .. } => write!(f, "limit {resource:?}"),
            Self::DropCapabilities => write!(f, "drop capabilities"),
            Self::ChangeFolder(path) => write!(f, "enter {}", text(path)),
        }
    }
}
