//! The basic facts about the host: its variables, its folders and its PATH.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::paths::{Disk, ResolvedPath};
use super::workspace::Workspace;

pub type Environment = BTreeMap<OsString, OsString>;

pub const STANDARD_FOLDERS: [&str; 6] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"];

pub struct Machine {
    pub disk: Box<dyn Disk>,
    /// wardsh's own environment, without the variables that hold a credential.
    pub variables: Environment,
    pub user: OsString,
    pub home: PathBuf,
    pub workspace: Workspace,
    pub search_path: SearchPath,
    /// Whether the kernel keeps a sandbox from the host's sockets, which otherwise need covers.
    pub guards_sockets: bool,
    /// Whether the supervisor can see a sandbox's system calls.
    pub can_listen: bool,
    /// A bundle that wardsh has made for a harness, in the place of `SSL_CERT_FILE`'s.
    pub authorities: Option<PathBuf>,
}

/// The caller's PATH, and then the standard folders.
#[derive(Default)]
pub struct SearchPath {
    pub all: Vec<PathBuf>,
    /// Those that the agent cannot write to, each once.
    pub trusted: Vec<TrustedFolder>,
}

pub struct TrustedFolder {
    pub as_written: PathBuf,
    pub resolved: PathBuf,
}

impl Machine {
    pub fn variable(&self, name: &str) -> Option<&OsString> {
        self.variables.get(OsStr::new(name))
    }

    /// Follows a path as the registry writes it: from `~`, from `$NAME`, or else from the workspace.
    /// `None` if that variable is not set.
    pub fn resolve(&self, written: &str) -> Option<ResolvedPath> {
        let (first, rest) = written.split_once('/').unwrap_or((written, ""));
        let rest = Path::new(rest.trim_start_matches('/'));
        if first == "~" {
            return Some(self.disk.resolve_from(&self.home, rest));
        }
        let Some(name) = first.strip_prefix('$') else {
            return Some(self.disk.resolve_from(&self.workspace.root, written.as_ref()));
        };
        let value = Path::new(self.variable(name.trim_matches(['{', '}']))?);
        value.is_absolute().then(|| self.disk.resolve(&value.join(rest)))
    }

    /// Like `resolve`, but a relative path is followed from each outer workspace too.
    pub fn resolve_in_each_workspace(&self, written: &str) -> Vec<ResolvedPath> {
        let mut paths = Vec::from_iter(self.resolve(written));
        if !written.starts_with(['/', '~', '$']) {
            for root in &self.workspace.outer {
                paths.push(self.disk.resolve_from(root, written.as_ref()));
            }
        }
        paths
    }

    /// `written` is a name, which is looked for in the trusted folders, or a path.
    pub fn has_program(&self, written: &str) -> bool {
        if written.contains('/') {
            self.resolve(written)
                .is_some_and(|path| path.exists() && self.disk.is_program(&path.target))
        } else {
            self.trusted_programs(written).next().is_some()
        }
    }

    pub fn trusted_folders(&self) -> impl Iterator<Item = &Path> {
        self.search_path.trusted.iter().map(|folder| folder.as_written.as_path())
    }

    /// Every program called `name` that the agent cannot have put there, in the order of the PATH.
    pub fn trusted_programs(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        self.trusted_folders().map(move |folder| folder.join(name)).filter(|file| {
            self.disk.is_program(file) && self.workspace.is_trusted(&self.disk.resolve(file))
        })
    }
}

/// The value of a PATH with these folders.
pub fn join_path<'a>(folders: impl IntoIterator<Item = &'a Path>) -> OsString {
    let folders: Vec<&OsStr> = folders.into_iter().map(Path::as_os_str).collect();
    folders.join(OsStr::new(":"))
}
