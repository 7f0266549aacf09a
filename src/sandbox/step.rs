//! The steps that build a sandbox, and the system calls behind each.
//!
//! Steps run in a forked child, so nothing here allocates. The new root is mounted over `/`, where
//! a descriptor reaches it while absolute paths still name the host's files, until `Enter`.

use std::borrow::Cow;
use std::ffi::CStr;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, CWD, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{self, MountAttrFlags, MoveMountFlags, OpenTreeFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{self, Resource, Rlimit};
use rustix::thread::{self, CapabilitiesSecureBits as Secure, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use super::mount::{Filesystem, Roots, attach, copy, create, exactly, flags};
use super::{Access, Guard, SOCKET, landlock, sys};

/// A C string that can be read from a message where it lies.
#[derive(Serialize, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, [u8]>);

impl std::ops::Deref for Text<'_> {
    type Target = CStr;

    fn deref(&self) -> &CStr {
        CStr::from_bytes_with_nul(&self.0).unwrap_or_default()
    }
}

/// A path named `at` or `from` is relative to the new root.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub enum Step<'a> {
    /// Writes to an existing file under `/proc`.
    Set {
        file: Text<'a>,
        value: Text<'a>,
    },
    Dumpable(bool),
    /// Those that the fork leaves out, so that the supervisor need not wait for them.
    Namespaces {
        network: bool,
    },
    Loopback,
    Address {
        label: Text<'a>,
        address: Ipv4Addr,
    },
    /// These three hand their socket to the supervisor.
    NameServer,
    Port(u16),
    Shims,
    NewRoot,
    Folder {
        at: Text<'a>,
    },
    File {
        at: Text<'a>,
        #[serde(borrow)]
        content: Cow<'a, [u8]>,
    },
    Link {
        at: Text<'a>,
        to: Text<'a>,
    },
    Filesystem {
        kind: Filesystem,
        at: Text<'a>,
    },
    Device {
        source: Text<'a>,
        at: Text<'a>,
    },
    BindHost {
        source: Text<'a>,
        at: Text<'a>,
        access: Access,
    },
    BindInside {
        from: Text<'a>,
        at: Text<'a>,
    },
    Guard {
        guard: Guard,
        at: Text<'a>,
    },
    /// Hands the supervisor a way to rewrite the new root's own files.
    ShareRoot,
    /// Makes one mount read-only, and leaves those below it alone.
    Seal {
        at: Text<'a>,
    },
    /// The new root covers the old, so `..` leads nowhere, and the program gets neither the
    /// capability nor the descriptor that leaves a chroot. `pivot_root` would add a millisecond.
    Enter,
    /// A Landlock rule. A missing path needs none.
    Allow {
        path: Text<'a>,
        rights: u64,
    },
    Limits {
        processes: u32,
        open_files: u32,
    },
    /// Leaves no way for root or a set-uid program to gain a capability.
    BarCapabilities,
    DropCapabilities,
    ChangeFolder(Text<'a>),
}

impl Step<'_> {
    /// Whether only the machine's rules for namespaces, and no file of the agent's, can make it fail.
    pub fn is_privileged(&self) -> bool {
        matches!(
            self,
            Self::Set { .. }
                | Self::Namespaces { .. }
                | Self::Loopback
                | Self::NewRoot
                | Self::Enter
                | Self::Filesystem { kind: Filesystem::Terminals | Filesystem::Processes, .. }
        )
    }

    pub fn run(
        &self,
        roots: &mut Option<Roots>,
        ruleset: BorrowedFd,
        hand_over: impl Fn(BorrowedFd) -> Result<()>,
    ) -> Result<()> {
        let root = || roots.as_ref().map(|roots| roots.new.as_fd()).ok_or(Errno::BADF);
        match self {
            Self::Set { file, value } => {
                let file = fs::open(&**file, OFlags::WRONLY, Mode::empty())?;
                rustix::io::write(file, value.to_bytes()).map(drop)
            }
            Self::Dumpable(yes) => process::set_dumpable_behavior(match yes {
                true => process::DumpableBehavior::Dumpable,
                false => process::DumpableBehavior::NotDumpable,
            }),
            Self::Namespaces { network } => sys::unshare(*network),
            Self::Loopback => sys::raise_loopback(
                net::socket(AddressFamily::INET, SocketType::DGRAM, None)?.as_fd(),
            ),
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
            Self::Shims => {
                let (family, kind) = (AddressFamily::UNIX, SocketType::STREAM);
                let socket = net::socket_with(family, kind, SocketFlags::NONBLOCK, None)?;
                process::fchdir(root()?)?;
                net::bind(&socket, &SocketAddrUnix::new(&SOCKET[1..])?)?;
                net::listen(&socket, 1024).and_then(|()| hand_over(socket.as_fd()))
            }
            Self::NewRoot => {
                let (host, tree) =
                    (fs::open(c"/", OFlags::PATH, Mode::empty())?, Filesystem::Root.make()?);
                mount::move_mount(&tree, c"", CWD, c"/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
                *roots = Some(Roots { host, new: tree });
                Ok(())
            }
            Self::Folder { at } => may_exist(create(root()?, at, |folder, name| {
                fs::mkdirat(folder, name, Mode::from(0o755))
            })),
            Self::File { at, content } if content.is_empty() => {
                may_exist(create(root()?, at, |folder, name| {
                    fs::mknodat(folder, name, FileType::RegularFile, Mode::from(0o600), 0)
                }))
            }
            Self::File { at, content } => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                let file = create(root()?, at, |folder, name| {
                    fs::openat(folder, name, flags, Mode::from(0o600))
                })?;
                let written = rustix::io::write(file, content)?;
                if written == content.len() { Ok(()) } else { Err(Errno::NOSPC) }
            }
            Self::Link { at, to } => {
                may_exist(create(root()?, at, |folder, name| fs::symlinkat(&**to, folder, name)))
            }
            Self::Filesystem { kind, at } => attach(kind.make()?, root()?, at),
            Self::Device { source, at } => {
                // Read-only still lets a device be written to, but keeps root from changing its mode.
                let flags = MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NOSUID;
                attach(copy(CWD, source, flags)?, root()?, at)
            }
            Self::BindHost { source, at, access } => {
                attach(copy(CWD, source, flags(*access))?, root()?, at)
            }
            Self::BindInside { from, at } => {
                attach(copy(root()?, from, flags(Access::DATA))?, root()?, at)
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
            Self::Allow { path, rights } => landlock::allow(ruleset, &**path, *rights),
            Self::Limits { processes, open_files } => {
                // 1, not 0: the kernel takes 1 to mean no core dump through a pipe either.
                limit(Resource::Core, 1)?;
                limit(Resource::Nproc, *processes)?;
                limit(Resource::Nofile, *open_files.max(&16))
            }
            Self::BarCapabilities => bar_capabilities(),
            Self::DropCapabilities => {
                let none = CapabilitySet::empty();
                let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
                thread::set_capabilities(None, sets)
            }
            Self::ChangeFolder(path) => process::chdir(&**path),
        }
    }
}

fn limit(resource: Resource, most: u32) -> Result<()> {
    let most = process::getrlimit(resource).maximum.unwrap_or(u64::MAX).min(most.into());
    process::setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })
}

fn bound(kind: SocketType, address: SocketAddr) -> Result<OwnedFd> {
    let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = net::socket_with(family, kind, SocketFlags::NONBLOCK, None)?;
    net::bind(&socket, &address).map(|()| socket)
}

fn may_exist(made: Result<()>) -> Result<()> {
    if made == Err(Errno::EXIST) { Ok(()) } else { made }
}

fn bar_capabilities() -> Result<()> {
    thread::set_no_new_privs(true)?;
    thread::set_capabilities_secure_bits(Secure::NO_ROOT | Secure::NO_ROOT_LOCKED)?;
    for bit in 0..64 {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            Err(Errno::INVAL) => break, // past the last that this kernel has
            other => other?,
        }
    }
    Ok(())
}

/// Completes "cannot …".
impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = CStr::to_string_lossy;
        match self {
            Self::Set { file, .. } => write!(f, "write {}", text(file)),
            Self::Dumpable(_) => write!(f, "shield the sandbox's first process"),
            Self::Namespaces { .. } => write!(f, "create the sandbox"),
            Self::Loopback | Self::Address { .. } | Self::NameServer | Self::Port(_) => {
                write!(f, "give the sandbox its own network")
            }
            Self::NewRoot | Self::ShareRoot | Self::Enter => {
                write!(f, "give the sandbox its own root")
            }
            Self::Folder { at } | Self::File { at, .. } | Self::Link { at, .. } => {
                write!(f, "make /{}", text(at))
            }
            Self::Shims => write!(f, "open the shims' socket"),
            Self::Filesystem { at, .. }
            | Self::Device { at, .. }
            | Self::BindHost { at, .. }
            | Self::BindInside { at, .. }
            | Self::Guard { at, .. }
            | Self::Seal { at } => write!(f, "mount /{}", text(at)),
            Self::Allow { path, .. } => write!(f, "add a Landlock rule for {}", text(path)),
            Self::Limits { .. } => write!(f, "limit processes and open files"),
            Self::BarCapabilities | Self::DropCapabilities => write!(f, "drop capabilities"),
            Self::ChangeFolder(path) => write!(f, "enter {}", text(path)),
        }
    }
}
