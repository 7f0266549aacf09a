//! Finds the files behind the programs that the registry declares.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk;
use super::mirrors::CARGO_CONFIG;
use crate::policy::{
    self, ExecAllowlist, Machine, Names, Programs, ResolvedPath, SHIMS, TMP, TrustedFolder,
    VAR_TMP, View, is_within,
};
use crate::registry::Shell;
use crate::registry::catalogue::{Catalogue, Needs};

/// The kernel starts a loader for every dynamically linked program.
const LOADERS: [&str; 4] = [
    "/lib64/ld-linux-x86-64.so.2",
    "/lib/ld-linux-aarch64.so.1",
    "/lib/ld-musl-x86_64.so.1",
    "/lib/ld-musl-aarch64.so.1",
];
/// The distribution's links lead to its own folders, which are visible anyway.
const DISTRIBUTIONS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/// Whether `prefix` is the top of a toolchain, such as a virtualenv or a version of Node.
pub fn is_installation(prefix: &Path) -> bool {
    Catalogue::get().installation_marks.split_whitespace().any(|mark| prefix.join(mark).exists())
}

/// Resolves the entries of `commands` and `runs`.
pub struct Finder<'a> {
    pub machine: &'a Machine,
    /// Each trusted folder of the PATH, with the names in it that are no folders.
    listings: Vec<(&'a TrustedFolder, Vec<OsString>)>,
}

impl<'a> Finder<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        let list = |folder: &'a TrustedFolder| {
            let entries = fs::read_dir(&folder.resolved).into_iter().flatten().flatten();
            let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
            (folder, files.map(|entry| entry.file_name()).collect())
        };
        Self { machine, listings: machine.search_path.trusted.iter().map(list).collect() }
    }

    /// In a tool, only what `entries` name may start. `view` is given what they need.
    pub fn for_tool(&self, entries: &[&str], view: &mut View) -> Programs {
        self.find(entries, view).into_programs()
    }

    /// In the shell, so may the shims and all of a toolchain.
    pub fn for_shell(&self, entries: &[&str], settings: &Shell, view: &mut View) -> Programs {
        let mut found = self.find(entries, view);
        if policy::is_offline(settings) {
            found.show_caches();
        }
        let ExecAllowlist { files, folders } = &mut found.allowlist;
        // Whoever can run what is in the workspace can run what is in its own folders, as
        // builds and package managers do.
        if folders.contains(&self.machine.workspace.root) {
            folders.push(TMP.into());
            let own = [Path::new(VAR_TMP), &self.machine.home];
            folders.extend(
                own.into_iter()
                    .filter(|folder| found.view.replaces_home(folder))
                    .map(Path::to_owned),
            );
        }
        folders.extend(found.toolchains.iter().cloned());
        folders.push(SHIMS.into());
        files.retain(|file| !is_within(file, &found.toolchains));
        found.into_programs()
    }

    fn find<'v>(&self, entries: &[&str], view: &'v mut View) -> Found<'a, 'v> {
        let machine = self.machine;
        let catalogue = Catalogue::get();
        let mut expanded = Vec::new();
        for &entry in entries {
            match entry.strip_prefix('@').and_then(|group| catalogue.groups.get(group)) {
                Some(names) => expanded.extend(names.split_ascii_whitespace()),
                None => expanded.push(entry),
            }
        }
        let mut found = Found {
            machine,
            view,
            allowlist: ExecAllowlist::default(),
            names: Names::default(),
            toolchains: Vec::new(),
            needs: Vec::new(),
        };

        let file_names: Vec<&str> =
            expanded.iter().filter_map(|entry| entry.rsplit('/').next()).collect();
        for needs in &catalogue.needs {
            if needs.programs.split_whitespace().chain(["*"]).any(|name| file_names.contains(&name))
            {
                expanded.extend(needs.helpers.split_whitespace());
                resolve_all(machine, &needs.reads)
                    .iter()
                    .for_each(|path| found.view.show(path, machine));
                resolve_all(machine, &needs.toolchain)
                    .into_iter()
                    .for_each(|path| found.add_toolchain(path));
                for prefix in self.installations(needs) {
                    found.add_toolchain(disk::resolve(&prefix));
                }
                found.needs.push(needs);
            }
        }
        for entry in expanded {
            found.add_entry(entry);
        }
        for (folder, names) in &self.listings {
            found.add_from_path(folder, names);
        }
        found.allowlist.files.extend(LOADERS.map(PathBuf::from));
        found.allowlist.files.dedup(); // rustup has a dozen names
        found
    }

    /// The installations with the `mark` of `needs` that its programs on the PATH lead into.
    fn installations(&self, needs: &Needs) -> Vec<PathBuf> {
        let mut prefixes = Vec::new();
        for name in needs.programs.split_whitespace().filter(|_| !needs.mark.is_empty()) {
            for (folder, _) in
                self.listings.iter().filter(|(_, all)| all.iter().any(|one| one == name))
            {
                let program = disk::resolve(&folder.resolved.join(name));
                if let Some(prefix) = program.target.ancestors().nth(2)
                    && self.machine.workspace.is_trusted(&program)
                    && !is_shared(prefix, self.machine)
                    && prefix.join(&needs.mark).exists()
                {
                    prefixes.push(prefix.to_owned());
                }
            }
        }
        prefixes
    }
}

/// Whether many programs are installed in `prefix`, so that it is no one toolchain's.
fn is_shared(prefix: &Path, machine: &Machine) -> bool {
    Path::new("/usr/local").starts_with(prefix) || machine.home.join(".local").starts_with(prefix)
}

/// The catalogue's `paths`. One that ends in `*` stands for each name that starts so.
fn resolve_all(machine: &Machine, paths: &str) -> Vec<ResolvedPath> {
    let mut resolved = Vec::new();
    for path in paths.split_whitespace() {
        let Some((folder, start)) = path.strip_suffix('*').and_then(|it| it.rsplit_once('/'))
        else {
            resolved.extend(machine.resolve(path));
            continue;
        };
        let entries = machine.resolve(folder).and_then(|folder| fs::read_dir(folder.target).ok());
        for entry in entries.into_iter().flatten().flatten() {
            if let Some(name) = entry.file_name().to_str().filter(|name| name.starts_with(start)) {
                resolved.extend(machine.resolve(&format!("{folder}/{name}")));
            }
        }
    }
    resolved
}

/// The folder with the Node package that `file` is part of, and with its dependencies.
fn node_package(file: &Path) -> Option<&Path> {
    let all = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last()?;
    if !all.ends_with("lib/node_modules") {
        return Some(all);
    }
    // A global package has its dependencies inside it, and the shell may install others beside it.
    let is_scoped = file.strip_prefix(all).ok()?.as_os_str().as_encoded_bytes().starts_with(b"@");
    let depth = all.iter().count() + if is_scoped { 2 } else { 1 };
    file.ancestors().find(|folder| folder.iter().count() == depth)
}

/// What one list of entries has led to so far.
struct Found<'a, 'v> {
    machine: &'a Machine,
    view: &'v mut View,
    allowlist: ExecAllowlist,
    names: Names,
    toolchains: Vec<PathBuf>,
    needs: Vec<&'static Needs>,
}

impl Found<'_, '_> {
    fn show_caches(&mut self) {
        // The shell has its own file there, without the tokens.
        let rewritten = self.machine.home.join(CARGO_CONFIG);
        for needs in &self.needs {
            for path in resolve_all(self.machine, &needs.caches) {
                if path.target != rewritten && !path.symlinks_crossed.contains(&rewritten) {
                    self.view.show(&path, self.machine);
                }
            }
        }
    }

    fn into_programs(self) -> Programs {
        Programs {
            allowlist: Arc::new(self.allowlist),
            names: self.names,
            toolchains: self.toolchains,
        }
    }

    fn is_usable(&self, path: &ResolvedPath) -> bool {
        path.exists() && self.machine.workspace.agent_cannot_redirect(path)
    }

    fn add_entry(&mut self, entry: &str) {
        if entry == "*" {
            self.allowlist.folders.push("/".into());
        }
        if !entry.contains('/') {
            return self.names.add(entry);
        }
        let Some(path) = self.machine.resolve(entry).filter(|path| self.is_usable(path)) else {
            return;
        };
        self.view.show(&path, self.machine);
        if path.target.is_dir() {
            self.allowlist.folders.push(path.target);
        } else {
            self.add_installation(path.target.parent().unwrap_or(&path.target));
            if let Some(package) = node_package(&path.target)
                && self.machine.workspace.is_trusted(&path)
            {
                self.add_toolchain(disk::resolve(package));
            }
            self.allowlist.files.push(path.target);
        }
    }

    /// Adds the programs with a declared name from one folder of the PATH.
    fn add_from_path(&mut self, folder: &TrustedFolder, listing: &[OsString]) {
        let TrustedFolder { as_written, resolved } = folder;
        let names: Vec<_> = listing.iter().filter(|name| self.names.contains(name)).collect();
        let is_visible_as_a_whole =
            DISTRIBUTIONS.iter().any(|system| resolved == Path::new(system))
                || as_written == resolved && is_within(resolved, &self.toolchains);
        if is_visible_as_a_whole {
            return self.allowlist.files.extend(names.iter().map(|name| resolved.join(name)));
        }
        if names.iter().any(|name| resolved.join(name).exists()) {
            self.add_installation(resolved);
        }
        for name in names {
            let path = disk::resolve(&as_written.join(name));
            if self.is_usable(&path) && path.target.is_file() {
                if let Some(other) = path.target.parent().filter(|other| other != resolved) {
                    self.add_installation(other);
                }
                if let Some(package) = node_package(&path.target) {
                    self.add_toolchain(disk::resolve(package));
                }
                self.view.show(&path, self.machine);
                self.allowlist.files.push(path.target);
            }
        }
    }

    /// Adds the installation that the folder of programs `bin` is part of, if it is part of one.
    fn add_installation(&mut self, bin: &Path) {
        let Some(prefix) = bin.parent() else { return };
        let is_shared = prefix.starts_with("/usr") || is_shared(prefix, self.machine);
        if !is_shared && !is_within(prefix, &self.toolchains) && is_installation(prefix) {
            self.add_toolchain(disk::resolve(prefix));
        }
    }

    fn add_toolchain(&mut self, path: ResolvedPath) {
        // JAVA_HOME, for one, may be /usr.
        if self.is_usable(&path)
            && !is_shared(&path.target, self.machine)
            && !self.toolchains.contains(&path.target)
        {
            self.view.show(&path, self.machine);
            self.toolchains.push(path.target);
        }
    }
}
