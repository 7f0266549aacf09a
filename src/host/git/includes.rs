//! Finds every file that git may read for one configuration file, present or not.

use std::collections::HashSet;
use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::settings::{self, Setting};
use crate::failure::{Failure, Result};
use crate::host::disk;
use crate::policy::{Found, ResolvedPath};

const MAX_FILES: usize = 256;
const SYSTEM_FILES: [&str; 2] = ["/etc/gitconfig", "/usr/local/etc/gitconfig"];

/// git's folder among the user's settings.
pub fn user_folder(home: &Path) -> PathBuf {
    variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("git")
}

/// The user's own files, in the order in which git reads them.
pub fn user_files(home: &Path) -> Vec<PathBuf> {
    match variable("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![file],
        None => vec![user_folder(home).join("config"), home.join(".gitconfig")],
    }
}

/// The files that hold for every repository. The person's terminal may lack wardsh's variables, so
/// the usual places always count.
pub fn shared_files(home: &Path) -> Vec<PathBuf> {
    let mut files = user_files(home);
    files.extend([home.join(".gitconfig"), home.join(".config/git/config")]);
    files.extend(variable("GIT_CONFIG_SYSTEM"));
    files.extend(SYSTEM_FILES.map(PathBuf::from));
    files.sort();
    files.dedup();
    files
}

fn variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

/// `file` with its folder resolved. A relative include starts there, even if `file` is a link.
pub fn identify(file: &Path) -> PathBuf {
    match file.parent().zip(file.file_name()) {
        Some((folder, name)) => disk::resolve(folder).target.join(name),
        None => file.to_owned(),
    }
}

/// What `file`, which has `settings`, includes at any depth.
pub fn follow(file: &Path, settings: &[Setting], home: &Path) -> Result<Vec<ResolvedPath>> {
    let includes = |file: &Path, settings: &[Setting]| -> Vec<PathBuf> {
        let includes = settings.iter().filter(|setting| setting.is_include());
        includes.filter_map(|setting| setting.path(file, home)).collect()
    };
    let mut paths = Vec::new();
    let mut seen = HashSet::new();
    let mut ahead = includes(file, settings);
    while let Some(included) = ahead.pop() {
        if paths.len() == MAX_FILES {
            return Err(cannot_protect(file, format_args!("it has over {MAX_FILES} includes")));
        }
        let path = disk::resolve(&included);
        let included = identify(&included);
        if seen.insert(included.clone()) {
            ahead.extend(includes(&included, &settings_at(&path)?));
        }
        paths.push(path);
    }
    Ok(paths)
}

/// Empty where the person's git finds nothing to read either.
pub fn settings_at(path: &ResolvedPath) -> Result<Vec<Setting>> {
    let file = &path.target;
    let read = match path.found {
        Found::Yes if file.is_file() => settings::read(file),
        Found::Yes | Found::No => return Ok(Vec::new()),
        Found::Forbidden => Err(ErrorKind::PermissionDenied.into()),
    };
    match read {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        // One of our own the agent may have closed to hide its includes, and can open again.
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied && !disk::is_ours(file) => {
            Ok(Vec::new())
        }
        read => read.map_err(|cause| cannot_protect(file, cause)),
    }
}

pub fn cannot_protect(file: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::error(format!(
        "cannot protect git's configuration at {}: {cause}. Ask the operator to fix it",
        file.display()
    ))
}
