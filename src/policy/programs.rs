//! Finds the files behind the programs that the registry declares.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustix::fs::{AtFlags, CWD, statat};

use super::mounts::{SHIMS, TMP};
use super::route::{Route, is_within};
use super::view::View;
use super::workspace::Workspace;
use crate::registry::catalogue::Catalogue;
use crate::sandbox::Executable;

pub const STANDARD_FOLDERS: [&str; 6] =
    ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"];
/// The kernel starts a loader for every dynamically linked program.
const LOADERS: [&str; 4] = [
    "/lib64/ld-linux-x86-64.so.2",
    "/lib/ld-linux-aarch64.so.1",
    "/lib/ld-musl-x86_64.so.1",
    "/lib/ld-musl-aarch64.so.1",
];

/// The caller's PATH and the standard folders.
pub struct SearchPath {
    pub all: Vec<PathBuf>,
    /// Those that the agent cannot write to, each once: as written, and with no symlink in it.
    trusted: Vec<(PathBuf, PathBuf)>,
}

impl SearchPath {
    pub fn new(workspace: &Workspace) -> Self {
        let callers = std::env::var_os("PATH").unwrap_or_default();
        let mut search = Self { all: Vec::new(), trusted: Vec::new() };
        for folder in std::env::split_paths(&callers).chain(STANDARD_FOLDERS.map(PathBuf::from)) {
            if !folder.is_absolute() || search.all.contains(&folder) {
                continue;
            }
            let route = Route::of(&folder);
            if route.exists()
                && workspace.is_trusted(&route)
                && search.trusted.iter().all(|(_, real)| *real != route.end)
            {
                search.trusted.push((folder.clone(), route.end));
            }
            search.all.push(folder);
        }
        search
    }

    pub fn trusted(&self) -> impl Iterator<Item = &PathBuf> + Clone {
        self.trusted.iter().map(|(written, _)| written)
    }

    /// Every program of that name that the agent cannot have put there.
    pub fn find<'a>(
        &'a self,
        name: &'a OsStr,
        workspace: &'a Workspace,
    ) -> impl Iterator<Item = PathBuf> + 'a {
        self.trusted()
            .map(move |folder| folder.join(name))
            .filter(|file| is_program(file) && workspace.is_trusted(&Route::of(file)))
    }
}

pub fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
}

pub fn join(folders: impl Iterator<Item = impl AsRef<OsStr>>) -> OsString {
    folders.map(|folder| folder.as_ref().to_owned()).collect::<Vec<_>>().join(OsStr::new(":"))
}

/// What may start in one sandbox.
pub struct Declared {
    pub executable: Arc<Executable>,
    /// The installations that came with the programs.
    pub toolchains: Vec<PathBuf>,
    identities: OnceLock<HashSet<(u64, u64)>>,
}

impl Declared {
    /// Whether the kernel will let the file start that is at `inside` in the sandbox.
    pub fn allows(&self, inside: &Path, on_host: &Path) -> bool {
        let Executable { folders, shelves, names, .. } = &*self.executable;
        let identity = |folder: BorrowedFd, name: &OsStr| {
            statat(folder, name, AtFlags::empty()).ok().map(|file| (file.st_dev, file.st_ino))
        };
        let identities = || {
            let mut all = HashSet::new();
            self.executable.each_file(|folder, name| all.extend(identity(folder, name)));
            all
        };
        shelves.iter().any(|shelf| inside.parent() == Some(shelf))
            && inside.file_name().is_some_and(|name| names.contains(name))
            || is_within(inside, folders)
            || identity(CWD, on_host.as_os_str())
                .is_some_and(|file| self.identities.get_or_init(identities).contains(&file))
    }
}

/// Resolves entries of `commands` or `runs`, and shows in the view what they need.
pub struct Resolver<'a> {
    workspace: &'a Workspace,
    view: &'a mut View,
    executable: Executable,
    toolchains: Vec<PathBuf>,
}

impl<'a> Resolver<'a> {
    pub fn resolve(
        entries: &[&str],
        search: &SearchPath,
        workspace: &'a Workspace,
        view: &'a mut View,
    ) -> Self {
        let catalogue = Catalogue::get();
        let expand = |entry| match str::strip_prefix(entry, '@')
            .and_then(|group| catalogue.groups.get(group))
        {
            Some(group) => group.split_ascii_whitespace().collect(),
            None => vec![entry],
        };
        let mut entries: Vec<&str> = entries.iter().copied().flat_map(expand).collect();
        let file_names: Vec<&str> =
            entries.iter().filter_map(|entry| entry.rsplit('/').next()).collect();
        let mut all =
            Self { workspace, view, executable: Executable::default(), toolchains: Vec::new() };
        for needs in &catalogue.needs {
            if needs.programs.split_whitespace().chain(["*"]).any(|name| file_names.contains(&name))
            {
                entries.extend(needs.helpers.split_whitespace());
                let routes = |paths: &'static str| {
                    paths.split_whitespace().filter_map(|path| workspace.route(path))
                };
                routes(&needs.reads).for_each(|route| all.view.show(&route, workspace));
                routes(&needs.toolchain).for_each(|route| all.add_toolchain(route));
            }
        }
        entries.iter().for_each(|entry| all.add_entry(entry));
        search.trusted.iter().for_each(|(written, real)| all.add_shelf(written, real));
        all.executable.files.extend(LOADERS.map(PathBuf::from));
        all.executable.files.dedup(); // rustup has a dozen names
        all
    }

    /// In a tool, only what is named may start.
    pub fn for_tool(self) -> Arc<Declared> {
        Arc::new(Declared {
            executable: Arc::new(self.executable),
            toolchains: self.toolchains,
            identities: OnceLock::new(),
        })
    }

    /// In the shell, so may the shims and all of a toolchain.
    pub fn for_shell(mut self) -> Arc<Declared> {
        let folders = &mut self.executable.folders;
        // Whoever can run what is in the workspace can run what is in /tmp, and builds do.
        folders.extend(folders.contains(&self.workspace.root).then(|| TMP.into()));
        folders.extend(self.toolchains.iter().cloned().chain([SHIMS.into()]));
        // Their own rules would add nothing but time.
        self.executable.shelves.retain(|shelf| !is_within(shelf, folders));
        self.for_tool()
    }

    fn add_entry(&mut self, entry: &str) {
        if entry == "*" {
            self.executable.folders.push("/".into());
        }
        if !entry.contains('/') {
            self.executable.names.add(entry);
        } else if let Some(route) = self
            .workspace
            .route(entry)
            .filter(|route| route.exists() && self.workspace.is_steady(route))
        {
            self.view.show(&route, self.workspace);
            if route.end.is_dir() {
                self.executable.folders.push(route.end);
            } else {
                self.add_installation(route.end.parent().unwrap_or(&route.end));
                self.executable.files.push(route.end);
            }
        }
    }

    /// Adds the programs with a declared name from one folder of the PATH.
    fn add_shelf(&mut self, written: &Path, real: &Path) {
        // The distribution's links lead to its own folders, and following each would be slow.
        if ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| real == Path::new(system))
        {
            return self.executable.shelves.push(real.to_owned());
        }
        if written == real && is_within(real, &self.toolchains) {
            return self.executable.shelves.push(real.to_owned());
        }
        let mut names = Vec::new();
        self.executable.names.each_in(real, |_, name| names.push(name.to_owned()));
        if names.iter().any(|name| real.join(name).exists()) {
            self.add_installation(real);
        }
        for name in names {
            let route = if written == real {
                Route::from(real, name.as_ref())
            } else {
                Route::of(&written.join(name))
            };
            if self.workspace.is_steady(&route) && route.exists() && route.end.is_file() {
                if let Some(other) = route.end.parent().filter(|folder| *folder != real) {
                    self.add_installation(other);
                }
                self.view.show(&route, self.workspace);
                self.executable.files.push(route.end);
            }
        }
    }

    /// Adds the installation that the program folder `bin` is part of, if it is part of one.
    fn add_installation(&mut self, bin: &Path) {
        let is_shared = |prefix: &Path| {
            prefix.starts_with("/usr") || self.workspace.home.join(".local").starts_with(prefix)
        };
        let prefix = bin
            .parent()
            .filter(|prefix| !is_shared(prefix) && !is_within(prefix, &self.toolchains));
        if let Some(prefix) = prefix.filter(|prefix| Catalogue::get().is_installation(prefix)) {
            self.add_toolchain(Route::of(prefix));
        }
    }

    fn add_toolchain(&mut self, route: Route) {
        if route.exists()
            && self.workspace.is_steady(&route)
            && !self.toolchains.contains(&route.end)
        {
            self.view.show(&route, self.workspace);
            self.toolchains.push(route.end);
        }
    }
}
