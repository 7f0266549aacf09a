//! Builds a child's environment from nothing, for promise 1.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use toml::Spanned;

use crate::registry::{Registry, Variable};

pub type Environment = BTreeMap<OsString, OsString>;

/// By name, not as `LC_*`: ssh forwards those, so people smuggle other things in them.
const FROM_CALLER: [&str; 12] = [
    "USER",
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

static USER: LazyLock<String> = LazyLock::new(|| {
    match nix::unistd::geteuid() {
        // As in most containers, which is where USER is not set. The look-up is 2% of a call.
        id if id.is_root() => "root".into(),
        id => {
            nix::unistd::User::from_uid(id).ok().flatten().map_or(id.to_string(), |user| user.name)
        }
    }
});

pub fn base(registry: &Registry, path: OsString, home: &Path, tmp: &str) -> Environment {
    let is_credential = |name: &str| {
        let mut sources =
            registry.credentials.values().filter_map(|credential| credential.as_ref().env.as_ref());
        sources.any(|names| names.iter().any(|source| **source == *name))
    };
    let copied = FROM_CALLER
        .iter()
        .filter(|name| !is_credential(name))
        .filter_map(|name| Some((name.into(), env::var_os(name)?)));
    let mut base: Environment = copied.collect();
    base.entry("USER".into()).or_insert_with(|| USER.as_str().into());
    base.extend([
        ("PATH".into(), path),
        ("HOME".into(), home.into()),
        ("TMPDIR".into(), tmp.into()),
    ]);
    base
}

/// Adds what the registry declares. A passed variable is the calling shell's if that has it, else
/// the supervisor's.
pub fn declare(
    into: &mut Environment,
    fixed: &BTreeMap<Variable, String>,
    passed: &[Spanned<Variable>],
    shell: Option<&Environment>,
) {
    for name in passed.iter().map(|name| OsString::from(&**name.as_ref())) {
        if let Some(value) =
            shell.and_then(|shell| shell.get(&name).cloned()).or_else(|| env::var_os(&name))
        {
            into.insert(name, value);
        }
    }
    into.extend(fixed.iter().map(|(name, value)| ((**name).into(), value.into())));
}
