//! What a harness needs under `wardsh launch`, and which of its files make it run programs.

use std::ffi::OsStr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::scan::files_to_mask::FileToMask;
use super::{disk, model_keys};
use crate::failure::{Failure, Result};
use crate::policy::{Grant, HarnessFacts, Installed, Machine, SHIMS, Workspace};
use crate::redact::Hint;
use crate::registry::{Network, OneOrList, Registry};

const MIN_OPEN_FILES: NonZeroU32 = NonZeroU32::new(65536).unwrap();
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// The built-in values of `key` for one harness, or for all.
fn built_in(harness: Option<&str>, key: &str) -> Vec<&'static str> {
    let mut values = Vec::new();
    for line in include_str!("data/harnesses.txt").lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_ascii_whitespace();
        let is_its = words
            .next()
            .is_some_and(|name| name == "*" || harness.is_none_or(|harness| harness == name));
        if is_its && words.next() == Some(key) {
            values.extend(words);
        }
    }
    values
}

/// The paths under `key`, each in the place where the harness will look for it.
fn paths(machine: &Machine, harness: Option<&str>, key: &str) -> Vec<String> {
    let mut moves = Vec::new();
    for (variable, folder) in
        built_in(harness, "moved").iter().filter_map(|entry| entry.split_once('='))
    {
        let value = machine.variable(variable).and_then(|value| value.to_str());
        moves.extend(value.filter(|to| to.starts_with('/')).map(|to| (folder, to)));
    }
    let moved = |path: &str| {
        moves.iter().find_map(|(folder, to)| match path.strip_prefix(folder)? {
            rest if rest.is_empty() || rest.starts_with('/') => Some(format!("{to}{rest}")),
            // `~/.claude.json` moves into the folder.
            _ => Some(format!("{to}{}", &path[1..])),
        })
    };
    built_in(harness, key).into_iter().map(|path| moved(path).unwrap_or(path.into())).collect()
}

pub fn in_home(home: &Path, written: &str) -> PathBuf {
    home.join(written.trim_start_matches("~/").trim_end_matches('/'))
}

/// The settings of one harness, which are read-only to it. A folder ends in a slash.
pub fn settings(machine: &Machine, harness: &str) -> Vec<String> {
    paths(machine, Some(harness), "settings")
}

/// The files with a harness's login, as they are now. It can read them, and so could pass a value on.
pub fn logins(machine: &Machine, harness: &str) -> Vec<FileToMask> {
    let to_mask = |path: &String| FileToMask::at(&in_home(&machine.home, path), Some(Hint::Random));
    paths(machine, Some(harness), "login").iter().filter_map(to_mask).collect()
}

/// The user's settings of all harnesses that lie where the agent can write.
pub fn exposed_settings(machine: &Machine) -> Vec<PathBuf> {
    let users = [paths(machine, None, "settings"), paths(machine, None, "copy")].concat();
    let mut files: Vec<_> = users.iter().map(|path| in_home(&machine.home, path)).collect();
    files.retain(|file| machine.workspace.is_writable(file));
    files
}

/// The project's settings of all harnesses, each with whether it is a folder.
pub fn project_settings(workspace: &Workspace) -> Vec<(PathBuf, bool)> {
    let located =
        |name: &str| (workspace.root.join(name.trim_end_matches('/')), name.ends_with('/'));
    built_in(None, "project").into_iter().map(located).collect()
}

pub fn find(machine: &Machine, given: &OsStr, cwd: &Path) -> Result<HarnessFacts> {
    let candidates = if given.as_encoded_bytes().contains(&b'/') {
        vec![cwd.join(given)]
    } else {
        machine.search_path.all.iter().map(|folder| folder.join(given)).collect()
    };
    let program = candidates.into_iter().find(|file| machine.disk.is_program(file));
    let program = program
        .ok_or_else(|| Failure::not_found(format!("{}: no such program", given.display())))?;
    let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut copied_files = Vec::new();
    for path in paths(machine, Some(&name), "copy") {
        let file = in_home(&machine.home, &path);
        if let Some(content) = disk::read_start(&file, MAX_COPIED_BYTES) {
            copied_files.push((file, content));
        }
    }
    Ok(HarnessFacts { name, program, copied_files })
}

/// `registry`, with what the harness needs in place of the shell's settings.
pub fn registry(
    registry: &Registry,
    machine: &Machine,
    harness: &HarnessFacts,
) -> Result<Registry> {
    let name = Some(harness.name.as_str());
    let mut registry = registry.clone();
    let declared = registry.harnesses.get(&*harness.name).cloned().unwrap_or_default();

    let shell = &mut registry.shell;
    let mut commands = vec!["*".to_owned(), harness.program.to_string_lossy().into_owned()];
    // Its package is a toolchain: visible as a whole, and not scanned for secrets.
    let file = disk::resolve(&harness.program).target;
    let package = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    commands.extend(package.map(|folder| folder.display().to_string()));
    shell.commands = OneOrList::List([&shell.commands[..], &checked(commands)?].concat());

    let mut passed = built_in(name, "pass_env");
    passed.extend(built_in(name, "moved").iter().filter_map(|entry| entry.split('=').next()));
    shell.pass_env.extend(checked(passed)?.into_iter().map(|name| Spanned::new(0..0, name)));
    shell.pass_env.extend(declared.pass_env);
    shell.env = declared.env;
    for variable in checked(vec!["SHELL"])? {
        shell.env.entry(variable).or_insert(format!("{SHIMS}/wardsh"));
    }
    shell.network = declared.network.unwrap_or(Network::Any);
    shell.downloads.clear();
    shell.max_open_files = shell.max_open_files.max(MIN_OPEN_FILES);

    let rules = &mut registry.paths;
    rules.readable.extend(declared.readable);
    rules.readable.extend(checked(paths(machine, name, "settings"))?);
    rules.writable.extend(declared.writable);
    rules.writable.extend(checked(paths(machine, name, "writable"))?);
    rules.not_secret.extend(checked(paths(machine, name, "login"))?);

    let files = [paths(machine, name, "settings"), paths(machine, name, "providers")].concat();
    let files = Vec::from_iter(files.iter().map(|path| in_home(&machine.home, path)));
    model_keys::make_services(&mut registry, machine, &files, &declared.model_hosts)?;
    Ok(registry)
}

/// As values of the registry.
fn checked<T: TryFrom<String, Error = String>>(texts: Vec<impl Into<String>>) -> Result<Vec<T>> {
    texts.into_iter().map(|text| T::try_from(text.into()).map_err(Failure::error)).collect()
}

/// The harness's file tools write to its folders, so no tool or credential may come from there.
/// Each must be found alike with the shell's writable folders and with the harness's.
pub fn check_out_of_reach(
    registry: &Registry,
    shells: (&Machine, &Installed),
    harnesses: (&Machine, &Installed),
) -> Result<()> {
    let program = |(_, installed): (&Machine, &Installed), name: &str| {
        installed.tools[name].as_ref().ok().map(|tool| tool.program.clone())
    };
    let is_granted = |(machine, _): (&Machine, &Installed), name: &str| {
        Grant::new(registry, machine, name, None).is_ok()
    };
    let tool = registry.tools.keys().find(|name| program(shells, name) != program(harnesses, name));
    let credential = registry
        .credentials
        .keys()
        .find(|name| is_granted(shells, name) && !is_granted(harnesses, name));
    match tool.or(credential) {
        Some(name) => Err(Failure::error(format!(
            "`{name}` uses a program in a folder that the harness can write to. Move it, or narrow the harness's `writable`"
        ))),
        None => Ok(()),
    }
}
