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
    /// For each file that credentials come from, their keys. `None` if one takes more than a key.
    credentials: HashMap<PathBuf, Option<Vec<String>>>,
    /// Those that a running sandbox has a twin of, which must go on working.
    twins: &'a BTreeSet<PathBuf>,
    indexes: HashMap<PathBuf, Index>,
}

impl<'a> DotenvScan<'a> {
    pub fn new(
        registry: &Registry,
        machine: &Machine,
        secrets: &'a SecretPaths,
        twins: &'a BTreeSet<PathBuf>,
    ) -> Self {
        let mut credentials: HashMap<_, Option<Vec<_>>> = HashMap::new();
        for credential in registry.credentials.values().map(|credential| credential.as_ref()) {
            let key = credential
                .key
                .as_ref()
                .filter(|_| credential.file.is_some() && credential.section.is_none());
            for path in crate::policy::source_files(machine, credential) {
                let keys = credentials.entry(path.target).or_insert(Some(Vec::new()));
                *keys = keys.take().zip(key).map(|(keys, key)| [keys, vec![key.clone()]].concat());
            }
        }
        Self { secrets, credentials, twins, indexes: HashMap::new() }
    }

    /// `path` is the regular file that a dotenv file's `name` leads to.
    pub fn file(&mut self, findings: &mut Findings, name: &Path, path: &Path) {
        let is_eligible =
            findings.workspace.is_writable(path) && self.secrets.is_only_by_built_in_name(name);
        let Some((file, text)) = read(path).filter(|_| is_eligible) else {
            return findings.cover(path, false);
        };
        let content = dotenv::content(&text);
        let is_tracked = content != Content::NoSecret && self.is_tracked(path);
        if is_tracked {
            findings.tracked_dotenv.push(path.to_owned());
        }
        let credential_keys = self.credentials.get(path).cloned();
        let is_known = || {
            evidence::agent_knows(findings.workspace, &file, text.as_bytes())
                || self.equals_example(name, &text)
        };
        if credential_keys.is_none()
            && !self.twins.contains(path)
            && (content == Content::NoSecret || is_known())
        {
            findings.ordinary_dotenv.insert(path.to_owned(), evidence::digest(text.as_bytes()));
            return;
        }
        findings.cover(path, false);
        // With a reference, another line would have a say in a credential.
        let has_reference = credential_keys.is_some() && text.contains("${");
        if let Some(credential_keys) = credential_keys.unwrap_or(Some(Vec::new()))
            && content != Content::Unknown
            && !has_reference
        {
            findings.substitutes.push(Substitute::new(
                findings.workspace,
                path,
                None,
                Kind::Twin { credential_keys },
            ));
        }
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
