//! What wardsh must know of git's files. The operator's own git runs whatever a repository's
//! configuration and hooks say, outside any sandbox, so the agent may change neither.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::route::is_within;

pub fn is_checkout(folder: &Path) -> bool {
    folder.join(".git").symlink_metadata().is_ok()
}

/// The start of a file that the agent may have made, and so may be endless or a named pipe.
pub fn read(file: &Path, most: u64) -> Option<Vec<u8>> {
    let opened = fs::File::from(
        rustix::fs::open(file, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?,
    );
    let mut bytes = Vec::new();
    opened.metadata().ok().filter(fs::Metadata::is_file)?;
    opened.take(most).read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// Follows a file that holds a path, relative to its own folder.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = read(file, 8192)?;
    file.parent()?
        .join(OsStr::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii()))
        .canonicalize()
        .ok()
}

pub fn git_folder(checkout: &Path) -> PathBuf {
    let dot_git = checkout.join(".git");
    pointer(&dot_git, "gitdir:").unwrap_or(dot_git)
}

/// The repository of a linked worktree or a submodule. The agent could have written the `.git`
/// file that names it, so it counts only if it names this checkout in turn.
pub fn outside_repository(checkout: &Path, writable: &[PathBuf]) -> Option<PathBuf> {
    let own = pointer(&checkout.join(".git"), "gitdir:").filter(|own| !is_within(own, writable))?;
    if pointer(&own.join("gitdir"), "") == Some(checkout.join(".git")) {
        return pointer(&own.join("commondir"), "").filter(|common| own.starts_with(common));
    }
    let config = String::from_utf8(read(&own.join("config"), 1 << 20)?).ok()?;
    let worktree = config.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
    (own.join(worktree).canonicalize().ok()? == checkout).then_some(own)
}

/// The files in a git folder that make git run a program, or look elsewhere for such files.
pub fn controls(git_folder: &Path) -> Vec<PathBuf> {
    let mut files = own_controls(git_folder);
    let mut modules: Vec<_> = folders_in(&git_folder.join("modules")).collect();
    while let Some(module) = modules.pop() {
        files.extend(own_controls(&module));
        modules.extend(
            folders_in(&module).filter(|folder| {
                !["objects", "refs", "logs"].iter().any(|own| folder.ends_with(own))
            }),
        );
    }
    files
}

fn own_controls(git_folder: &Path) -> Vec<PathBuf> {
    // Not HEAD alone: the agent can move that away for one call.
    if !["HEAD", "config"]
        .iter()
        .any(|name| git_folder.join(name).symlink_metadata().is_ok_and(|found| !found.is_dir()))
    {
        return Vec::new();
    }
    // What is not there cannot be frozen, and `git init` would have made both.
    let (hooks, config) = (git_folder.join("hooks"), git_folder.join("config"));
    if hooks.symlink_metadata().is_err() {
        let _ = fs::create_dir(&hooks);
    }
    if config.symlink_metadata().is_err() {
        let _ = fs::File::create_new(&config);
    }
    let settings =
        String::from_utf8_lossy(&read(&config, 1 << 20).unwrap_or_default()).into_owned();
    let settings = settings
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key.trim().to_lowercase(), value.trim().trim_matches('"')));
    let (mut files, mut checkouts) = (vec![hooks, config], vec![git_folder.to_owned()]);
    // A worktree that exists only in the sandbox's /tmp is the agent's own, to keep or remove.
    for worktree in folders_in(&git_folder.join("worktrees"))
        .filter(|w| pointer(&w.join("gitdir"), "").is_some())
    {
        files.extend(["gitdir", "commondir"].map(|name| worktree.join(name)));
        checkouts.push(worktree);
    }
    for (key, value) in settings {
        match &*key {
            "path" => files.push(git_folder.join(value)), // an include
            "worktreeconfig" => {
                for file in checkouts.iter().map(|checkout| checkout.join("config.worktree")) {
                    let _ = fs::File::create_new(&file);
                    files.push(file);
                }
            }
            _ => {}
        }
    }
    files
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

/// Removes a `commondir` file from a main git folder. git never writes one there, but obeys it, and
/// would then take configuration and hooks from wherever it points.
pub fn remove_redirection(git_folder: &Path) -> bool {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    rustix::fs::openat2(
        rustix::fs::CWD,
        git_folder,
        flags,
        Mode::empty(),
        rustix::fs::ResolveFlags::NO_SYMLINKS,
    )
    .and_then(|folder| rustix::fs::unlinkat(folder, "commondir", rustix::fs::AtFlags::empty()))
    .is_ok()
}

/// `file` as its checkout names it, and that checkout.
pub fn in_checkout(file: &Path) -> Option<(&Path, &Path)> {
    let checkout = file.ancestors().skip(1).find(|folder| is_checkout(folder))?;
    Some((file.strip_prefix(checkout).ok()?, checkout))
}

/// Whether git tracks `file` and compares it with the working tree.
pub fn is_compared(file: &Path) -> bool {
    in_checkout(file).is_some_and(|(name, checkout)| {
        // Before an entry's name stand its length and flags; skip-worktree would set one of those.
        let name = name.as_os_str().as_bytes();
        let entry = [&(name.len() as u16).to_be_bytes(), name, b"\0"].concat();
        read(&git_folder(checkout).join("index"), 1 << 28)
            .is_some_and(|index| memchr::memmem::find(&index, &entry).is_some())
    })
}
