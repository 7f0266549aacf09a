//! Finds the files behind the programs that the registry declares.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::{self, FileType, Mode, OFlags, RawDir};

use super::route::{Route, is_within};
use super::view::View;
use super::workspace::Workspace;
use crate::registry::catalogue::Catalogue;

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
#[derive(Default)]
pub struct Declared {
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
    /// The installations that came with the programs.
    pub toolchains: Vec<PathBuf>,
    names: Names,
    identities: OnceLock<HashSet<(u64, u64)>>,
}

#[derive(Default)]
struct Names {
    whole: HashSet<Vec<u8>>,
    starts: Vec<Vec<u8>>,
}

impl Names {
    fn contains(&self, name: &[u8]) -> bool {
        self.whole.contains(name) || self.starts.iter().any(|start| name.starts_with(start))
    }
}

impl Declared {
    /// Resolves the entries of `commands` or `runs`, and shows in `view` what they need.
    /// In the shell, all of a toolchain may start; in a tool, only what is named.
    pub fn resolve(
        entries: &[&str],
        for_shell: bool,
        search: &SearchPath,
        workspace: &Workspace,
        view: &mut View,
    ) -> Self {
        let catalogue = Catalogue::get();
        let expand = |entry| match str::strip_prefix(entry, '@')
            .and_then(|group| catalogue.groups.get(group))
        {
            Some(group) => group.split_whitespace().collect(),
            None => vec![entry],
        };
        let mut entries: Vec<&str> = entries.iter().copied().flat_map(expand).collect();
        let mut declared = Self::default();
        for needs in &catalogue.needs {
            let is_needed = |entry: &&str| {
                *entry == "*"
                    || needs
                        .programs
                        .split_whitespace()
                        .any(|name| entry.rsplit('/').next() == Some(name))
            };
            if entries.iter().any(is_needed) {
                entries.extend(needs.helpers.split_whitespace());
                let routes = |paths: &'static str| {
                    paths.split_whitespace().filter_map(|path| workspace.route(path))
                };
                routes(&needs.reads).for_each(|route| view.show(&route, workspace));
                routes(&needs.toolchain)
                    .for_each(|route| declared.add_toolchain(route, workspace, view));
            }
        }
        for entry in entries {
            declared.add_entry(entry, workspace, view);
        }
        for (written, real) in &search.trusted {
            declared.add_matches(written, real, workspace, view);
        }
        declared.files.extend(LOADERS.map(PathBuf::from));
        if for_shell {
            declared.folders.extend(declared.toolchains.clone());
        }
        declared
    }

    fn add_entry(&mut self, entry: &str, workspace: &Workspace, view: &mut View) {
        if entry == "*" {
            self.folders.push("/".into());
        }
        if !entry.contains('/') {
            match entry.strip_suffix('*') {
                Some(start) => self.names.starts.push(start.into()),
                None => drop(self.names.whole.insert(entry.into())),
            }
        } else if let Some(route) =
            workspace.route(entry).filter(|route| route.exists() && workspace.is_steady(route))
        {
            view.show(&route, workspace);
            self.add_installation(route.end.parent().unwrap_or(&route.end), workspace, view);
            if route.end.is_dir() { &mut self.folders } else { &mut self.files }.push(route.end);
        }
    }

    /// One listing of a folder is faster than a look-up for each of some hundred names.
    fn add_matches(&mut self, written: &Path, real: &Path, workspace: &Workspace, view: &mut View) {
        let mut names: Vec<OsString> = Vec::new();
        if self.names.starts.is_empty() && self.names.whole.len() < 32 {
            names.extend(
                self.names
                    .whole
                    .iter()
                    .map(|name| OsStr::from_bytes(name).into())
                    .filter(|name| is_program(&real.join(name))),
            );
        } else if let Ok(folder) =
            fs::open(real, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        {
            let mut buffer = [MaybeUninit::uninit(); 32768];
            let mut entries = RawDir::new(folder, &mut buffer);
            while let Some(Ok(entry)) = entries.next() {
                let name = entry.file_name().to_bytes();
                if entry.file_type() != FileType::Directory && self.names.contains(name) {
                    names.push(OsStr::from_bytes(name).into());
                }
            }
        }
        if names.is_empty() {
            return;
        }
        self.add_installation(real, workspace, view);
        // In the system's folders a link leads to the system's folders, and following each is slow.
        let is_system = STANDARD_FOLDERS[1..].iter().any(|standard| real == Path::new(standard));
        let is_whole = is_within(real, &self.toolchains) && written == real;
        for name in names {
            let route = (!is_system && !is_whole).then(|| {
                if written == real {
                    Route::from(real, name.as_ref())
                } else {
                    Route::of(&written.join(&name))
                }
            });
            if let Some(route) = route {
                if !workspace.is_steady(&route) || route.end.is_dir() {
                    continue;
                }
                if route.end.parent() != Some(real) {
                    self.add_installation(route.end.parent().unwrap_or(real), workspace, view);
                }
                view.show(&route, workspace);
            }
            self.files.push(real.join(name));
        }
    }

    /// Adds the installation that the program folder `bin` is part of, if it is part of one.
    fn add_installation(&mut self, bin: &Path, workspace: &Workspace, view: &mut View) {
        let is_shared = |prefix: &Path| {
            prefix.starts_with("/usr") || workspace.home.join(".local").starts_with(prefix)
        };
        let Some(prefix) = bin
            .parent()
            .filter(|prefix| !is_shared(prefix) && !is_within(prefix, &self.toolchains))
        else {
            return;
        };
        if Catalogue::get().is_installation(prefix) {
            self.add_toolchain(Route::of(prefix), workspace, view);
        }
    }

    fn add_toolchain(&mut self, route: Route, workspace: &Workspace, view: &mut View) {
        if route.exists() && workspace.is_steady(&route) && !self.toolchains.contains(&route.end) {
            view.show(&route, workspace);
            self.toolchains.push(route.end);
        }
    }

    pub fn names(&self, name: &OsStr) -> bool {
        self.names.contains(name.as_bytes())
    }

    /// Whether the kernel will let the file start that is at `inside` in the sandbox.
    pub fn allows(&self, inside: &Path, on_host: &Path) -> bool {
        let identity = |file: &Path| file.metadata().ok().map(|found| (found.dev(), found.ino()));
        let identities = || {
            self.identities
                .get_or_init(|| self.files.iter().filter_map(|file| identity(file)).collect())
        };
        is_within(inside, &self.folders)
            || self.files.iter().any(|file| file.as_os_str() == inside.as_os_str())
            || identity(on_host).is_some_and(|file| identities().contains(&file))
    }
}
