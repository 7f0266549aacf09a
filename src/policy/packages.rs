//! The variables by which package managers install into the shell's home folder, and trust the
//! gateway.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::facts::HostFacts;
use super::home;
use super::machine::Environment;
use super::spec::AUTHORITIES_FILE;
use super::user_site::{SECOND_PYTHON_BASE, user_site_folders};
use crate::registry::{Network, Shell};

/// The authorities of `AUTHORITIES_FILE`, in the form that Java reads.
pub const JAVA_TRUST_STORE: &str = "/.wardsh/ca.jks";

/// Each wins over a CA file in the manager's settings, which the general variables do not.
const CA_VARIABLES: [&str; 3] = ["PIP_CERT", "npm_config_cafile", "CARGO_HTTP_CAINFO"];
/// Java prints a line at each start if `JAVA_TOOL_OPTIONS` is set.
const JAVA_VARIABLES: [&str; 2] = ["MAVEN_OPTS", "GRADLE_OPTS"];

/// A shell with no host can fetch nothing, so it reads the user's caches in place of its own.
pub fn is_offline(settings: &Shell) -> bool {
    settings.network == Network::None && settings.downloads.is_empty()
}

pub fn trust_gateway(env: &mut Environment) {
    for name in CA_VARIABLES {
        env.insert(name.into(), AUTHORITIES_FILE.into());
    }
    add_java_option(env, &format!("-Djavax.net.ssl.trustStore={JAVA_TRUST_STORE}"));
}

pub fn wants_java_trust_store(env: &Environment) -> bool {
    let options = env.get(OsStr::new(JAVA_VARIABLES[0]));
    options.is_some_and(|options| options.to_string_lossy().contains(JAVA_TRUST_STORE))
}

/// Call this before the registry's own `env` is set, which wins.
pub fn install_into_home(env: &mut Environment, settings: &Shell, facts: &HostFacts) {
    if !home::is_private(facts) {
        return;
    }
    let machine = &facts.machine;
    let own_cargo = machine.home.join(".cargo");
    if let Some(passed) = env.get(OsStr::new("CARGO_HOME")).map(Path::new)
        && !machine.workspace.is_writable(&machine.workspace.root.join(passed))
    {
        if is_offline(settings) && passed != own_cargo {
            env.insert("CARGO_INSTALL_ROOT".into(), own_cargo.into());
        } else {
            env.remove(OsStr::new("CARGO_HOME"));
        }
    }
    if !user_site_folders(facts).is_empty() {
        env.insert("PYTHONUSERBASE".into(), machine.home.join(SECOND_PYTHON_BASE).into());
    }
    // After `pip install`, pyenv rewrites its own folder, and fails the command if it cannot.
    let is_pyenv = |folder: &Path| machine.disk.is_program(&folder.join("libexec/pyenv"));
    if facts.installed.shell.toolchains.iter().any(|folder| is_pyenv(folder)) {
        env.insert("BASH_FUNC_pyenv-rehash%%".into(), "() { :; }".into());
    }
    // Java takes the home folder from /etc/passwd. Its options are split at spaces.
    if (!is_offline(settings) || !facts.installed.view.shows(&machine.home.join(".m2/repository")))
        && facts.installed.shell.names.contains("java".as_ref())
        && let Some(home) = machine.home.to_str().filter(|home| !home.contains(char::is_whitespace))
    {
        add_java_option(env, &format!("-Duser.home={home}"));
    }
}

fn add_java_option(env: &mut Environment, option: &str) {
    for name in JAVA_VARIABLES {
        let options: &mut OsString = env.entry(name.into()).or_default();
        if !options.is_empty() {
            options.push(" ");
        }
        options.push(option);
    }
}
