//! Builds a sandbox's environment from nothing, for promise 1.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use toml::Spanned;

use super::facts::HostFacts;
use super::machine::{Environment, Machine};
use super::packages;
use super::spec::TMP;
use crate::registry::{Shell, Variable};

/// By name, not as `LC_*`: ssh forwards those, so people smuggle other things in them.
const FROM_CALLER: [&str; 11] = [
    "TERM",
    "TZ",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
];

/// What every sandbox has.
pub fn base(machine: &Machine, path: OsString, home: &Path, tmp: &str) -> Environment {
    let mut env = Environment::new();
    for name in FROM_CALLER {
        if let Some(value) = machine.variable(name) {
            env.insert(name.into(), value.clone());
        }
    }
    env.insert("USER".into(), machine.user.clone());
    env.insert("PATH".into(), path);
    env.insert("HOME".into(), home.into());
    env.insert("TMPDIR".into(), tmp.into());
    env
}

pub fn for_shell(settings: &Shell, facts: &HostFacts, path: OsString) -> Environment {
    let machine = &facts.machine;
    let mut env = base(machine, path, &machine.home, TMP);
    copy(&mut env, &settings.pass_env, &machine.variables);
    packages::install_into_home(&mut env, settings, facts);
    set(&mut env, &settings.env);
    // Programs start $SHELL without searching the PATH, so it must be a full path.
    if !env.get(OsStr::new("SHELL")).is_some_and(|shell| Path::new(shell).is_absolute()) {
        env.insert("SHELL".into(), facts.installed.bash.clone().into());
    }
    env
}

/// Copies those of `names` that are set in `source`.
pub fn copy(env: &mut Environment, names: &[Spanned<Variable>], source: &Environment) {
    for name in names.iter().map(|name| OsStr::new(&**name.as_ref())) {
        if let Some(value) = source.get(name) {
            env.insert(name.into(), value.clone());
        }
    }
}

pub fn set<'a>(
    env: &mut Environment,
    values: impl IntoIterator<Item = (&'a Variable, &'a String)>,
) {
    for (name, value) in values {
        env.insert(name.to_string().into(), value.into());
    }
}
