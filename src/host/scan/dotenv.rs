//! Decides what becomes of a dotenv file: it is ordinary, it gets a twin, or it is covered.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use zeroize::Zeroizing;

use super::findings::Findings;
use crate::host::dotenv::{self, Content};
use crate::host::git::repository::{self, Index};
use crate::host::substitute::{Kind, Substitute};
use crate::host::{disk, evidence};
use crate::policy::{Machine, SecretPaths};
use crate::registry::Registry;

pub const MAX_BYTES: u64 = 1 << 20;
const EXAMPLE_WORDS: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];

pub struct DotenvScan<'a> {
    secrets: &'a SecretPaths,
    credentials: HashMap<PathBuf, Credential>,
    /// Those that a running sandbox has a twin of, which must go on working.
    twins: &'a BTreeSet<PathBuf>,
    indexes: HashMap<PathBuf, Index>,
}

/// What the registry's credentials take from one file.
#[derive(Clone, PartialEq)]
enum Credential {
    Keys(Vec<String>),
    Whole,
}

impl<'a> DotenvScan<'a> {
    pub fn new(
        registry: &Registry,
        machine: &Machine,
        secrets: &'a SecretPaths,
        twins: &'a BTreeSet<PathBuf>,
    ) -> Self {
        let mut credentials = HashMap::new();
        for credential in registry.credentials.values().map(|credential| credential.as_ref()) {
            let key = credential
                .key
                .as_ref()
                .filter(|_| credential.file.is_some() && credential.section.is_none());
            for path in crate::policy::source_files(machine, credential) {
                match (credentials.entry(path.target).or_insert(Credential::Keys(Vec::new())), key)
                {
                    (Credential::Keys(keys), Some(key)) => keys.push(key.clone()),
                    (taken, _) => *taken = Credential::Whole,
                }
            }
        }
        Self { secrets, credentials, twins, indexes: HashMap::new() }
    }

    /// `path` is the regular file that a dotenv file's `name` leads to.
    pub fn file(&mut self, findings: &mut Findings, name: &Path, path: &Path) {
        let credential = self.credentials.get(path).cloned();
        if !self.secrets.is_only_by_built_in_name(name) || credential == Some(Credential::Whole) {
            return findings.cover(path, false);
        }
        let Some((file, text)) = read(path) else {
            findings.unusable_dotenv.push(name.to_owned());
            return findings.cover(path, false);
        };
        let content = dotenv::content(&text);
        if content != Content::NoSecret && self.is_tracked(path) {
            findings.tracked_dotenv.push(path.to_owned());
        }
        let is_known = || {
            evidence::agent_knows(findings.workspace, &file, text.as_bytes())
                || self.equals_example(name, &text)
        };
        if credential.is_none()
            && !self.twins.contains(path)
            && (content == Content::NoSecret || is_known())
        {
            findings.ordinary_dotenv.insert(path.to_owned(), evidence::digest(text.as_bytes()));
            return;
        }

        let credential_keys = match credential {
            Some(Credential::Keys(keys)) => keys,
            _ => Vec::new(),
        };
        if content == Content::Unknown || dotenv::has_reference(&text, &credential_keys) {
            return findings.cover(path, false);
        }
        findings.cover_beneath_twin(path);
        findings.substitutes.push(Substitute::new(
            findings.workspace,
            path,
            None,
            Kind::Twin { credential_keys },
        ));
    }

    /// Whether credentials take single keys from `path`, so that it may still get a twin.
    pub fn has_credential_keys(&self, path: &Path) -> bool {
        matches!(self.credentials.get(path), Some(Credential::Keys(_)))
    }

    fn is_tracked(&mut self, path: &Path) -> bool {
        let Some((name, checkout)) = repository::in_checkout(path) else { return false };
        self.indexes.entry(checkout.to_owned()).or_insert_with(|| Index::of(checkout)).has(name)
    }

    /// A link would be equal to anything, so an example must be a file of its own.
    fn equals_example(&self, path: &Path, text: &str) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let names = EXAMPLE_WORDS.iter().flat_map(|word| {
            [
                format!("{name}.{word}"),
                format!(".env.{word}"),
                format!(".env-{word}"),
                format!("env.{word}"),
                format!("{word}.env"),
            ]
        });
        names.map(|name| path.with_file_name(name)).any(|example| {
            read(&example).is_some_and(|(file, its_text)| {
                let is_separate =
                    file.metadata().is_ok_and(|found| found.nlink() == 1) && example != path;
                is_separate
                    && *its_text == text
                    && !self.secrets.covers(&example, false, path.parent().unwrap_or(path))
            })
        })
    }
}

fn read(path: &Path) -> Option<(File, Zeroizing<String>)> {
    let file = disk::open_exactly(path, OFlags::RDONLY).ok()?;
    let text = String::from_utf8(disk::read_all(&file, MAX_BYTES).ok()?).ok()?;
    Some((file, Zeroizing::new(text)))
}
