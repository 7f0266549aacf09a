//! Resolves a tool's program and its credential's source to files that the agent cannot touch.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::git;
use super::programs::{self, Declared, Resolver, SearchPath, is_program};
use super::route::Route;
use super::view::View;
use super::workspace::Workspace;
use crate::credential::Source;
use crate::failure::{Failure, Result};
use crate::registry::{Credential, Tool};

pub struct Resolved {
    pub program: PathBuf,
    pub declared: Arc<Declared>,
    /// Interpreters that `runs` does not name. The kernel must let them start, but they are for the
    /// tool's own script only: a shell would run the workspace's hooks.
    interpreters: Vec<PathBuf>,
}

impl Resolved {
    /// Whether starting the file `end` with `args` would turn an interpreter on other code.
    pub fn misuses(&self, end: &Path, args: &[OsString]) -> bool {
        let script = args.iter().find(|arg| !arg.as_bytes().starts_with(b"-"));
        self.interpreters.iter().any(|interpreter| interpreter == end)
            && script.is_none_or(|script| *script != self.program)
    }
}

/// Shows in `view` what the tool needs.
pub fn resolve(
    name: &str,
    tool: &Tool,
    wardsh: &Path,
    search: &SearchPath,
    workspace: &Workspace,
    view: &mut View,
) -> Result<Resolved> {
    let owner = format!("the tool `{name}`");
    let written = tool.program.as_deref().unwrap_or(name);
    // wardsh's own helpers are installed beside it, which need not be on the PATH.
    let beside = Some(wardsh.with_file_name(written))
        .filter(|file| written.starts_with("wardsh-") && is_program(file));
    let program = locate(
        beside.as_ref().and_then(|file| file.to_str()).unwrap_or(written),
        &owner,
        search,
        workspace,
    )?;
    let mut files = vec![program.clone()];
    // The kernel follows at most four interpreters.
    let mut script = program.clone();
    for _ in 0..4 {
        for interpreter in interpreters(&script) {
            files.push(locate(&interpreter, &owner, search, workspace)?);
        }
        match files.last() {
            Some(last) if *last != script => script = last.clone(),
            _ => break,
        }
    }
    for route in file_arguments(&tool.args, &owner, workspace)? {
        view.show(&route, workspace);
    }
    let runs: Vec<&str> = tool.runs.iter().map(|entry| &**entry).collect();
    let named = (files.len() > 1)
        .then(|| Resolver::resolve(&runs, search, workspace, &mut view.clone()).for_tool());
    let interpreters = files[1..]
        .iter()
        .map(|file| Route::of(file).end)
        .filter(|end| named.as_ref().is_some_and(|named| !named.allows(end, end)))
        .collect();
    let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    let entries: Vec<&str> = files.iter().map(|file| &**file).chain(runs).collect();
    let declared = Resolver::resolve(&entries, search, workspace, view).for_tool();
    for route in tool.readable.iter().filter_map(|path| workspace.route(path)) {
        view.show_and_search(&route, workspace);
    }
    Ok(Resolved { program, declared, interpreters })
}

/// The folders in which a tool looks for programs. A version manager's shim picks its program by a
/// file in the working directory, which the agent writes, so those come last.
pub fn search_order<'a>(folders: impl Iterator<Item = &'a PathBuf>) -> Vec<&'a PathBuf> {
    let mut folders: Vec<_> = folders.collect();
    folders.sort_by_key(|folder| folder.ends_with("shims"));
    folders
}

fn locate(
    written: &str,
    owner: &str,
    search: &SearchPath,
    workspace: &Workspace,
) -> Result<PathBuf> {
    let missing = || {
        Failure::not_found(format!(
            "{owner} needs the program {written}, which is not installed outside the workspace"
        ))
    };
    if !written.contains('/') {
        let found = search.find(written.as_ref(), workspace);
        return found
            .min_by_key(|file| file.parent().is_some_and(|folder| folder.ends_with("shims")))
            .ok_or_else(missing);
    }
    let route = workspace.route(written).ok_or_else(missing)?;
    trusted(&route, written, owner, workspace)?;
    // Keep a full path as written: a virtualenv's python and a multi-call program go by it.
    let file = match written.strip_prefix("~/") {
        Some(rest) => workspace.home.join(rest),
        None if written.starts_with('/') => written.into(),
        None => route.end,
    };
    if is_program(&file) { Ok(file) } else { Err(missing()) }
}

fn trusted(route: &Route, written: &str, owner: &str, workspace: &Workspace) -> Result<()> {
    match workspace.is_trusted(route) {
        true => Ok(()),
        false => Err(Failure::error(format!(
            "{owner} uses {written}, which the agent could rewrite. Move it out of the workspace and the writable paths"
        ))),
    }
}

/// The files that fixed arguments name by their full path, such as an interpreter's script.
fn file_arguments(args: &[String], owner: &str, workspace: &Workspace) -> Result<Vec<Route>> {
    let routes =
        args.iter().filter(|arg| arg.starts_with('/')).map(|arg| (arg, Route::of(arg.as_ref())));
    routes
        .filter(|(_, route)| !route.end.is_dir())
        .map(|(arg, route)| trusted(&route, arg, owner, workspace).map(|()| route))
        .collect()
}

/// What a script's first line names: the interpreter, and behind `env` the program that it finds.
fn interpreters(script: &Path) -> Vec<String> {
    let start = git::read(script, 256).unwrap_or_default();
    let Some(line) =
        start.strip_prefix(b"#!").and_then(|rest| rest.split(|&byte| byte == b'\n').next())
    else {
        return Vec::new();
    };
    let line = OsStr::from_bytes(line).to_string_lossy();
    let mut words = line.split_whitespace();
    let first = words.next();
    let found = words
        .find(|word| !word.starts_with('-') && !word.contains('='))
        .filter(|_| first.is_some_and(|first| first.ends_with("/env")));
    first.into_iter().chain(found).map(str::to_owned).collect()
}

/// Every full path in a command's arguments, those inside `sh -c '…'` included.
fn paths_in<'a>(
    args: &'a [String],
    workspace: &'a Workspace,
) -> impl Iterator<Item = (&'a str, Route)> {
    let words = args.iter().flat_map(|arg| {
        arg.split(|c: char| c.is_whitespace() || "'\"=<>;|&()".contains(c)).chain([&**arg])
    });
    let paths = words.filter(|word| {
        word.starts_with('/') || word.starts_with("~/") || word.starts_with("$HOME/")
    });
    paths.filter_map(|word| Some((word, workspace.route(word)?)))
}

/// The ways to the files that a credential comes from.
pub fn source_files(credential: &Credential, workspace: &Workspace) -> Vec<Route> {
    let args =
        credential.command.as_deref().and_then(|command| command.get(1..)).unwrap_or_default();
    let is_data = |route: &Route| {
        route.end.is_file() && !(route.end.starts_with("/usr") && is_program(&route.end))
    };
    let files = paths_in(args, workspace).map(|(_, route)| route).filter(is_data);
    files.chain(credential.file.iter().flat_map(|file| workspace.routes(file))).collect()
}

pub fn source(
    name: &str,
    credential: &Credential,
    search: &SearchPath,
    workspace: &Workspace,
) -> Result<Source> {
    let owner = format!("the credential `{name}`");
    if let Some(file) = &credential.file {
        let route = workspace.route(file).ok_or_else(|| {
            Failure::error(format!("{owner} is in {file}, but that variable is not set"))
        })?;
        if !workspace.is_steady(&route) {
            return Err(Failure::error(format!(
                "{owner} is in {file}, behind a link that the agent could have made. Name the file itself"
            )));
        }
        let is_closed = route.found == super::route::Found::Closed;
        return Ok(Source::File(if is_closed { PathBuf::from(&**file) } else { route.end }));
    }
    let Some((program, args)) = credential.command.as_deref().and_then(<[String]>::split_first)
    else {
        return Ok(Source::Env(
            credential.env.iter().flat_map(|names| names.iter()).map(ToString::to_string).collect(),
        ));
    };
    let (program, path) = command(program, args, &owner, search, workspace)?;
    Ok(Source::Command { program, args: args.to_vec(), path })
}

/// The program and the PATH for a command that runs outside any sandbox.
pub fn command(
    program: &str,
    args: &[String],
    owner: &str,
    search: &SearchPath,
    workspace: &Workspace,
) -> Result<(PathBuf, OsString)> {
    paths_in(args, workspace)
        .try_for_each(|(word, route)| trusted(&route, word, owner, workspace))?;
    let program = locate(program, owner, search, workspace)
        .map_err(|failure| Failure::error(failure.message))?;
    for interpreter in interpreters(&program).iter().filter(|interpreter| interpreter.contains('/'))
    {
        trusted(&Route::of(interpreter.as_ref()), interpreter, owner, workspace)?;
    }
    Ok((program, programs::join(search.trusted())))
}
