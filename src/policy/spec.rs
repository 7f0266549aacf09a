//! What a sandbox is to be: what it may read, write, start and reach, and what is covered in it.
//!
//! A spec says nothing of mounts or system calls. Each back end compiles it in its own way. Only
//! the policy can make one, and nothing can change one afterwards.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::machine::Environment;
use crate::registry::Network;

/// wardsh's own folder inside every sandbox.
pub const OWN_FOLDER: &str = "/.wardsh";
/// Where a shim finds its supervisor.
pub const SOCKET: &str = "/.wardsh/socket";
/// The folder of shims, first on the shell's PATH.
pub const SHIMS: &str = "/.wardsh/bin";
/// Where a credential that is injected as a file appears.
pub const CREDENTIAL_FILE: &str = "/.wardsh/credential";
/// The certificate authorities that the sandbox's programs are to trust.
pub const AUTHORITIES_FILE: &str = "/.wardsh/ca.pem";
/// Where the shell sees its workspace's saved output.
pub const OUTPUTS: &str = "/.wardsh/output";
/// A file that only a harness's sandbox has.
pub const HARNESS_FILE: &str = "/.wardsh/harness";
/// A tool's HOME and TMPDIR. It is not the real home's path, because Landlock would extend the
/// right to write there to everything that is visible below it.
pub const SCRATCH: &str = "/.wardsh/scratch";
pub const TMP: &str = "/tmp";
pub const VAR_TMP: &str = "/var/tmp";
/// What a login shell must do after the system's profile.
pub const PROFILE: &str = "/.wardsh/profile";

/// Every dotenv file's name has one of these.
const DOTENV_PARTS: [&str; 4] = [".env", "env.", ".vars", "flaskenv"];

#[derive(Debug)]
pub struct Spec {
    pub(super) program: PathBuf,
    pub(super) argv: Vec<OsString>,
    pub(super) env: Environment,
    pub(super) cwd: PathBuf,
    pub(super) paths: Vec<PathRule>,
    pub(super) guards: Guards,
    pub(super) copies: PathBuf,
    pub(super) exec: Arc<ExecAllowlist>,
    pub(super) network: Network,
    pub(super) published_ports: Vec<u16>,
    pub(super) is_screened: bool,
    pub(super) has_shims: bool,
    pub(super) runs_agents_code: bool,
    pub(super) is_persistent: bool,
    pub(super) may_share_loopback: bool,
    pub(super) short_tmp: PathBuf,
    pub(super) max_processes: u32,
    pub(super) max_open_files: u32,
}

impl Spec {
    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn argv(&self) -> &[OsString] {
        &self.argv
    }

    /// The whole environment, but for the credential and a write's key.
    pub fn env(&self) -> &Environment {
        &self.env
    }

    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// Everything that is visible beside `/dev` and `/proc`. A folder comes before what is in it.
    pub fn paths(&self) -> &[PathRule] {
        &self.paths
    }

    /// Whether the files of any visible folder may not be read.
    pub fn has_unreadable_folder(&self) -> bool {
        self.paths.iter().filter_map(PathRule::access).any(|access| !access.read)
    }

    /// What is protected among the visible paths.
    pub fn guards(&self) -> &Guards {
        &self.guards
    }

    /// The host's folder that has the source of every substitution.
    pub fn copies(&self) -> &Path {
        &self.copies
    }

    pub fn exec(&self) -> &ExecAllowlist {
        &self.exec
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The ports on which the person may reach its servers.
    pub fn published_ports(&self) -> &[u16] {
        &self.published_ports
    }

    /// Whether the supervisor sees each connection although it has the host's own network, and
    /// gives the gateway those to a service.
    pub fn is_screened(&self) -> bool {
        self.is_screened
    }

    /// If it does, it holds no real credential, and needs no protection from the shell.
    pub fn runs_agents_code(&self) -> bool {
        self.runs_agents_code
    }

    /// Whether its programs can call the supervisor. True for the shell, and never for a tool.
    pub fn has_shims(&self) -> bool {
        self.has_shims
    }

    /// Whether it outlives one call.
    pub fn is_persistent(&self) -> bool {
        self.is_persistent
    }

    /// Whether it may use the host's loopback where it cannot have its own.
    pub fn may_share_loopback(&self) -> bool {
        self.may_share_loopback
    }

    /// Where a back end may put a short link to the host's folder behind the sandbox's `/tmp`.
    pub fn short_tmp(&self) -> &Path {
        &self.short_tmp
    }

    pub fn max_processes(&self) -> u32 {
        self.max_processes
    }

    pub fn max_open_files(&self) -> u32 {
        self.max_open_files
    }
}

/// What is at one path of the sandbox. No folder of the path is a symlink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathRule {
    pub path: PathBuf,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// A file or folder of the host.
    Host {
        source: PathBuf,
        access: Access,
    },
    /// A folder in wardsh's state folder, which lasts from call to call. The agent may have put
    /// anything in it, even in the place of a later rule's path.
    Private {
        source: PathBuf,
        access: Access,
    },
    /// An empty folder that ends with the sandbox.
    Scratch(Access),
    /// A file with these bytes.
    File(Vec<u8>),
    Symlink(PathBuf),
}

impl PathRule {
    pub fn new(path: impl Into<PathBuf>, content: Content) -> Self {
        Self { path: path.into(), content }
    }

    /// The host's `path`, at the same place.
    pub fn host(path: &Path, access: Access) -> Self {
        Self::new(path, Content::Host { source: path.to_owned(), access })
    }

    /// `None` for a file or a symlink of wardsh's own.
    pub fn access(&self) -> Option<Access> {
        match self.content {
            Content::Host { access, .. }
            | Content::Private { access, .. }
            | Content::Scratch(access) => Some(access),
            Content::File(_) | Content::Symlink(_) => None,
        }
    }
}

/// What may be done beside listing folders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// Whether its files may be opened for reading, and its symlinks followed.
    pub read: bool,
    pub write: bool,
    /// Whether code may be loaded from it. If not, even the dynamic loader cannot run a file there.
    pub code: bool,
}

impl Access {
    pub const DATA: Self = Self { read: true, write: false, code: false };
    pub const CODE: Self = Self { read: true, write: false, code: true };
    pub const WRITABLE_DATA: Self = Self { read: true, write: true, code: false };
    pub const ALL: Self = Self { read: true, write: true, code: true };
}

/// What keeps the protected files safe.
#[derive(Debug, Default)]
pub struct Guards {
    /// In the order in which to apply them.
    pub protections: Vec<(PathBuf, Protection)>,
    /// These are applied after the protections.
    pub substitutions: Vec<Substitution>,
    /// `None` if the supervisor need see no change to a file.
    pub watched: Option<WatchedNames>,
}

/// At `path` the sandbox has the host's `source`. It cannot be moved, replaced or deleted.
#[derive(Debug)]
pub struct Substitution {
    pub path: PathBuf,
    pub source: PathBuf,
    pub access: Access,
}

/// The supervisor sees each attempt to make, move or remove a file with one of these names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WatchedNames(pub(super) BTreeSet<OsString>);

impl WatchedNames {
    pub fn contains(&self, name: &OsStr) -> bool {
        let has =
            |part: &&str| memchr::memmem::find(name.as_encoded_bytes(), part.as_bytes()).is_some();
        self.0.contains(name) || DOTENV_PARTS.iter().any(has)
    }
}

/// Each one forbids all that those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protection {
    /// It cannot be moved, replaced or deleted.
    NoRename,
    ReadOnly,
    /// It cannot be opened.
    CoveredFile,
    CoveredFolder,
}

impl Protection {
    pub fn covered(is_folder: bool) -> Self {
        if is_folder { Self::CoveredFolder } else { Self::CoveredFile }
    }
}

/// The programs that may start.
#[derive(Debug, Default)]
pub struct ExecAllowlist {
    /// Files of the host, under whatever name they are started.
    pub files: Vec<PathBuf>,
    /// Folders of the sandbox, with all that is in them.
    pub folders: Vec<PathBuf>,
}
