//! Refuses an argument that names a secret path, so that the agent hears why.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::facts::HostFacts;
use super::paths::{Entry, ResolvedPath};
use super::sandbox_paths;
use super::spec::CREDENTIAL_FILE;
use crate::failure::{Failure, Result, RuleRef};
use crate::registry::Registry;

const PATH_MAX: usize = 4096;
const RECURSIVE_OPTIONS: [&str; 2] = ["-r", "--recursive"];
const PATH_OPTIONS: [&str; 9] = [
    "-f",
    "-k",
    "--filename",
    "--kustomize",
    "--dir",
    "--directory",
    "--folder",
    "--path",
    "--source",
];

/// Returns the host's files behind the paths that `args` may name.
pub fn check(
    registry: &Registry,
    facts: &HostFacts,
    args: &[OsString],
    cwd: &Path,
) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for (spelling, path) in paths_in(facts, args, cwd) {
        if is_secret(facts, &path) {
            return Err(refusal(registry, &spelling, &path));
        }
        files.extend(sandbox_paths::visible_on_host(facts, &path.target));
    }
    Ok(files)
}

/// The same files, for the operator's own arguments, which need no check.
pub fn on_host(facts: &HostFacts, args: &[OsString], cwd: &Path) -> Vec<PathBuf> {
    let paths = paths_in(facts, args, cwd);
    paths.filter_map(|(_, path)| sandbox_paths::visible_on_host(facts, &path.target)).collect()
}

/// The host's files behind those of `args` that are surely paths. A bare word such as `docs` may be
/// a label or a branch, and only by chance the name of a folder too.
pub fn meant_as_paths(facts: &HostFacts, args: &[OsString], cwd: &Path) -> Vec<PathBuf> {
    let is_recursive = args.iter().any(|arg| RECURSIVE_OPTIONS.iter().any(|option| arg == option));
    let mut files = Vec::new();
    let mut previous = String::new();
    for arg in args {
        let text = arg.to_string_lossy().into_owned();
        let option = text.split_once('=').map_or(&*previous, |(option, _)| option);
        let takes_path = is_recursive || PATH_OPTIONS.contains(&option);
        for (spelling, path) in paths_in(facts, std::slice::from_ref(arg), cwd) {
            if takes_path
                || spelling == Path::new(".")
                || spelling.as_os_str().as_bytes().contains(&b'/')
            {
                files.extend(sandbox_paths::visible_on_host(facts, &path.target));
            }
        }
        previous = text;
    }
    files
}

/// Refuses an argument that would make a tool read its own credential.
pub fn check_own_credential(
    registry: &Registry,
    facts: &HostFacts,
    args: &[OsString],
    cwd: &Path,
) -> Result<()> {
    match paths_in(facts, args, cwd).find(|(_, path)| leads_to_own_credential(path)) {
        Some((spelling, path)) => Err(refusal(registry, &spelling, &path)),
        None => Ok(()),
    }
}

/// aws expands variables and `~` in these, so the path that it opens is not the one written.
pub fn check_not_expanded(args: &[OsString]) -> Result<()> {
    for arg in args.iter().map(|arg| arg.to_string_lossy()) {
        let mut paths =
            ["file://", "fileb://"].into_iter().filter_map(|scheme| arg.split_once(scheme));
        if paths.any(|(_, path)| path.contains(['$', '~'])) {
            return Err(Failure::refused(format_args!(
                "{arg} may lead to a secret path. Write it without $ or ~"
            )));
        }
    }
    Ok(())
}

/// The value of an action's parameter of the type `path`.
pub struct PathValue {
    /// In full, so that it cannot be taken for an option.
    pub in_sandbox: PathBuf,
    pub on_host: PathBuf,
}

pub fn path_value(
    registry: &Registry,
    facts: &HostFacts,
    spelling: &Path,
    cwd: &Path,
) -> Result<PathValue> {
    let path = resolve(facts, spelling, cwd);
    if is_secret(facts, &path) {
        return Err(refusal(registry, spelling, &path));
    }
    match sandbox_paths::visible_on_host(facts, &path.target) {
        Some(on_host) => Ok(PathValue { in_sandbox: path.target, on_host }),
        None => Err(Failure::refused(format_args!(
            "{} is outside the workspace. Copy it in first",
            spelling.display()
        ))),
    }
}

/// Each way in which an argument could spell a path, and where that leads.
fn paths_in(
    facts: &HostFacts,
    args: &[OsString],
    cwd: &Path,
) -> impl Iterator<Item = (PathBuf, ResolvedPath)> {
    args.iter().flat_map(|arg| spellings(arg.as_bytes())).map(move |spelling| {
        let spelling = PathBuf::from(OsString::from_vec(spelling));
        let path = resolve(facts, &spelling, cwd);
        (spelling, path)
    })
}

fn resolve(facts: &HostFacts, spelling: &Path, cwd: &Path) -> ResolvedPath {
    match spelling.strip_prefix("~") {
        Ok(rest) => sandbox_paths::resolve(facts, &facts.machine.home, rest),
        Err(_) => sandbox_paths::resolve(facts, cwd, spelling),
    }
}

fn is_secret(facts: &HostFacts, path: &ResolvedPath) -> bool {
    let target = &path.target;
    if facts.scan.protections.covers(target) {
        return true;
    }
    // Where the file is missing or the agent's own, a word like `.env.FOO` is more likely a jq
    // filter than a path. A secret with a fixed place is refused whether it exists or not.
    let counts_by_name = path.exists()
        && sandbox_paths::on_host(facts, target).as_ref() == Some(target)
        && !facts.installed.view.shows(target);
    let top = if counts_by_name { Path::new("/") } else { target };
    facts.scan.secret_paths.covers(target, facts.machine.disk.is_folder(target), top)
}

/// A process's folder in /proc has its environment, and links that only it can follow.
fn leads_to_own_credential(path: &ResolvedPath) -> bool {
    let is_of_process = |path: &PathBuf| {
        let Some(name) = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next()) else {
            return false;
        };
        name == "self" || name == "thread-self" || name.as_bytes().iter().all(u8::is_ascii_digit)
    };
    let is_descriptor = path.target.parent() == Some(Path::new("/proc/self/fd"));
    path.target == Path::new(CREDENTIAL_FILE)
        || path.symlinks_crossed.iter().any(is_of_process)
        || is_of_process(&path.target) && !is_descriptor
}

fn refusal(registry: &Registry, spelling: &Path, path: &ResolvedPath) -> Failure {
    let target = path.target.display();
    let mut name = spelling.display().to_string();
    if spelling.file_name() != path.target.file_name() {
        name += &format!(" ({target})");
    }
    Failure::refused(format_args!(
        "{name} is a secret path. Work without its contents; a declared tool can use a credential for you"
    ))
    .on(RuleRef::missing(&["paths", "not_secret"], &registry.paths.not_secret, target))
}

/// The paths that an argument could stand for: itself, `--file=X`, `-fX`, `@X`, `a=@X`, `file://X`.
fn spellings(argument: &[u8]) -> Vec<Vec<u8>> {
    if argument.len() > PATH_MAX || argument.contains(&b'\n') {
        return Vec::new();
    }
    let mut values = vec![argument];
    values.extend(memchr::memchr_iter(b'=', argument).take(2).map(|at| &argument[at + 1..]));
    if let [b'-', letters @ ..] = argument {
        let cluster = letters.iter().take(8).take_while(|byte| byte.is_ascii_alphabetic()).count();
        values.extend((1..=cluster).map(|length| &letters[length..]));
    }
    // `name@X` and `X;type=…` are curl's, and `a=file://X,b=…` is aws's.
    let files = memchr::memmem::find_iter(argument, b"file")
        .filter(|&at| argument[at..].iter().take(6).any(|&byte| byte == b':'));
    let inner = memchr::memchr2_iter(b'@', b'<', argument)
        .map(|at| at + 1)
        .chain(files)
        .take(16)
        .map(|at| &argument[at..]);
    values.extend(
        inner.flat_map(|rest| {
            [rest, &rest[..memchr::memchr2(b';', b',', rest).unwrap_or(rest.len())]]
        }),
    );
    values.sort_unstable();
    values.dedup();
    let mut spellings = Vec::new();
    for value in values {
        spellings.push(value.to_vec());
        let url = ["file://localhost", "file://", "fileb://", "file:"].iter().find_map(|scheme| {
            value
                .split_at_checked(scheme.len())
                .filter(|(start, _)| start.eq_ignore_ascii_case(scheme.as_bytes()))
        });
        spellings.extend(url.map(|(_, path)| percent_encoding::percent_decode(path).collect()));
    }
    spellings.retain(|spelling| !spelling.is_empty());
    spellings
}

/// The host's regular files behind `names`, but for any that is secret.
pub fn readable_files(facts: &HostFacts, names: &[OsString], cwd: &Path) -> Vec<PathBuf> {
    let mut files = on_host(facts, names, cwd);
    files.retain(|file| {
        matches!(facts.machine.disk.entry(file), Entry::File { .. })
            && !facts.scan.protections.covers(file)
    });
    files
}
