//! Finds the files that run with a credential or outside any sandbox, and makes sure that the agent
//! cannot have written or redirected any of them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::machine::{Machine, join_path};
use super::paths::{Entry, ResolvedPath};
use crate::failure::{Failure, Result};

/// A command that the supervisor runs outside any sandbox, on the operator's word.
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// A PATH with no folder that the agent can write to.
    pub path: OsString,
}

/// `None` if there are no `words`. `owner` is who needs it, for messages.
pub fn command(machine: &Machine, words: &[String], owner: &str) -> Result<Option<Command>> {
    let Some((name, args)) = words.split_first() else { return Ok(None) };
    for (word, path) in paths_in(machine, args) {
        check(machine, &path, word, owner)?;
    }
    let program =
        program(machine, name, owner).map_err(|failure| Failure::error(failure.message))?;
    for interpreter in interpreters(machine, &program).iter().filter(|name| name.contains('/')) {
        check(machine, &machine.disk.resolve(interpreter.as_ref()), interpreter, owner)?;
    }
    Ok(Some(Command { program, args: args.to_vec(), path: join_path(machine.trusted_folders()) }))
}

/// Finds a program by its name or its path, as the registry writes it.
pub fn program(machine: &Machine, written: &str, owner: &str) -> Result<PathBuf> {
    let missing = || {
        Failure::not_found(format!(
            "{owner} needs the program {written}, which is not installed outside the workspace"
        ))
    };
    if !written.contains('/') {
        let found = machine.trusted_programs(written);
        return found
            .min_by_key(|file| file.parent().is_some_and(is_version_managers))
            .ok_or_else(missing);
    }
    let path = machine.resolve(written).ok_or_else(missing)?;
    check(machine, &path, written, owner)?;
    // A full path stays as written: a virtualenv's python and a multi-call program go by it.
    let file = match written.strip_prefix("~/") {
        Some(rest) => machine.home.join(rest),
        None if written.starts_with('/') => written.into(),
        None => path.target,
    };
    if machine.disk.is_program(&file) {
        Ok(file)
    } else if matches!(machine.disk.target(&file), Entry::File { .. }) {
        Err(Failure::refused(format_args!(
            "{owner} needs the program {written}, which is not executable. Run: chmod +x {written}"
        )))
    } else {
        Err(missing())
    }
}

/// A version manager's programs go by a file in the working directory, which the agent writes. So
/// its folder is the last that a tool searches.
pub fn is_version_managers(folder: &Path) -> bool {
    folder.ends_with("shims")
}

pub fn check(machine: &Machine, path: &ResolvedPath, written: &str, owner: &str) -> Result<()> {
    if machine.workspace.is_trusted(path) {
        return Ok(());
    }
    Err(Failure::error(format!(
        "{owner} uses {written}, which the agent could rewrite. Move it out of the workspace and the writable paths"
    )))
}

/// The bundle of authorities that the registry names, or else that in `SSL_CERT_FILE`.
pub fn ca_file(machine: &Machine, own: Option<&str>, title: &str) -> Result<Option<PathBuf>> {
    if own.is_none() && machine.authorities.is_some() {
        return Ok(machine.authorities.clone());
    }
    let written = own.or_else(|| machine.variable("SSL_CERT_FILE")?.to_str());
    let Some(written) = written.filter(|written| !written.is_empty()) else { return Ok(None) };
    match machine.resolve(written) {
        Some(path) if path.exists() && machine.workspace.is_trusted(&path) => Ok(Some(path.target)),
        _ => Err(Failure::error(format!(
            "{title} {written} is missing, or the agent could rewrite it. Keep it outside the workspace"
        ))),
    }
}

/// What a script's first line names: the interpreter, and after `env` the program that it finds.
pub fn interpreters(machine: &Machine, script: &Path) -> Vec<String> {
    let line = machine.disk.shebang(script).unwrap_or_default();
    let mut words = line.split_whitespace();
    let Some(first) = words.next() else { return Vec::new() };
    let mut interpreters = vec![first.to_owned()];
    if first.ends_with("/env")
        && let Some(name) = words.find(|word| !word.starts_with('-') && !word.contains('='))
    {
        interpreters.push(name.to_owned());
    }
    interpreters
}

/// Every full path in a command's arguments, those inside `sh -c '…'` included.
pub fn paths_in<'a>(machine: &Machine, args: &'a [String]) -> Vec<(&'a str, ResolvedPath)> {
    let is_separator = |c: char| c.is_whitespace() || "'\"=<>;|&()".contains(c);
    let words = args.iter().flat_map(|arg| arg.split(is_separator).chain([arg.as_str()]));
    let paths =
        words.filter(|word| ["/", "~/", "$HOME/"].iter().any(|start| word.starts_with(start)));
    paths.filter_map(|word| Some((word, machine.resolve(word)?))).collect()
}
