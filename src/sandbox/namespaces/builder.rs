//! Runs the set-up operations, in pid1.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, CWD, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::mount::{self, MountAttrFlags, OpenTreeFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{self, DumpableBehavior};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet};

use super::mounts::{self, Roots};
use super::setup_ops::{SetupOp, is_denial};
use crate::policy::{Access, SOCKET};
use crate::sandbox::landlock::Ruleset;
use crate::sandbox::make_way::{self, Wanted};
use crate::sandbox::message::{self, Attachments};
use crate::sandbox::report::{Fault, Purpose, Report, errno_of};
use crate::sandbox::sys;
use crate::sandbox::sys::mount::Depth;
use crate::sandbox::wire_path::below_root;

const BACKLOG: i32 = 1024;
const DNS_PORT: u16 = 53;

struct Builder<'a> {
    ruleset: &'a Ruleset,
    control: &'a OwnedFd,
    /// This is set by `CreateRoot`.
    roots: Option<Roots>,
}

/// Runs `ops` in order, and stops at the first that fails.
pub fn build(
    ops: Vec<SetupOp>,
    ruleset: &Ruleset,
    control: &OwnedFd,
) -> std::result::Result<Roots, Fault> {
    let mut builder = Builder { ruleset, control, roots: None };
    for op in ops {
        if let Err(errno) = builder.run(&op) {
            return Err(fault(&op, errno));
        }
    }
    builder.roots.ok_or_else(|| Errno::BADF.into())
}

fn fault(op: &SetupOp, errno: Errno) -> Fault {
    let attempt = op.to_string();
    if op.depends_only_on_machine() && is_denial(errno) {
        Fault::Denied { attempt, errno: errno.raw_os_error() }
    } else {
        Fault::Setup { attempt, errno: errno.raw_os_error() }
    }
}

impl Builder<'_> {
    fn run(&mut self, op: &SetupOp) -> Result<()> {
        match op {
            SetupOp::WriteProcFile { file, value } => {
                let file = fs::open(file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
                write_whole(&file, value.as_bytes())
            }
            SetupOp::MakeUndumpable => {
                process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            }
            SetupOp::Unshare { network } => sys::mount::unshare(*network),
            SetupOp::BringUpLoopback => sys::net::bring_up_loopback(),
            SetupOp::AddLoopbackAddress { alias, address } => {
                sys::net::add_loopback_address(*alias, *address)
            }
            SetupOp::BindNameServer => {
                let socket = bind(SocketType::DGRAM, (Ipv4Addr::LOCALHOST, DNS_PORT).into())?;
                self.hand_over(Purpose::NameServer, socket)
            }
            SetupOp::ListenOnPort(port) => self.hand_over(Purpose::GatewayPort, listen(*port)?),
            SetupOp::ListenForShims => self.hand_over(Purpose::Shims, self.listen_for_shims()?),
            SetupOp::CreateRoot => {
                self.roots = Some(Roots::create()?);
                Ok(())
            }
            SetupOp::CreateFolder { at } => self.create(at, Wanted::Folder),
            SetupOp::CreateMountPoint { at } => self.create(at, Wanted::File),
            SetupOp::CreateSymlink { at, target } => self.create(at, Wanted::Symlink(target)),
            SetupOp::CreateFile { at, content } => {
                let (folder, name) = self.roots()?.open_parent(at)?;
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                write_whole(&fs::openat(folder, name, flags, Mode::from(0o600))?, &content.0)
            }
            SetupOp::MountFilesystem { kind, at } => self.roots_mut()?.mount(kind.create()?, at),
            SetupOp::BindDevice { at } => {
                // A device on a read-only mount can be written to, but root cannot change its mode.
                let flags = MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NOSUID;
                let device = mounts::clone_tree(&mounts::open_exactly(CWD, at)?, flags)?;
                self.roots_mut()?.mount(device, at)
            }
            SetupOp::BindHost { source, at, access } => {
                let tree = mounts::clone_tree(
                    &mounts::open_exactly(CWD, source)?,
                    mounts::flags_for(*access),
                )?;
                self.roots_mut()?.mount(tree, at)
            }
            SetupOp::BindInside { from, at } => {
                let tree = mounts::clone_tree(
                    &self.roots()?.open(from)?,
                    mounts::flags_for(Access::DATA),
                )?;
                self.roots_mut()?.mount(tree, at)
            }
            SetupOp::Protect { protection, at } => self.roots()?.protect(at, *protection),
            SetupOp::Substitute(substitution) => self.roots()?.substitute(substitution),
            SetupOp::ShareOwnFiles => {
                let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_EMPTY_PATH;
                self.hand_over(Purpose::OwnFiles, mount::open_tree(self.root()?, "", flags)?)
            }
            SetupOp::MakeReadOnly { at } => {
                let mount = self.roots()?.open(at)?;
                let flags = MountAttrFlags::MOUNT_ATTR_RDONLY;
                sys::mount::restrict(mount.as_fd(), flags, Depth::OneMount)
            }
            SetupOp::EnterRoot => {
                process::fchdir(self.root()?)?;
                process::chroot(".")
            }
            SetupOp::AllowInLandlock { at, rights } => match self.roots()?.open(at) {
                Ok(entry) => self.ruleset.allow_file(&entry, *rights),
                // What is missing needs no rule.
                Err(_) => Ok(()),
            },
            SetupOp::EmptyBoundingSet => empty_bounding_set(),
        }
    }

    fn roots(&self) -> Result<&Roots> {
        self.roots.as_ref().ok_or(Errno::BADF)
    }

    fn root(&self) -> Result<BorrowedFd<'_>> {
        Ok(self.roots()?.sandbox.as_fd())
    }

    fn roots_mut(&mut self) -> Result<&mut Roots> {
        self.roots.as_mut().ok_or(Errno::BADF)
    }

    fn create(&self, at: &Path, wanted: Wanted) -> Result<()> {
        let (folder, name) = self.roots()?.open_parent(at)?;
        make_way::create(&folder, name, wanted)
    }

    fn listen_for_shims(&self) -> Result<OwnedFd> {
        let socket = new_socket(AddressFamily::UNIX, SocketType::STREAM)?;
        // `bind` takes no descriptor for the folder, so the path is relative to the new root.
        process::fchdir(self.root()?)?;
        net::bind(&socket, &SocketAddrUnix::new(below_root(SOCKET.as_ref()))?)?;
        net::listen(&socket, BACKLOG)?;
        Ok(socket)
    }

    fn hand_over(&self, purpose: Purpose, fd: OwnedFd) -> Result<()> {
        let mut attachments = Attachments::default();
        let report = Report::Descriptor { purpose, fd: attachments.add(&fd) };
        message::send_with(self.control, &report, attachments)
            .map_err(|cause| Errno::from_raw_os_error(errno_of(&cause)))
    }
}

/// Listens on every address. One socket serves both IPv4 and IPv6, if the kernel has IPv6.
fn listen(port: u16) -> Result<OwnedFd> {
    let socket = bind(SocketType::STREAM, (Ipv6Addr::UNSPECIFIED, port).into())
        .or_else(|_| bind(SocketType::STREAM, (Ipv4Addr::UNSPECIFIED, port).into()))?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket)
}

fn bind(kind: SocketType, address: SocketAddr) -> Result<OwnedFd> {
    let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = new_socket(family, kind)?;
    net::bind(&socket, &address)?;
    Ok(socket)
}

/// The socket is non-blocking, as the supervisor's runtime needs it.
fn new_socket(family: AddressFamily, kind: SocketType) -> Result<OwnedFd> {
    net::socket_with(family, kind, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC, None)
}

/// A file in `/proc` must get its value in one write, and one in memory takes all unless it is full.
fn write_whole(file: &OwnedFd, content: &[u8]) -> Result<()> {
    if rustix::io::write(file, content)? < content.len() {
        return Err(Errno::NOSPC);
    }
    Ok(())
}

fn empty_bounding_set() -> Result<()> {
    thread::set_no_new_privs(true)?;
    thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        match thread::remove_capability_from_bounding_set(capability) {
            // This kernel has no more capabilities.
            Err(Errno::INVAL) => break,
            other => other?,
        }
    }
    Ok(())
}
