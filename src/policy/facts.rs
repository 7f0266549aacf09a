//! What the policy knows about the host. The module `host` gathers it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::grant::OAuthLogin;
use super::machine::Machine;
use super::secret_paths::SecretPaths;
use super::spec::{Access, ExecAllowlist};
use super::view::View;
use crate::failure::Result;
use crate::registry::Name;

#[derive(Clone)]
pub struct HostFacts {
    pub machine: Arc<Machine>,
    pub installed: Arc<Installed>,
    pub scan: Arc<SecretScan>,
}

/// The files behind the programs that the registry declares, and what they need to see.
pub struct Installed {
    pub view: View,
    pub wardsh: PathBuf,
    pub bash: PathBuf,
    pub shell: Arc<Programs>,
    /// A tool that cannot be found fails only the calls that need it.
    pub tools: BTreeMap<Name, Result<ToolFacts>>,
    /// A script that wardsh was asked to run.
    pub script: Option<PathBuf>,
    /// Only in the facts for `wardsh launch`.
    pub harness: Option<HarnessFacts>,
}

/// The programs that may start in one sandbox.
#[derive(Default)]
pub struct Programs {
    pub allowlist: Arc<ExecAllowlist>,
    /// The names by which the registry declares them.
    pub names: Names,
    /// The installations that came with them.
    pub toolchains: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Names {
    whole: HashSet<Vec<u8>>,
    prefixes: Vec<Vec<u8>>,
}

impl Names {
    /// A name that ends in `*` stands for every name that starts so.
    pub fn add(&mut self, name: &str) {
        if let Some(prefix) = name.strip_suffix('*') {
            self.prefixes.push(prefix.into());
        } else {
            self.whole.insert(name.into());
        }
    }

    pub fn contains(&self, name: &OsStr) -> bool {
        let name = name.as_encoded_bytes();
        self.whole.contains(name) || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
    }
}

pub struct ToolFacts {
    pub program: PathBuf,
    pub programs: Arc<Programs>,
    /// The interpreters of its script that `runs` does not name. The kernel must let them start, but
    /// they are for that script only: a shell would run the workspace's hooks.
    pub interpreters: Vec<PathBuf>,
}

pub struct HarnessFacts {
    pub name: String,
    pub program: PathBuf,
    /// Those that it was given, with what it needs beside them.
    pub args: Vec<OsString>,
    /// The host's folder behind its home folder. It ends with the launch.
    pub home: PathBuf,
    pub answer_files: Vec<AnswerFile>,
    /// The programs and scripts of its hooks and helpers, which will also run outside.
    pub helpers_code: Vec<PathBuf>,
    /// For some of its model keys, by their variables.
    pub placeholders: BTreeMap<String, String>,
    /// The login of which it gets a twin.
    pub oauth: Option<OAuthLogin>,
}

/// Settings that a harness may change only in some keys, such as whether it trusts a folder.
#[derive(Clone)]
pub struct AnswerFile {
    pub path: PathBuf,
    /// Each is a path of keys.
    pub keys: Vec<Vec<String>>,
    /// Whether the harness rewrites it all the time, and so gets a copy in its home folder.
    pub is_copied: bool,
}

/// What is secret or protected at one moment. Each call from the agent gets a new scan.
pub struct SecretScan {
    pub secret_paths: SecretPaths,
    pub protections: Protections,
    /// The user's git configuration, without what holds tokens or needs keys.
    pub git_config: Vec<u8>,
    /// What follows it for the shell alone.
    pub git_config_for_shell: Vec<u8>,
    /// The files that it refers to, by their path in the sandbox. One makes git ignore the covers.
    pub git_files: Vec<(PathBuf, Vec<u8>)>,
    /// The harnesses' settings that the project lacks, each with whether it is a folder.
    pub missing_settings: Vec<(PathBuf, bool)>,
    /// The `.git` files of the person's worktrees that no sandbox sees.
    pub unseen_worktrees: Vec<PathBuf>,
}

impl SecretScan {
    pub fn shell_git_config(&self) -> Vec<u8> {
        [&self.git_config[..], &self.git_config_for_shell].concat()
    }
}

/// The paths that promises 4 and 7 protect inside the visible folders.
#[derive(Default)]
pub struct Protections {
    /// Unreadable, each with whether it is a folder.
    pub covered: BTreeMap<PathBuf, bool>,
    pub read_only: Vec<PathBuf>,
    /// The folders and symlinks that lead to one of those, which may not be moved or replaced.
    pub no_rename: BTreeSet<PathBuf>,
    /// The paths at which a sandbox gets a copy, in the place of any other protection.
    pub substitutes: BTreeMap<PathBuf, Copies>,
}

pub struct Copies {
    /// The shell may change it.
    pub for_shell: PathBuf,
    /// For tools and a harness, with what they may do to it. It has none of the shell's private changes.
    pub for_tools: Option<(PathBuf, Access)>,
    /// A dotenv file's twin as wardsh made it, where the agent cannot choose a placeholder.
    pub twin: Option<PathBuf>,
}

impl Protections {
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|level| self.covered.contains_key(level))
    }
}
