//! A launch as plain data. The policy writes it, and the sandbox carries it out.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Executable;

/// wardsh's own folder inside every sandbox.
pub const INSIDE: &str = "/.wardsh";
/// Where a shim finds its supervisor.
pub const SOCKET: &str = "/.wardsh/socket";
/// The folder of shims, first on the shell's PATH.
pub const SHIMS: &str = "/.wardsh/bin";
/// Where a credential that is injected as a file appears.
pub const CREDENTIAL_FILE: &str = "/.wardsh/credential";

#[derive(Clone, Debug)]
pub struct Plan {
    pub program: PathBuf,
    pub argv: Vec<OsString>,
    /// The whole environment, but for the credential.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    /// Everything that is visible beyond `/dev` and `/proc`, outermost first.
    pub mounts: Vec<Mount>,
    /// What is protected among the mounts, in order.
    pub guards: Vec<(PathBuf, Guard)>,
    pub executable: Arc<Executable>,
    pub network: Network,
    /// Whether shims can call the supervisor. True for the shell, never for a tool.
    pub shims: bool,
    /// Whether it outlives one call, and so takes new guards while it runs.
    pub lasts: bool,
    /// Whether it may use the host's loopback, where it cannot have its own.
    pub shares_loopback: bool,
    /// Where the host may have a link to the sandbox's /tmp, if that cannot be mounted.
    pub short_tmp: PathBuf,
    pub max_processes: u32,
    pub max_open_files: u32,
}

/// As much of a plan as it takes to begin its sandbox.
#[derive(Clone, Copy, PartialEq)]
pub struct Outline {
    pub own_network: bool,
    pub gateway: bool,
    pub shims: bool,
    pub max_processes: u32,
}

impl Plan {
    pub fn outline(&self) -> Outline {
        Outline {
            own_network: self.network != Network::Any,
            gateway: matches!(self.network, Network::Gateway { .. }),
            shims: self.shims,
            max_processes: self.max_processes,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Network {
    /// A loopback of its own and nothing else.
    None,
    /// That loopback, with these further addresses, a name server and listeners on these ports.
    /// The supervisor gets the sockets.
    Gateway { ports: Vec<u16>, addresses: Vec<std::net::Ipv4Addr> },
    /// The host's network.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub write: bool,
    /// Without it the mount is `noexec`, so that not even the loader maps code from it.
    pub code: bool,
}

impl Access {
    pub const DATA: Self = Self { write: false, code: false };
    pub const CODE: Self = Self { write: false, code: true };
    pub const ALL: Self = Self { write: true, code: true };
}

/// One thing at one path of the sandbox. No path has a symlink among its folders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub at: PathBuf,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum What {
    /// A file or folder of the host.
    Host {
        source: PathBuf,
        access: Access,
    },
    /// An empty folder in memory.
    Scratch(Access),
    /// A file in memory.
    File(Vec<u8>),
    Link(PathBuf),
    /// Another file of the sandbox, over the one that is there.
    Copy(PathBuf),
}

/// Whatever has a guard cannot be moved, replaced or deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guard {
    Pinned,
    /// Nor changed.
    Frozen,
    /// Nor opened.
    HiddenFile,
    HiddenFolder,
}

impl Guard {
    pub const ALL: [Self; 4] = [Self::Pinned, Self::Frozen, Self::HiddenFile, Self::HiddenFolder];

    pub fn hidden(is_folder: bool) -> Self {
        if is_folder { Self::HiddenFolder } else { Self::HiddenFile }
    }
}

impl Mount {
    pub fn new(at: impl Into<PathBuf>, what: What) -> Self {
        Self { at: at.into(), what }
    }

    /// The host's `path`, at the same place.
    pub fn host(path: &Path, access: Access) -> Self {
        Self::new(path, What::Host { source: path.to_owned(), access })
    }
}
