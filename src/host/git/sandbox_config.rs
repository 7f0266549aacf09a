//! The git configuration that a sandbox sees: the user's name and habits, without the sections
//! that hold tokens or need keys, and with the covered files ignored so that `git add -A` works.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{includes, repository, reserved};
use crate::failure::Result;
use crate::host::disk;
use crate::policy::{Machine, OWN_FOLDER, Protections, ResolvedPath};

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

pub struct SandboxConfig {
    pub config: Vec<u8>,
    /// The files that it refers to, by their path in the sandbox.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

/// `config_files` are those that the scan protects, some of which wardsh has to reserve.
pub fn copy(
    machine: &Machine,
    protections: &Protections,
    config_files: &[PathBuf],
) -> Result<SandboxConfig> {
    let mut copier = Copier {
        machine,
        protections,
        files: Vec::new(),
        included: HashMap::new(),
        ignore_file: includes::user_folder(&machine.home).join("ignore"),
    };
    let mut config = Vec::new();
    for file in includes::user_files(&machine.home) {
        config.extend(copier.filter(&file)?);
    }

    let ignore_file = disk::resolve(&copier.ignore_file);
    let mut ignored = Vec::new();
    if copier.may_read(&ignore_file) {
        ignored = disk::read_start(&ignore_file.target, MAX_IGNORE_BYTES).unwrap_or_default();
    }
    let reserved = config_files.iter().filter(|file| is_reserved(file));
    for path in protections.covered.keys().chain(reserved) {
        if machine.workspace.is_writable(path)
            && let Some((name, _)) = repository::in_checkout(path)
        {
            ignored.extend(ignore_pattern(name));
        }
    }
    config.extend(format!("[core]\nexcludesFile = {}\n", in_sandbox(copier.files.len())).bytes());
    copier.files.push(ignored);
    let files = copier
        .files
        .into_iter()
        .enumerate()
        .map(|(number, text)| (in_sandbox(number).into(), text));
    Ok(SandboxConfig { config, files: files.collect() })
}

/// Whether the file is wardsh's own, or is about to be.
fn is_reserved(file: &Path) -> bool {
    match disk::open_regular(file) {
        Ok(opened) => reserved::folders_made(&opened).is_some(),
        Err(cause) => cause.kind() == std::io::ErrorKind::NotFound,
    }
}

/// A line that matches just that file of a checkout.
fn ignore_pattern(name: &Path) -> Vec<u8> {
    let mut line = b"\n/".to_vec();
    for &byte in name.as_os_str().as_bytes() {
        match byte {
            b'\n' | b'\r' => line.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => line.extend([b'\\', byte]),
            _ => line.push(byte),
        }
    }
    line
}

fn in_sandbox(number: usize) -> String {
    format!("{OWN_FOLDER}/git/{number}")
}

struct Copier<'a> {
    machine: &'a Machine,
    protections: &'a Protections,
    files: Vec<Vec<u8>>,
    /// The place in `files` of each included file, which is copied once however often it is named.
    included: HashMap<PathBuf, usize>,
    ignore_file: PathBuf,
}

impl Copier<'_> {
    fn filter(&mut self, file: &Path) -> Result<Vec<u8>> {
        let path = disk::resolve(file);
        let mut kept = Vec::new();
        if !self.may_read(&path) {
            return Ok(kept);
        }
        // The agent may once have edited dotfiles in the workspace, so what they name is not read.
        let is_trusted = self.machine.workspace.is_trusted(&path);
        for setting in includes::settings_at(&path)? {
            let named = || setting.path(file, &self.machine.home);
            if is_trusted && setting.is_include() {
                if let Some(included) = named() {
                    setting.with_value(&in_sandbox(self.include(&included)?)).write(&mut kept);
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
        let known = *self.included.entry(includes::identify(file)).or_insert(number);
        if known == number {
            self.files.push(Vec::new());
            self.files[number] = self.filter(file)?;
        }
        Ok(known)
    }

    fn may_read(&self, path: &ResolvedPath) -> bool {
        self.machine.workspace.agent_cannot_redirect(path) && !self.protections.covers(&path.target)
    }
}
