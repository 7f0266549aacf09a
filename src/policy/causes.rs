//! Says why, when a program's own error message is about a file that wardsh keeps from it.
//!
//! With namespaces the kernel refuses such a call by itself, and wardsh never sees it. So this goes
//! by what the program printed. It only adds a line, and decides nothing.

use std::path::{Path, PathBuf};

use super::facts::HostFacts;
use super::paths::{Entry, is_within};
use super::spec::{OWN_FOLDER, TMP};
use super::{home, sandbox_paths};

const DENIED: &str = "ermission denied";
/// git names the file on the next line.
const IGNORED: &str = "gnored by one of your .gitignore files";
const READ_ONLY: &str = "ead-only file system";
/// The first letter of each may have either case.
pub const ERRORS: [&str; 5] = [
    DENIED,
    IGNORED,
    READ_ONLY,
    "o such file or directory",
    "oes not appear to be a git repository",
];
const MAX_WORDS: usize = 64;

/// `line` has one of the `ERRORS`.
pub fn cause(facts: &HostFacts, cwd: &Path, line: &str) -> Option<String> {
    let quoted = line.split(['\'', '"', '‘', '’', '`']).skip(1).step_by(2);
    let between_colons = line.split(": ");
    let words = line.split([' ', ':', ',', '\'', '"', '(', ')']);
    let mut spellings =
        quoted.chain(between_colons).chain(words).filter(|word| !word.is_empty()).take(MAX_WORDS);
    spellings.find_map(|spelling| {
        let path = sandbox_paths::resolve(facts, cwd, spelling.as_ref()).target;
        if line.contains(DENIED) {
            secret(facts, spelling, &path)
        } else if line.contains(IGNORED) {
            let name = facts.machine.workspace.name_of(&path);
            facts
                .scan
                .protections
                .covers(&path)
                .then(|| format!("{name} has secrets, so git may not add it"))
        } else if line.contains(READ_ONLY) {
            read_only(facts, spelling, &path)
        } else {
            out_of_sight(facts, spelling, &path)
        }
    })
}

fn secret(facts: &HostFacts, spelling: &str, path: &Path) -> Option<String> {
    let found = &facts.scan.protections;
    // The program may have been in another folder.
    let by_name =
        || found.covered.keys().find(|covered| covered.ends_with(spelling)).map(PathBuf::as_path);
    let covered =
        path.ancestors().find(|level| found.covered.contains_key(*level)).or_else(by_name)?;
    Some(format!(
        "{} is a secret path. Work without its contents; a declared tool can use a credential for you",
        facts.machine.workspace.name_of(covered)
    ))
}

fn read_only(facts: &HostFacts, spelling: &str, path: &Path) -> Option<String> {
    let workspace = &facts.machine.workspace;
    if is_within(path, &facts.scan.protections.read_only) {
        let name = workspace.name_of(path);
        return Some(format!(
            "{name} is read-only, because git, a harness or wardsh obeys it outside the sandbox"
        ));
    }
    let is_private = is_in_private_folder(facts, path) && !facts.installed.view.shows(path);
    (spelling.contains('/') && !workspace.is_writable(path) && !is_private).then(|| {
        format!(
            "{} is read-only. Write to the workspace, the home folder or /tmp, or ask the operator to add it to `writable` under [paths]",
            path.display()
        )
    })
}

/// Nothing is said of a secret path, not even whether it exists.
fn out_of_sight(facts: &HostFacts, spelling: &str, path: &Path) -> Option<String> {
    let is_sandboxes = ["/proc", "/dev", OWN_FOLDER].iter().any(|own| path.starts_with(own));
    let view = &facts.installed.view;
    let is_hidden = spelling.contains('/')
        && !is_sandboxes
        && !view.shows(path)
        && !view.tops().chain([&facts.machine.home]).any(|top| top.starts_with(path))
        && path != Path::new(TMP)
        && !facts.scan.secret_paths.covers(path, true, "/".as_ref())
        && !facts.scan.secret_paths.covers(path, false, "/".as_ref())
        && !matches!(facts.machine.disk.entry(path), Entry::Missing | Entry::Forbidden);
    is_hidden.then(|| {
        format!(
            "{} is on this machine, but outside what the sandbox sees. The operator can add it to `readable` under [paths]",
            path.display()
        )
    })
}

fn is_in_private_folder(facts: &HostFacts, path: &Path) -> bool {
    let folders = home::private_folders(&facts.machine, &facts.installed);
    path.starts_with(TMP) || folders.iter().any(|(folder, _)| path.starts_with(folder))
}
