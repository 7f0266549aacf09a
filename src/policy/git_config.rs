//! The git configuration that a sandbox sees: the user's name and habits, without the sections
//! that hold tokens or need keys, and with the hidden files ignored so that `git add -A` works.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::guards::Guards;
use super::route::Route;
use super::workspace::Workspace;
use super::{git, git_includes};
use crate::failure::Result;
use crate::sandbox::{INSIDE, Mount, What};

/// Not `url`, `http`, `credential` or vendors' sections; not `commit` or `tag`, which turn on signing.
const KEPT: [&str; 20] = [
    "user",
    "author",
    "committer",
    "alias",
    "core",
    "init",
    "pull",
    "push",
    "fetch",
    "merge",
    "rebase",
    "rerere",
    "diff",
    "branch",
    "log",
    "status",
    "color",
    "advice",
    "safe",
    "filter",
];
const MAX_IGNORE_BYTES: u64 = 1 << 20;

/// The text of the user's configuration, and the files that it refers to.
pub fn write(workspace: &Workspace, guards: &Guards) -> Result<(Vec<u8>, Vec<Mount>)> {
    let mut copy = Copy {
        workspace,
        guards,
        files: Vec::new(),
        included: HashMap::new(),
        ignore_file: git_includes::user_folder(&workspace.home).join("ignore"),
    };
    let mut config = Vec::new();
    for file in git_includes::user_files(&workspace.home) {
        config.extend(copy.filter(&file)?);
    }

    let ignore_file = Route::of(&copy.ignore_file);
    let mut ignored = Vec::new();
    if copy.may_read(&ignore_file) {
        ignored = git::read(&ignore_file.end, MAX_IGNORE_BYTES).unwrap_or_default();
    }
    let unwanted = guards.hidden.keys().chain(guards.reservations.made());
    for (name, _) in unwanted
        .filter(|path| workspace.is_writable(path))
        .filter_map(|path| git::in_checkout(path))
    {
        ignored.extend(b"\n/");
        for &byte in name.as_os_str().as_bytes() {
            match byte {
                b'\n' | b'\r' => ignored.push(b'?'),
                b'*' | b'?' | b'[' | b'\\' | b' ' => ignored.extend([b'\\', byte]),
                _ => ignored.push(byte),
            }
        }
    }
    config.extend(format!("[core]\nexcludesFile = {}\n", inside(copy.files.len())).bytes());
    copy.files.push(ignored);
    let mount = |(number, text)| Mount::new(inside(number), What::File(text));
    Ok((config, copy.files.into_iter().enumerate().map(mount).collect()))
}

fn inside(number: usize) -> String {
    format!("{INSIDE}/git/{number}")
}

struct Copy<'a> {
    workspace: &'a Workspace,
    guards: &'a Guards,
    files: Vec<Vec<u8>>,
    /// The place in `files` of each included file, which is copied once however often it is named.
    included: HashMap<PathBuf, usize>,
    ignore_file: PathBuf,
}

impl Copy<'_> {
    fn filter(&mut self, file: &Path) -> Result<Vec<u8>> {
        let route = Route::of(file);
        let mut kept = Vec::new();
        if !self.may_read(&route) {
            return Ok(kept);
        }
        // The agent may once have edited dotfiles in the workspace, so what they name is not read.
        let is_trusted = self.workspace.is_trusted(&route);
        for setting in git_includes::settings_at(&route)? {
            let named = || setting.path(file, &self.workspace.home);
            if is_trusted && setting.is_include() {
                if let Some(included) = named() {
                    setting.with_value(&inside(self.include(&included)?)).write(&mut kept);
                }
            } else if is_trusted && setting.is("core", "excludesfile") {
                self.ignore_file = named().unwrap_or("/dev/null".into());
            } else if KEPT.contains(&&*setting.section) {
                setting.write(&mut kept);
            }
        }
        Ok(kept)
    }

    fn include(&mut self, file: &Path) -> Result<usize> {
        let number = self.files.len();
        let known = *self.included.entry(git_includes::identify(file)).or_insert(number);
        if known == number {
            self.files.push(Vec::new());
            self.files[number] = self.filter(file)?;
        }
        Ok(known)
    }

    fn may_read(&self, route: &Route) -> bool {
        self.workspace.is_steady(route) && !self.guards.hides(&route.end)
    }
}
