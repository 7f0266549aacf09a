//! Which paths are secret: the built-in patterns, the registry's, and wardsh's own files.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::grant;
use super::machine::Machine;
use super::paths::{Found, ResolvedPath, is_within};
use crate::registry::Registry;

const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};
const WILDCARDS: [char; 3] = ['*', '?', '['];

pub struct SecretPaths {
    /// A later entry wins over an earlier one.
    entries: Vec<Entry>,
    /// How many of them are built in.
    built_in: usize,
    /// Credential sources and the state folder. No `not_secret` uncovers these.
    fixed: Vec<PathBuf>,
    /// Every path that is secret by its full name, and the base of each pattern.
    pub named: Vec<ResolvedPath>,
}

struct Entry {
    secret: bool,
    only_folders: bool,
    /// The part before the first wildcard. `None` for a pattern that holds at any depth.
    base: Option<PathBuf>,
    /// The part after `base`, and that part's last name alone. `None` for `base` itself.
    rest: Option<(Pattern, Pattern)>,
    /// Text that the last name must have, which is far quicker to look for than the pattern.
    literal: String,
}

/// The built-in ones that lie in the home folder, each starting with `~/`.
pub fn secret_paths_in_home() -> impl Iterator<Item = &'static str> {
    include_str!("data/secret-paths.txt").lines().filter(|line| line.starts_with("~/"))
}

impl SecretPaths {
    /// `state` is wardsh's state folder.
    pub fn new(registry: &Registry, machine: &Machine, state: &Path) -> Self {
        let paths = &registry.paths;
        let mut fixed = vec![machine.disk.resolve(state)];
        for credential in registry.credentials.values() {
            fixed.extend(grant::source_files(machine, credential.as_ref()));
        }
        let built_in = include_str!("data/secret-paths.txt")
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let mut all = Self {
            entries: Vec::new(),
            built_in: 0,
            fixed: fixed.iter().map(|path| path.target.clone()).collect(),
            named: fixed,
        };
        for line in built_in {
            all.add(line, true, machine);
        }
        all.built_in = all.entries.len();
        let declared = paths.secret.iter().map(|line| (line, true));
        for (line, secret) in declared.chain(paths.not_secret.iter().map(|line| (line, false))) {
            all.add(line, secret, machine);
            // To gitignore a leading slash is the checkout's top; to everyone else it is the root.
            if line.starts_with('/') {
                all.add(&format!(".{line}"), secret, machine);
            }
        }
        all
    }

    fn add(&mut self, line: &str, secret: bool, machine: &Machine) {
        let (line, secret) = line.strip_prefix('!').map_or((line, secret), |line| (line, !secret));
        let only_folders = line.ends_with('/');
        let line = line.trim_end_matches('/');
        let name = line.rsplit('/').next().unwrap_or(line).trim_start_matches('*');
        let literal = name.split(WILDCARDS).next().unwrap_or(name);
        let compile =
            |rest: &str| Pattern::new(rest).ok().zip(Pattern::new(rest.rsplit('/').next()?).ok());
        if line.starts_with("**/") || !line.contains('/') && !line.starts_with(['~', '$']) {
            return self.entries.push(Entry {
                secret,
                only_folders,
                base: None,
                rest: compile(line),
                literal: literal.to_owned(),
            });
        }
        let (base, rest) = match line.find(WILDCARDS) {
            Some(at) => line.split_at(line[..at].rfind('/').map_or(0, |slash| slash + 1)),
            None => (line, ""),
        };
        for base in machine.resolve_in_each_workspace(base) {
            // An exception must not follow a link that the agent made to a secret.
            if !secret && !machine.workspace.agent_cannot_redirect(&base) {
                continue;
            }
            if base.found != Found::Forbidden {
                self.entries.push(Entry {
                    secret,
                    only_folders,
                    base: Some(base.target.clone()),
                    rest: if rest.is_empty() { None } else { compile(rest) },
                    literal: literal.to_owned(),
                });
            }
            if secret {
                self.named.push(base);
            }
        }
    }

    /// Whether `path`, or a folder that it lies in, is secret. Patterns for any depth count only
    /// from `top` down, so that a workspace may itself lie in a folder of such a name.
    pub fn covers(&self, path: &Path, is_folder: bool, top: &Path) -> bool {
        let mut levels =
            path.ancestors().zip(std::iter::once(is_folder).chain(std::iter::repeat(true)));
        let nearest = levels.find_map(|(level, is_folder)| {
            let by_name = !top.starts_with(level);
            let entry = self.entries.iter().rev().find(|entry| {
                (by_name || entry.base.is_some()) && entry.matches(level, is_folder)
            })?;
            // Of the exceptions for a folder, only one that names it in full holds for its contents.
            (entry.secret || level == path || entry.base.is_some()).then_some(entry.secret)
        });
        is_within(path, &self.fixed) || nearest == Some(true)
    }

    /// Whether the file `path` is secret for no other reason than a built-in pattern for any depth,
    /// or being a credential's file.
    pub fn is_only_by_built_in_name(&self, path: &Path) -> bool {
        let mut entries = self.entries.iter().enumerate();
        !entries.any(|(index, entry)| {
            entry.secret
                && (index >= self.built_in || entry.base.is_some())
                && entry.matches(path, false)
        })
    }

    /// Whether a pattern declares `path` itself not to be secret.
    pub fn excepts(&self, path: &Path) -> bool {
        self.entries
            .iter()
            .rev()
            .find(|entry| entry.matches(path, false))
            .is_some_and(|entry| !entry.secret)
    }

    /// Whether the registry's `not_secret` has the file `path`, or a folder below `top` that it is in.
    pub fn is_declared_open(&self, path: &Path, top: &Path) -> bool {
        let mut declared = self.entries[self.built_in..].iter().filter(|entry| !entry.secret);
        declared.any(|entry| {
            let mut levels =
                path.ancestors().filter(|level| entry.base.is_some() || !top.starts_with(level));
            levels.any(|level| entry.matches(level, level != path))
        })
    }

    /// A quick test for the names in `folder` that lets every secret one through.
    pub fn suspects<'a>(&'a self, folder: &Path) -> impl Fn(&str) -> bool + use<'a> {
        let names: Vec<(&str, &Pattern)> = (self.entries.iter())
            .filter(|entry| entry.secret && entry.may_match_in(folder))
            .filter_map(|entry| Some((&*entry.literal, &entry.rest.as_ref()?.1)))
            .collect();
        move |name| {
            names.iter().any(|(literal, pattern)| name.contains(literal) && pattern.matches(name))
        }
    }

    /// The secret patterns that have a wildcard, with their bases.
    pub fn wildcards(&self) -> impl Iterator<Item = (Option<&Path>, &str)> {
        self.entries
            .iter()
            .filter(|entry| entry.secret)
            .filter_map(|entry| Some((entry.base.as_deref(), entry.rest.as_ref()?.0.as_str())))
    }
}

impl Entry {
    fn may_match_in(&self, folder: &Path) -> bool {
        match (&self.base, &self.rest) {
            (_, None) => false,
            (Some(base), Some(_)) => folder.starts_with(base),
            // Or `**/.envs/*` would suspect every file.
            (None, Some((whole, _))) => {
                let mut folders = whole.as_str().rsplit('/').skip(1);
                folders
                    .all(|name| name.contains(WILDCARDS) || folder.iter().any(|part| part == name))
            }
        }
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let fits =
            |pattern: &Pattern, text: &Path| pattern.matches_with(&text.to_string_lossy(), OPTIONS);
        (is_folder || !self.only_folders)
            && match (&self.base, &self.rest) {
                (Some(base), None) => path.as_os_str() == base.as_os_str(),
                (Some(base), Some((rest, _))) => {
                    path != base && path.strip_prefix(base).is_ok_and(|tail| fits(rest, tail))
                }
                (None, Some((whole, name))) => {
                    path.file_name().is_some_and(|last| fits(name, last.as_ref()))
                        && (whole == name || fits(whole, path))
                }
                (None, None) => false,
            }
    }
}
