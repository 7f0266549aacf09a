//! The operations that build a sandbox, as data. `compile` writes them, and `builder` runs them.

use std::fmt;
use std::net::Ipv4Addr;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::mounts::Filesystem;
use crate::policy::{Access, Protection};
use crate::sandbox::program::WipedBytes;
use crate::sandbox::wire_guards::WireSubstitution;
use crate::sandbox::wire_path::WirePath;

/// A field named `at` or `from` is a path of the sandbox. One named `source` is a path of the host.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub enum SetupOp {
    /// Writes to an existing file in the host's `/proc`.
    WriteProcFile {
        file: String,
        value: String,
    },
    /// Keeps other processes of the same user from tracing pid1 or reading its memory.
    MakeUndumpable,
    /// Creates the mount and IPC namespaces, and optionally the network namespace.
    Unshare {
        network: bool,
    },
    BringUpLoopback,
    AddLoopbackAddress {
        alias: usize,
        address: Ipv4Addr,
    },
    /// This and the next two hand their socket over to the supervisor.
    BindNameServer,
    ListenOnPort(u16),
    ListenForShims,
    /// Mounts an empty root over `/`. A descriptor leads to the new root, while absolute paths
    /// still lead to the host's files until `EnterRoot`.
    CreateRoot,
    CreateFolder {
        at: WirePath,
    },
    /// An empty file to mount something on.
    CreateMountPoint {
        at: WirePath,
    },
    CreateFile {
        at: WirePath,
        content: WipedBytes,
    },
    CreateSymlink {
        at: WirePath,
        target: WirePath,
    },
    MountFilesystem {
        kind: Filesystem,
        at: WirePath,
    },
    /// Mounts the host's device of the same path.
    BindDevice {
        at: WirePath,
    },
    BindHost {
        source: WirePath,
        at: WirePath,
        access: Access,
    },
    BindInside {
        from: WirePath,
        at: WirePath,
    },
    Protect {
        protection: Protection,
        at: WirePath,
    },
    Substitute(WireSubstitution),
    /// Hands the supervisor a writable view of the root's own files, for cover updates.
    ShareOwnFiles,
    /// Makes one mount read-only, and leaves the mounts below it as they are.
    MakeReadOnly {
        at: WirePath,
    },
    /// A `chroot` is enough. The new root covers the old one, so `..` leads nowhere, and the program
    /// gets neither the capability nor a descriptor with which to leave.
    EnterRoot,
    /// Adds a Landlock rule. The child enforces the ruleset, and pid1 does not.
    AllowInLandlock {
        at: WirePath,
        rights: u64,
    },
    /// Leaves no way for root or a set-uid program to gain a capability through `exec`.
    EmptyBoundingSet,
}

/// Whether `errno` is how a machine says that it does not allow user namespaces. Docker says so at
/// once. Ubuntu, and a container with a read-only `/proc/sys`, say so only at a later operation.
pub fn is_denial(errno: Errno) -> bool {
    matches!(
        errno,
        Errno::PERM | Errno::ACCESS | Errno::NOSPC | Errno::NOSYS | Errno::INVAL | Errno::ROFS
    )
}

impl SetupOp {
    /// Whether only the machine's rules, and no file of the agent's, can make this fail. The failure
    /// of any other operation must not choose the back end, or the agent could choose it.
    pub fn depends_only_on_machine(&self) -> bool {
        matches!(
            self,
            Self::WriteProcFile { .. }
                | Self::Unshare { .. }
                | Self::BringUpLoopback
                | Self::CreateRoot
                | Self::EnterRoot
                | Self::MountFilesystem { kind: Filesystem::Devpts | Filesystem::Proc, .. }
        )
    }
}

/// Completes the sentence "cannot …".
impl fmt::Display for SetupOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WriteProcFile { file, .. } => write!(f, "write {file}"),
            Self::MakeUndumpable => write!(f, "protect the sandbox's process 1 from tracing"),
            Self::Unshare { .. } => write!(f, "create the sandbox"),
            Self::BringUpLoopback
            | Self::AddLoopbackAddress { .. }
            | Self::BindNameServer
            | Self::ListenOnPort(_) => write!(f, "give the sandbox its own network"),
            Self::ListenForShims => write!(f, "open the shims' socket"),
            Self::CreateRoot | Self::ShareOwnFiles | Self::EnterRoot => {
                write!(f, "give the sandbox its own root")
            }
            Self::CreateFolder { at }
            | Self::CreateMountPoint { at }
            | Self::CreateFile { at, .. }
            | Self::CreateSymlink { at, .. } => write!(f, "make {}", at.display()),
            Self::MountFilesystem { at, .. }
            | Self::BindDevice { at }
            | Self::BindHost { at, .. }
            | Self::BindInside { at, .. }
            | Self::Protect { at, .. }
            | Self::Substitute(WireSubstitution { at, .. })
            | Self::MakeReadOnly { at } => write!(f, "mount {}", at.display()),
            Self::AllowInLandlock { at, .. } => {
                write!(f, "add a Landlock rule for {}", at.display())
            }
            Self::EmptyBoundingSet => write!(f, "drop capabilities"),
        }
    }
}
