//! The settings that may reach a repository's real configuration, because git starts no program and
//! reads no other file for them. Every other setting stays in the sandbox.

use std::collections::BTreeSet;
use std::path::Path;

use super::edit::{Changes, Name};
use super::settings::Setting;
use crate::host::disk;
use crate::policy::Workspace;

/// With any value. A `*` stands for a subsection, or for every key.
const KEYS: &str = "advice.* author.email author.name branch.*.description branch.*.merge branch.*.rebase \
    branch.autosetupmerge branch.autosetuprebase branch.sort color.* commit.verbose committer.email committer.name \
    core.abbrev core.autocrlf core.eol core.filemode core.ignorecase core.quotepath core.safecrlf core.sparsecheckout \
    core.sparsecheckoutcone core.whitespace diff.algorithm diff.colormoved diff.renames fetch.prune init.defaultbranch \
    log.date log.decorate merge.conflictstyle merge.ff pull.ff pull.rebase push.autosetupremote push.default \
    push.followtags rebase.autosquash rebase.autostash rebase.updaterefs remote.*.prune remote.*.tagopt rerere.enabled \
    status.branch status.short submodule.*.active submodule.*.branch tag.sort user.email user.name";
const URL_KEYS: &str = "remote.*.url remote.*.pushurl submodule.*.url";
const REMOTE_KEYS: &str = "branch.*.remote branch.*.pushremote remote.pushdefault";

pub struct Repository<'a> {
    pub workspace: &'a Workspace,
    /// Where a relative path to a remote begins. `None` if the agent can move that.
    pub checkout: Option<&'a Path>,
    /// Its real settings.
    pub settings: &'a Changes,
    /// The names of the remotes that the agent has added.
    pub added_remotes: &'a BTreeSet<Vec<u8>>,
}

impl Repository<'_> {
    /// The harmless ones of `changes`.
    pub fn harmless(&self, changes: &Changes) -> Changes {
        let mut harmless = changes.clone();
        harmless.retain(|name, settings| self.is_harmless(name, settings, changes));
        harmless
    }

    fn is_harmless(&self, name: &Name, settings: &[Setting], changes: &Changes) -> bool {
        let mut values =
            settings.iter().map(|setting| str::from_utf8(setting.value.as_deref()?).ok());
        let mut all =
            |is_safe: &dyn Fn(&str) -> bool| values.all(|value| value.is_some_and(is_safe));
        let (section, subsection, _) = name;
        let sibling = |key: &str| {
            changes.get_key_value(&(section.clone(), subsection.clone(), key.to_owned()))
        };
        // Half of a remote or of an upstream would break git outside.
        let leading = if section == "branch" { sibling("remote") } else { sibling("url") };
        if leading.is_some_and(|(other, settings)| {
            other != name && !self.is_harmless(other, settings, changes)
        }) {
            false
        } else if is_listed("remote.*.url", name) && settings.is_empty() {
            // git would take the name of the person's remote for a path in the workspace.
            subsection.as_ref().is_some_and(|remote| self.added_remotes.contains(remote))
        } else if is_listed(URL_KEYS, name) {
            // This header, which usually has a token, goes to every host.
            !self.settings.contains_key(&("http".into(), None, "extraheader".into()))
                && all(&|url| self.is_safe_url(url))
        } else if is_listed(REMOTE_KEYS, name) {
            // git takes a name that is no remote's for a path.
            all(&|remote| {
                remote == "."
                    || self.has_remote(remote, changes)
                    || remote.contains('/') && self.is_safe_url(remote)
            })
        } else if is_listed("remote.*.fetch", name) {
            // With another target, the person's next fetch could overwrite their branches.
            all(&|refspec| {
                refspec
                    .split_once(':')
                    .is_some_and(|(_, target)| target.starts_with("refs/remotes/"))
            })
        } else {
            is_listed(KEYS, name)
        }
    }

    fn has_remote(&self, remote: &str, changes: &Changes) -> bool {
        let url: Name = ("remote".into(), Some(remote.into()), "url".into());
        match changes.get(&url) {
            Some(new) if self.is_harmless(&url, new, changes) => !new.is_empty(),
            _ => self.settings.contains_key(&url),
        }
    }

    /// `ext::` starts a program, and a push to a repository of the agent's would run its hooks.
    fn is_safe_url(&self, url: &str) -> bool {
        let is_host = |host: &str| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
            !host.is_empty()
                && host.chars().all(is_plain)
                && !host.starts_with('-')
                && !host.contains("@-")
        };
        if let Some((scheme, rest)) = url.split_once("://") {
            let authority = rest.split('/').next().unwrap_or_default();
            let host = authority
                .rsplit_once(':')
                .filter(|(_, port)| port.parse::<u16>().is_ok())
                .map_or(authority, |(host, _)| host);
            return match scheme {
                "http" | "https" | "git" => is_host(host) && !host.contains('@'),
                "ssh" => is_host(host),
                "file" => rest.starts_with('/') && !rest.contains('%') && self.is_safe_path(rest),
                _ => false,
            };
        }
        match url.split_once(':') {
            Some((host, path)) => is_host(host) && !path.starts_with([':', '-']),
            None => !url.starts_with(['-', '~']) && self.is_safe_path(url),
        }
    }

    fn is_safe_path(&self, path: &str) -> bool {
        let Some(base) = self.checkout.or(path.starts_with('/').then_some(Path::new("/"))) else {
            return false;
        };
        // git tries these endings too.
        let is_trusted = |ending: &str| {
            self.workspace.is_trusted(&disk::resolve(&base.join(format!("{path}{ending}"))))
        };
        ["", ".git", "/.git"].into_iter().all(is_trusted)
    }
}

fn is_listed(list: &str, (section, subsection, key): &Name) -> bool {
    let names = match subsection {
        Some(_) => vec![format!("{section}.*.{key}")],
        None => vec![format!("{section}.{key}"), format!("{section}.*")],
    };
    list.split_whitespace().any(|listed| names.iter().any(|name| name == listed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::git::edit;

    #[test]
    fn only_a_setting_that_starts_nothing_is_harmless() {
        let root = Path::new("/no/such/project");
        let workspace = Workspace {
            root: root.into(),
            outer: Vec::new(),
            writable: vec![root.into()],
            state: "/no/state/one".into(),
        };
        let settings = edit::by_name(b"[remote \"origin\"]\nurl = https://host/r").unwrap();
        let repository = Repository {
            workspace: &workspace,
            checkout: Some(root),
            settings: &settings,
            added_remotes: &BTreeSet::new(),
        };
        for (section, line, expected) in [
            ("user", "name = A", true),
            ("color", "ui = auto", true),
            ("core", "fsmonitor = x", false),
            ("core", "hooksPath = x", false),
            ("alias", "st = status", false),
            ("include", "path = x", false),
            ("user \"x\"", "name = A", false),
            ("remote \"a\"", "url = https://host:8443/r.git", true),
            ("remote \"a\"", "url = git@host:o/r.git", true),
            ("remote \"a\"", "url = /srv/r.git", true),
            ("remote \"a\"", "url = https://u:p@host/r", false),
            ("remote \"a\"", "url = ext::sh -c x", false),
            ("remote \"a\"", "url = ssh://-oProxyCommand=x/r", false),
            ("remote \"a\"", "url = bare.git", false),
            ("remote \"a\"", "url = file:///no/such/project/bare.git", false),
            ("remote \"a\"", "url = /no/state/two/home/bare.git", false),
            ("remote \"a\"", "url = bare.git\nprune = true", false),
            ("remote \"a\"", "uploadpack = x", false),
            ("remote \"a\"", "fetch = +refs/heads/*:refs/remotes/a/*", true),
            ("remote \"a\"", "fetch = +refs/heads/*:refs/heads/*", false),
            ("branch \"b\"", "remote = origin", true),
            ("branch \"b\"", "remote = folder", false),
            ("branch \"b\"", "mergeOptions = -s x", false),
            ("submodule \"s\"", "update = !x", false),
        ] {
            let changes = edit::by_name(format!("[{section}]\n{line}").as_bytes()).unwrap();
            assert_eq!(!repository.harmless(&changes).is_empty(), expected, "[{section}] {line}");
        }
    }
}
