//! Goes through the visible folders, and protects what is secret in them under any of its names.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::dotenv::DotenvScan;
use super::findings::Findings;
use super::git::{GitNeeds, GitScan};
use super::walk::{self, Kind, Listings};
use super::{attributes, projects, sensitive, settings};
use crate::failure::Result;
use crate::host::disk;
use crate::host::substitute::{self, Substitute};
use crate::policy::{Found, Machine, OAuthLogin, ResolvedPath, SecretPaths, View, is_within};
use crate::registry::Registry;

pub struct Report<'a> {
    pub findings: Findings<'a>,
    pub git_needs: GitNeeds,
    pub listings: Vec<Listings>,
    pub projects: BTreeSet<PathBuf>,
}

/// What a scan starts from, beside the machine.
pub struct Given<'s> {
    pub registry: &'s Registry,
    pub view: &'s View,
    pub secrets: &'s SecretPaths,
    /// wardsh's own files and the user's settings of harnesses, which become read-only.
    pub own_files: &'s [PathBuf],
    /// The dotenv files that a running sandbox has a twin of.
    pub twins: &'s BTreeSet<PathBuf>,
    /// The folder in which wardsh was started.
    pub start: &'s Path,
    /// That of the harness, if the scan is for one.
    pub login: Option<&'s OAuthLogin>,
}

pub fn find<'a>(machine: &'a Machine, given: &Given) -> Result<Report<'a>> {
    let Given { registry, view, secrets, own_files, twins, start, login } = *given;
    let workspace = &machine.workspace;
    let mut scan = Scan {
        machine,
        view,
        secrets,
        findings: Findings::new(workspace),
        dotenv: DotenvScan::new(registry, machine, secrets, twins),
        checkouts: Vec::new(),
    };
    for path in &secrets.named {
        scan.named_secret(path);
    }
    if let Some(login) = login {
        let kind = substitute::Kind::Login(login.clone());
        scan.findings.substitutes.push(Substitute::new(workspace, &login.file, None, kind));
    }
    scan.wildcards();
    let mut listings = Vec::new();
    let mut with_settings = Vec::new();
    for root in view.scanned.iter().filter(|root| root.is_dir()) {
        let walked = walk::suspects(root, secrets, &workspace.state)?;
        for (path, kind) in walked.entries {
            scan.entry(&path, kind, root);
            with_settings.extend(projects::folder_of(&path).map(Path::to_owned));
        }
        listings.extend(walked.listings);
    }
    for file in own_files {
        scan.findings.make_read_only(&disk::resolve(file), None);
    }
    let projects = projects::find(workspace, start, &with_settings);
    settings::protect(&mut scan.findings, machine, &projects);
    let mut git_needs = GitScan::run(&mut scan.findings, &scan.checkouts, &machine.home, view)?;
    scan.hard_links(&git_needs.config_files)?;
    attributes::protect(&mut scan.findings);
    git_needs.config_files.append(&mut scan.findings.reserved);
    scan.findings.simplify();
    Ok(Report { findings: scan.findings, git_needs, listings, projects })
}

struct Scan<'a, 's> {
    machine: &'a Machine,
    view: &'s View,
    secrets: &'s SecretPaths,
    findings: Findings<'a>,
    dotenv: DotenvScan<'s>,
    /// Those that the agent can write to.
    checkouts: Vec<PathBuf>,
}

impl Scan<'_, '_> {
    /// Takes one entry that was found below `root`.
    fn entry(&mut self, path: &Path, kind: Kind, root: &Path) {
        let is_secret = |is_folder| self.secrets.covers(path, is_folder, root);
        let is_git = path.ends_with(".git") && self.findings.workspace.is_writable(path);
        match kind {
            Kind::Unlistable => self.findings.cover(path, true),
            _ if is_git => self.checkouts.extend(path.parent().map(Path::to_owned)),
            Kind::Socket if self.machine.guards_sockets => {}
            Kind::Socket => self.findings.cover(path, false),
            Kind::Symlink if is_secret(path.is_dir()) => self.secret_symlink(path),
            Kind::Folder if is_secret(true) => self.findings.cover(path, true),
            Kind::Folder => {}
            Kind::File if is_secret(false) && sensitive::is_dotenv(path) => {
                self.dotenv.file(&mut self.findings, path, path)
            }
            Kind::File if is_secret(false) => self.findings.cover(path, false),
            Kind::File | Kind::Symlink | Kind::Sensitive => self.sensitive(path, kind, root),
        }
    }

    fn sensitive(&mut self, path: &Path, kind: Kind, root: &Path) {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return };
        let Some(hint) = sensitive::Folder::new(folder, root).hint(name.as_bytes()) else { return };
        let file = if kind == Kind::Symlink { disk::resolve(path).target } else { path.to_owned() };
        if self.view.shows(&file) && !self.secrets.is_declared_open(path, root) {
            self.findings.sensitive.push((file, hint));
        }
    }

    /// Patterns with a wildcard, in the folders that are not scanned: `/etc/ssh/ssh_host_*_key`.
    fn wildcards(&mut self) {
        for (base, rest) in self.secrets.wildcards() {
            let is_unscanned =
                |base: &&Path| self.view.shows(base) && !is_within(base, &self.view.scanned);
            let Some(base) = base.filter(is_unscanned) else { continue };
            let pattern = format!("{}/{rest}", glob::Pattern::escape(&base.to_string_lossy()));
            for path in glob::glob(&pattern).into_iter().flatten().flatten() {
                let kind = if path.is_symlink() {
                    Kind::Symlink
                } else if path.is_dir() {
                    Kind::Folder
                } else {
                    Kind::File
                };
                self.entry(&path, kind, base);
            }
        }
    }

    /// A path that is secret by its full name, or is the base of a pattern.
    fn named_secret(&mut self, path: &ResolvedPath) {
        if path.found != Found::Yes {
            return self.unreachable_secret(path);
        }
        let target = &path.target;
        if self.view.shows(target) && self.secrets.covers(target, target.is_dir(), target) {
            if self.dotenv.has_credential_keys(target) {
                self.findings.cover_beneath_twin(target);
            } else {
                self.findings.cover(target, target.is_dir());
            }
        }
        self.keep_leading_there(path);
    }

    /// Covers what a symlink with a secret's name stands for.
    fn secret_symlink(&mut self, symlink: &Path) {
        let path = disk::resolve(symlink);
        if path.found != Found::Yes {
            return self.unreachable_secret(&path);
        }
        let target = &path.target;
        // The agent can make such a symlink too, and must not cover /usr or the workspace with it.
        let is_projects = is_within(target, &self.view.scanned)
            && !self.findings.workspace.root.starts_with(target);
        let is_setting = target.starts_with("/etc") && target.is_file();
        if !self.view.shows(target) && sensitive::is_dotenv(symlink) {
            self.findings.unusable_dotenv.push(symlink.to_owned());
        }
        if self.secrets.excepts(target) || !(is_projects || is_setting) {
            return;
        }
        if sensitive::is_dotenv(symlink) {
            self.findings.dotenv_behind_symlinks.push(target.clone());
        }
        // The agent can make such a symlink to any other secret, too.
        let is_other_secret = self.secrets.covers(target, false, &self.findings.workspace.root)
            && !(sensitive::is_dotenv(target) && self.secrets.is_only_by_built_in_name(target));
        if sensitive::is_dotenv(symlink) && target.is_file() && !is_other_secret {
            self.dotenv.file(&mut self.findings, symlink, target);
            if self.findings.ordinary_dotenv.contains_key(target) {
                return;
            }
        } else {
            self.findings.cover(target, target.is_dir());
        }
        self.keep_leading_there(&path);
    }

    /// A secret may lie in a folder that was closed with `chmod`, which the agent can open again.
    fn unreachable_secret(&mut self, path: &ResolvedPath) {
        if path.found == Found::Forbidden && self.findings.workspace.is_movable(&path.target) {
            self.findings.cover(&path.target, true);
            self.keep_leading_there(path);
        }
    }

    fn keep_leading_there(&mut self, path: &ResolvedPath) {
        for symlink in &path.symlinks_crossed {
            self.findings.forbid_rename(symlink, None);
        }
    }

    /// A hard link is the same file under a name that no pattern knows, and that no include has.
    fn hard_links(&mut self, git_config_files: &[PathBuf]) -> Result<()> {
        let if_linked = |path: &PathBuf| {
            let file = path.metadata().ok().filter(|file| file.is_file() && file.nlink() > 1)?;
            Some((file.dev(), file.ino()))
        };
        let is_secret_out_of_sight = |path: &&ResolvedPath| {
            path.exists()
                && !self.view.shows(&path.target)
                && self.secrets.covers(&path.target, false, &path.target)
        };
        let out_of_sight =
            self.secrets.named.iter().filter(is_secret_out_of_sight).map(|path| &path.target);
        let covered = self.findings.protections.covered.keys();
        let linked: Vec<_> =
            covered.chain(out_of_sight).chain(git_config_files).filter_map(if_linked).collect();
        let inodes: Vec<u64> = linked.iter().map(|(_, inode)| *inode).collect();
        if inodes.is_empty() {
            return Ok(());
        }
        for root in self.view.scanned.iter().filter(|root| root.is_dir()) {
            for name in walk::names_of(&inodes, root)? {
                // A file of git's may have a token, and has a copy only under its own name.
                let has_own_guard = self.findings.protections.covered.contains_key(&name)
                    || git_config_files.contains(&name);
                if !has_own_guard && if_linked(&name).is_some_and(|file| linked.contains(&file)) {
                    self.findings.cover(&name, false);
                }
            }
        }
        Ok(())
    }
}
