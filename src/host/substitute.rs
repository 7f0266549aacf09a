//! A file or folder in whose place the shell gets a copy that it may change.
//!
//! The real one stays out of every sandbox's reach. `prepare/copies/` keeps the copy up to date,
//! and carries over those of the agent's changes that may reach the real one.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::disk;
use crate::policy::{self, Access, OAuthLogin, Workspace};

/// The file beside a copy that has what the real one gave when they were last compared.
pub const BASE: &str = "base";

#[derive(Clone)]
pub struct Substitute {
    pub path: PathBuf,
    pub kind: Kind,
    /// Its folder in the state folder.
    pub store: PathBuf,
    /// The git folder that it is in, if the agent made that repository.
    pub agents_repository: Option<PathBuf>,
    /// A folder above it, which the copy follows when that is moved.
    anchor: Option<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    /// A dotenv file, with the keys in it that the registry's credentials name.
    Twin { credential_keys: Vec<String> },
    /// Harmless settings reach a repository's own file, and nothing reaches an included one.
    GitConfig { is_repositorys: bool },
    /// With a `checkout` it lies in the work tree, and its tracked files change for real.
    Hooks { checkout: Option<PathBuf> },
    /// A repository's `info/attributes`, with the lines that its twins need.
    Attributes { added: Vec<u8> },
    /// A harness's file or folder, or a file that a hook links to.
    Settings { is_folder: bool },
    /// Only the harness gets this copy, which has placeholders for the tokens.
    Login(OAuthLogin),
}

impl Substitute {
    pub fn new(workspace: &Workspace, path: &Path, anchor: Option<&Path>, kind: Kind) -> Self {
        let identity =
            anchor.and_then(|folder| disk::identity(disk::open_folder(folder).ok()?).ok());
        let name = match (anchor, identity) {
            (Some(anchor), Some(identity)) => {
                Path::new(&identity).join(path.strip_prefix(anchor).unwrap_or(path))
            }
            _ => path.to_owned(),
        };
        let tag = match kind {
            Kind::Twin { .. } => "twin",
            Kind::GitConfig { .. } => "git",
            Kind::Hooks { .. } => "hooks",
            Kind::Attributes { .. } => "attributes",
            Kind::Settings { is_folder: true } => "folder",
            Kind::Settings { is_folder: false } => "file",
            Kind::Login(_) => "login",
        };
        let hash = hex::encode(&Sha256::digest(name.as_os_str().as_encoded_bytes())[..10]);
        let store = workspace.copies().join(format!("{tag}-{hash}"));
        Self {
            path: path.to_owned(),
            kind,
            store,
            agents_repository: None,
            anchor: anchor.map(Path::to_owned),
        }
    }

    /// False once its checkout has been moved or removed.
    pub fn is_in_place(&self, workspace: &Workspace) -> bool {
        self.path.exists() && self.at(workspace, &self.path).store == self.store
    }

    /// The same one, after its checkout has been moved so that it is at `path`.
    pub fn at(&self, workspace: &Workspace, path: &Path) -> Self {
        let moved = |folder: &PathBuf| {
            let depth = self.path.strip_prefix(folder).ok()?.iter().count();
            path.ancestors().nth(depth).map(Path::to_owned)
        };
        let kind = match &self.kind {
            Kind::Hooks { checkout } => Kind::Hooks { checkout: checkout.as_ref().and_then(moved) },
            other => other.clone(),
        };
        let anchor = self.anchor.as_ref().and_then(moved);
        Self {
            agents_repository: self.agents_repository.as_ref().and_then(moved),
            ..Self::new(workspace, path, anchor.as_deref(), kind)
        }
    }

    /// Whether the agent has removed all that the copy had.
    pub fn is_emptied(&self) -> bool {
        if self.is_folder() {
            self.copy().read_dir().is_ok_and(|mut entries| entries.next().is_none())
        } else {
            self.copy().metadata().is_ok_and(|found| found.len() == 0)
        }
    }

    /// What the shell sees.
    pub fn copy(&self) -> PathBuf {
        self.store.join("copy")
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Hooks { .. } | Kind::Settings { is_folder: true })
    }

    pub fn for_policy(&self) -> policy::Copies {
        let for_tools = match self.kind {
            Kind::GitConfig { .. } => Some((self.store.join(BASE), Access::DATA)),
            Kind::Login(_) => Some((self.copy(), Access::WRITABLE_DATA)),
            _ => None,
        };
        let twin = matches!(self.kind, Kind::Twin { .. }).then(|| self.store.join(BASE));
        policy::Copies { for_shell: self.copy(), for_tools, twin }
    }
}
