//! Finds a harness, and gives it a registry of its own.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU32;
use std::path::Path;

use toml::Spanned;

use super::helpers::{self, Helper};
use super::{answers, arguments, login, model_keys, table, variables};
use crate::failure::{Failure, Result};
use crate::policy::{Grant, HarnessFacts, Installed, Machine, SHIMS};
use crate::registry::{Network, OneOrList, Registry};

const MIN_OPEN_FILES: NonZeroU32 = NonZeroU32::new(65536).unwrap();

pub struct Planned {
    pub facts: HarnessFacts,
    pub registry: Registry,
    pub helpers: Vec<Helper>,
}

/// `given` and `args` are the command line, and `home` is to be the harness's home folder.
pub fn plan(
    registry: &Registry,
    machine: &Machine,
    (given, args): (&OsStr, &[OsString]),
    cwd: &Path,
    home: &Path,
) -> Result<Planned> {
    let candidates = if given.as_encoded_bytes().contains(&b'/') {
        vec![cwd.join(given)]
    } else {
        machine.search_path.all.iter().map(|folder| folder.join(given)).collect()
    };
    let program = candidates.into_iter().find(|file| machine.disk.is_program(file));
    let program = program
        .ok_or_else(|| Failure::not_found(format!("{}: no such program", given.display())))?;
    let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let helpers = helpers::find(machine, &name, cwd);
    let facts = HarnessFacts {
        helpers_code: helpers.iter().flat_map(|helper| helper.code(machine)).collect(),
        args: arguments::adapted(machine, &name, args, cwd),
        answer_files: answers::files(machine, &name, cwd),
        placeholders: model_keys::fixed_placeholders(machine, &name),
        oauth: login::find(registry, machine, &name),
        home: home.to_owned(),
        name,
        program,
    };
    let registry = own_registry(registry, machine, &facts, &helpers)?;
    Ok(Planned { facts, registry, helpers })
}

/// `registry`, with what the harness needs in place of the shell's settings.
fn own_registry(
    registry: &Registry,
    machine: &Machine,
    harness: &HarnessFacts,
    helpers: &[Helper],
) -> Result<Registry> {
    let name = harness.name.as_str();
    let mut registry = registry.clone();
    let declared = registry.harnesses.get(name).cloned().unwrap_or_default();
    let text = |path: &Path| path.to_string_lossy().into_owned();

    let shell = &mut registry.shell;
    let mut commands = vec!["*".to_owned(), text(&harness.program)];
    let shown = || helpers.iter().filter(|helper| helper.is_users);
    let helpers_files = || shown().flat_map(|helper| &helper.files);
    commands.extend(
        helpers_files().filter(|file| machine.disk.is_program(file)).map(|file| text(file)),
    );
    shell.commands = OneOrList::List([&shell.commands[..], &checked(commands)?].concat());

    let passed = variables::passed(machine, name);
    shell.pass_env.extend(checked(passed.names)?.into_iter().map(|name| Spanned::new(0..0, name)));
    shell.pass_env.extend(declared.pass_env);
    shell.env = declared.env;
    let own = [("SHELL".to_owned(), format!("{SHIMS}/wardsh"))];
    for (variable, value) in own.into_iter().chain(passed.from_dotenv) {
        shell.env.entry(variable.try_into().map_err(Failure::error)?).or_insert(value);
    }
    shell.network = declared.network.unwrap_or(Network::Any);
    shell.downloads.clear();
    shell.max_open_files = shell.max_open_files.max(MIN_OPEN_FILES);

    let rules = &mut registry.paths;
    rules.readable.extend(declared.readable);
    rules.readable.extend(checked(table::paths(machine, name, "settings"))?);
    rules.readable.extend(checked(passed.files)?);
    let folders = shown().flat_map(|helper| &helper.folders);
    rules
        .readable
        .extend(checked(helpers_files().chain(folders).map(|path| text(path)).collect())?);
    rules.writable.extend(declared.writable);
    rules.writable.extend(checked(table::paths(machine, name, "writable"))?);
    rules.not_secret.extend(checked(table::paths(machine, name, "login"))?);

    model_keys::make_services(&mut registry, machine, harness, &declared.model_hosts)?;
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
