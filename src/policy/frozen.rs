//! A write that a person approves without seeing its requests must send only what they did see.
//!
//! So of all that the agent can write to, its program can read only the files and folders that the
//! call names. It gets copies of those, which the agent cannot change.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::facts::HostFacts;
use super::paths::outermost;
use super::spec::{Access, Content, Spec, Substitution};

/// In a workspace's folder of copies.
pub const FROZEN_FOLDER: &str = "frozen";

#[derive(Clone)]
pub struct Frozen {
    /// Where the copies go. Only a write of the same identity has the same folder.
    pub folder: PathBuf,
    /// The host's files and folders, each with the path of its copy.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// The paths that no sandbox sees as they are, and that are never copied.
    pub left_out: BTreeSet<PathBuf>,
}

impl Frozen {
    /// `named` are the host's paths of the agent's files and folders.
    pub(super) fn new(facts: &HostFacts, identity: &[OsString], mut named: Vec<PathBuf>) -> Self {
        let mut hash = Sha256::new();
        for part in identity {
            hash.update(Sha256::digest(part.as_encoded_bytes()));
        }
        let copies = facts.machine.workspace.copies();
        let folder = copies.join(FROZEN_FOLDER).join(hex::encode(hash.finalize()));
        let protections = &facts.scan.protections;
        let left_out: BTreeSet<_> =
            protections.covered.keys().chain(protections.substitutes.keys()).cloned().collect();
        named.retain(|path| !path.ancestors().any(|level| left_out.contains(level)));
        outermost(&mut named);
        let copies = (0..).zip(named).map(|(index, path)| (path, folder.join(format!("{index}"))));
        Self { copies: copies.collect(), folder, left_out }
    }

    /// Where the program gets the host's `path` from.
    pub fn source_of(&self, path: &Path) -> PathBuf {
        let in_copy = |(real, copy): &(PathBuf, PathBuf)| {
            Some(copy.iter().chain(path.strip_prefix(real).ok()?).collect())
        };
        self.copies.iter().find_map(in_copy).unwrap_or_else(|| path.to_owned())
    }

    pub(super) fn apply(&self, facts: &HostFacts, spec: &mut Spec) {
        for rule in &mut spec.paths {
            match &mut rule.content {
                Content::Host { source, access } if is_agents(facts, source) => access.read = false,
                Content::Private { access, .. } => access.read = false,
                _ => {}
            }
        }
        let substitutions = &mut spec.guards.substitutions;
        // The agent can edit a twin too.
        for other in substitutions.iter_mut().filter(|other| is_agents(facts, &other.path)) {
            other.access.read = false;
        }
        for (path, source) in self.copies.iter().cloned() {
            substitutions.push(Substitution { path, source, access: Access::DATA });
        }
    }
}

fn is_agents(facts: &HostFacts, on_host: &Path) -> bool {
    let workspace = &facts.machine.workspace;
    workspace.is_writable(on_host) || on_host.starts_with(workspace.tmp())
}
