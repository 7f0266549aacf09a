//! The git configuration that a sandbox sees: the user's name and habits, without the sections
//! that hold tokens or need keys, and with the hidden files ignored so that `git add -A` works.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git;
use super::route::Route;
use super::workspace::Workspace;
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
const MAX_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 32;

/// The text of the user's configuration, and the files that it refers to.
pub fn write(workspace: &Workspace, hidden: &[PathBuf]) -> (Vec<u8>, Vec<Mount>) {
    let xdg = env::var_os("XDG_CONFIG_HOME")
        .map_or(workspace.home.join(".config"), PathBuf::from)
        .join("git");
    let mut copy = Copy {
        workspace,
        hidden,
        files: Vec::new(),
        ignore_file: xdg.join("ignore"),
        budget: MAX_FILES,
    };
    let sources = match env::var_os("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![file.into()],
        None => vec![xdg.join("config"), workspace.home.join(".gitconfig")],
    };
    let mut config: String = sources.iter().map(|file| copy.filter(file)).collect();

    let mut ignored = copy.read(&copy.ignore_file).into_bytes();
    for (name, _) in hidden
        .iter()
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
    config += &format!("[core]\nexcludesFile = {}\n", copy.add(ignored));
    (config.into_bytes(), copy.files)
}

struct Copy<'a> {
    workspace: &'a Workspace,
    hidden: &'a [PathBuf],
    files: Vec<Mount>,
    ignore_file: PathBuf,
    budget: usize,
}

impl Copy<'_> {
    fn filter(&mut self, file: &Path) -> String {
        let Some(budget) = self.budget.checked_sub(1) else { return String::new() };
        self.budget = budget;
        // Dotfiles kept in the workspace are the agent's to edit, so what they name is not read.
        let trusted = self.workspace.is_trusted(&Route::of(file));
        let (mut kept, mut section, mut continued) = (String::new(), String::new(), false);
        for line in self.read(file).trim_start_matches('\u{feff}').lines() {
            let mut setting = line.trim_start();
            let mut header = "";
            if let Some(end) = setting.find(']').filter(|_| setting.starts_with('[') && !continued)
            {
                (header, setting) = setting.split_at(end + 1);
                section =
                    header[1..].split([' ', '.', '"', ']']).next().unwrap_or("").to_lowercase();
            }
            continued = line.ends_with('\\');
            let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
            let value = value.split(" #").next().unwrap_or(value).trim().trim_matches('"');
            let named = match value.strip_prefix("~/") {
                Some(rest) => self.workspace.home.join(rest),
                None => file.with_file_name(value),
            };
            match (&*section, &*key.trim().to_lowercase()) {
                ("include" | "includeif", "path") if trusted => {
                    let included = self.filter(&named).into_bytes();
                    kept += &format!("{header}\npath = {}\n", self.add(included));
                }
                ("include" | "includeif", _) => kept += &format!("{header}\n"),
                ("core", "excludesfile") if trusted => self.ignore_file = named,
                // A comment may be an old token.
                _ if KEPT.contains(&&*section) && !setting.starts_with(['#', ';']) => {
                    kept += &format!("{line}\n")
                }
                _ => {}
            }
        }
        kept
    }

    fn read(&self, file: &Path) -> String {
        let route = Route::of(file);
        let allowed =
            self.workspace.is_steady(&route) && !super::route::is_within(&route.end, self.hidden);
        let bytes = allowed.then(|| git::read(&route.end, MAX_BYTES)).flatten();
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    fn add(&mut self, content: Vec<u8>) -> String {
        let path = format!("{INSIDE}/git/{}", self.files.len());
        self.files.push(Mount::new(&path, What::File(content)));
        path
    }
}
