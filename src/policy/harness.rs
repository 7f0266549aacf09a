//! The sandbox of a harness: the shell's, with what the harness needs in place of the shell's
//! settings. It has a policy of its own, so that its folders are surveyed and guarded too.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::mounts::SHIMS;
use super::programs::is_program;
use super::route::Route;
use super::verdict::{Launch, file_name};
use super::workspace::Workspace;
use super::{Choices, Policy, git, tool};
use crate::failure::{Cannot, Failure, Result};
use crate::places::Places;
use crate::registry::{Network, OneOrList, Registry};
use crate::sandbox::{Mount, What};

/// A file that only a harness's sandbox has.
pub const HARNESS: &str = "/.wardsh/harness";

/// The built-in values of `key` for one harness, or for all.
fn built_in<'a>(harness: Option<&'a str>, key: &'a str) -> impl Iterator<Item = &'static str> + 'a {
    include_str!("data/harnesses.txt").lines().filter(|line| !line.starts_with('#')).flat_map(
        move |line| {
            let mut words = line.split_ascii_whitespace();
            let is_its = words
                .next()
                .is_some_and(|name| name == "*" || harness.is_none_or(|harness| harness == name));
            let is_wanted = is_its && words.next() == Some(key);
            words.take_while(move |_| is_wanted)
        },
    )
}

/// The paths under `key`, each in the place where the harness will look for it.
fn paths<'a>(harness: Option<&'a str>, key: &'a str) -> impl Iterator<Item = String> + 'a {
    let moves: Vec<_> = built_in(harness, "moved")
        .filter_map(|entry| entry.split_once('='))
        .filter_map(|(variable, folder)| {
            Some((folder, std::env::var(variable).ok().filter(|to| to.starts_with('/'))?))
        })
        .collect();
    built_in(harness, key).map(move |path| {
        let moved = moves.iter().find_map(|(folder, to)| match path.strip_prefix(folder)? {
            rest if rest.is_empty() || rest.starts_with('/') => Some(format!("{to}{rest}")),
            // `~/.claude.json` moves into the folder.
            _ => Some(format!("{to}{}", &path[1..])),
        });
        moved.unwrap_or(path.into())
    })
}

/// Where harnesses keep the settings that route them through wardsh, if the agent could write there.
pub fn settings(workspace: &Workspace) -> impl Iterator<Item = PathBuf> {
    let in_home = paths(None, "settings")
        .chain(paths(None, "copy"))
        .map(|path| in_home(&workspace.home, &path));
    let in_workspace = built_in(None, "project").map(|path| workspace.root.join(path));
    in_home.filter(|path| workspace.is_writable(path)).chain(in_workspace)
}

fn in_home(home: &Path, path: &str) -> PathBuf {
    home.join(path.trim_start_matches("~/").trim_end_matches('/'))
}

fn checked<T: TryFrom<String, Error = String>>(
    texts: impl Iterator<Item = impl ToString>,
) -> Result<Vec<T>> {
    texts
        .map(|text| T::try_from(text.to_string()))
        .collect::<std::result::Result<_, _>>()
        .map_err(Failure::error)
}

impl Policy {
    /// `registry` is this policy's, read again. The harness starts in `cwd`.
    pub fn for_harness(
        &self,
        mut registry: Registry,
        places: &Places,
        choices: &Choices,
        cwd: &Path,
        argv: &[OsString],
    ) -> Result<(Self, Launch)> {
        let (given, args) = argv.split_first().ok_or_else(|| Failure::error("name the harness"))?;
        let name = file_name(given.as_ref());
        let known = |key| self::paths(Some(&name), key);
        let program = self.find_harness(given, choices.cwd)?;
        known("settings").try_for_each(|path| make_setting(&places.home, &path))?;

        let declared = registry.harnesses.remove(&*name).unwrap_or_default();
        let holds_credential = |variable: &&str| {
            let mut sources = registry
                .credentials
                .values()
                .filter_map(|credential| credential.as_ref().env.as_ref());
            sources.any(|names| names.iter().any(|source| **source == **variable))
        };
        let movers = built_in(Some(&name), "moved").filter_map(|entry| entry.split('=').next());
        let passed = checked(
            built_in(Some(&name), "pass_env")
                .chain(movers)
                .filter(|variable| !holds_credential(variable)),
        )?;
        let (shell, paths) = (&mut registry.shell, &mut registry.paths);
        shell.commands = OneOrList::List(
            [&shell.commands[..], &checked(["*", &program.to_string_lossy()].iter())?].concat(),
        );
        shell.pass_env.extend(
            passed.into_iter().map(|name| Spanned::new(0..0, name)).chain(declared.pass_env),
        );
        shell.env = declared.env;
        shell.network = declared.network.unwrap_or(Network::Any);
        shell.max_open_files =
            shell.max_open_files.max(const { std::num::NonZeroU32::new(65536).unwrap() });
        paths.readable.extend(declared.readable.into_iter().chain(checked(known("settings"))?));
        paths.writable.extend(declared.writable.into_iter().chain(checked(known("writable"))?));
        paths.not_secret.extend(checked(known("login"))?);
        // Its package is a toolchain: visible as a whole, and not searched for secrets.
        let package = Route::of(&program)
            .end
            .ancestors()
            .filter(|folder| folder.ends_with("node_modules"))
            .last()
            .map(Path::to_owned);
        let package = checked(package.iter().map(|folder| folder.display()))?;
        shell.commands = OneOrList::List([&shell.commands[..], &package].concat());

        let mut policy = Self::new(
            registry,
            places,
            &Choices { workspace: Some(self.workspace()), ..*choices },
        )?;
        self.check_out_of_reach(&policy)?;
        // No shims: a tool is reached through `wardsh`, whose output is bounded.
        policy.registry.tools.clear();
        policy.view.show(&Route::of(&places.wardsh), &policy.workspace);

        let cwd = &policy.start_folder(cwd, false)?;
        let mut launch = policy.shell_launch(program, given, args, cwd)?;
        (launch.starts, launch.plan.lasts) = (None, true);
        launch.plan.env.insert("SHELL".into(), Path::new(SHIMS).join("wardsh").into());
        launch.plan.mounts.push(Mount::new(HARNESS, What::File(name.clone().into())));
        for file in known("copy")
            .map(|path| in_home(&places.home, &path))
            .filter(|file| policy.view.has_own_home(&policy.workspace) && !policy.view.shows(file))
        {
            launch.plan.mounts.extend(
                git::read(&file, 64 << 20).map(|content| Mount::new(file, What::File(content))),
            );
        }
        Ok((policy, launch))
    }

    fn find_harness(&self, given: &OsStr, cwd: &Path) -> Result<PathBuf> {
        let found = match given.as_encoded_bytes().contains(&b'/') {
            true => Some(cwd.join(given)).filter(|file| is_program(file)),
            false => self
                .search
                .all
                .iter()
                .map(|folder| folder.join(given))
                .find(|file| is_program(file)),
        };
        found.ok_or_else(|| Failure::not_found(format!("{}: no such program", given.display())))
    }

    /// The harness's file tools write to its folders, so no tool or credential may come from there.
    fn check_out_of_reach(&self, harness: &Self) -> Result<()> {
        let program = |policy: &Self, name: &str| {
            policy.tools[name].as_ref().ok().map(|tool| tool.program.clone())
        };
        let tool = self.tools.keys().find(|name| program(self, name) != program(harness, name));
        let credential = self.registry.credentials.iter().find(|(name, credential)| {
            let resolves = |policy: &Self| {
                tool::source(name, credential.as_ref(), &policy.search, &policy.workspace).is_ok()
            };
            resolves(self) && !resolves(harness)
        });
        tool.or(credential.map(|(name, _)| name)).map_or(Ok(()), |name| {
            Err(Failure::error(format!("`{name}` uses a program in a folder that the harness can write to. Move it, or narrow the harness's `writable`")))
        })
    }
}

fn make_setting(home: &Path, written: &str) -> Result<()> {
    let path = in_home(home, written);
    let make = || {
        std::fs::create_dir_all(if written.ends_with('/') {
            &path
        } else {
            path.parent().unwrap_or(home)
        })?;
        match written.ends_with('/') {
            true => Ok(()),
            false => std::fs::write(&path, if written.ends_with(".json") { "{}\n" } else { "" }),
        }
    };
    if path.symlink_metadata().is_ok() {
        Ok(())
    } else {
        make().cannot(format_args!("make {}", path.display()))
    }
}
