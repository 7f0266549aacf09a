//! Gives a tool with `sandbox = "shell"` all that the shell has, so that hooks and install scripts run.
//!
//! The agent's own code then runs beside the tool's placeholder. So the gateway alone limits what is
//! done with the credential: `url_paths` says where, and a confirmation passes one change.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::decision::{Authorities, Launch};
use super::exec::ExecRules;
use super::facts::{HostFacts, Programs};
use super::machine::Environment;
use super::request::{Origin, Request};
use super::shell::Shell;
use super::spec::{Access, Content, ExecAllowlist, PathRule, SCRATCH, SHIMS, Spec};
use super::{network, packages};
use crate::failure::Result;
use crate::registry::{Network, Registry};

/// The sandbox sets these itself, since they may lead elsewhere in each.
const NOT_FROM_CALLER: [&str; 4] = ["HOME", "TMPDIR", "PWD", "OLDPWD"];

/// `own` is the launch that the tool would have by itself, and `variables` are those that the registry
/// gives it.
pub fn launch(
    registry: &Registry,
    facts: &HostFacts,
    request: &Request,
    own: Launch,
    variables: Environment,
) -> Result<Launch> {
    let shell = Shell { registry, facts, cwd: &request.cwd };
    let mut shell = shell.launch(&own.spec.program, OsStr::new(""), &[])?;

    let mut env = std::mem::take(&mut shell.spec.env);
    if let Origin::Shim(callers) = &request.origin {
        let is_passed = |name: &OsStr| NOT_FROM_CALLER.iter().all(|own| name != *own);
        env.extend(callers.clone().into_iter().filter(|(name, _)| is_passed(name)));
    }
    // npm reads its variables in either case, and gives its scripts those in lower case.
    let injected = own.credential.iter().flat_map(|grant| &grant.inject.file);
    for taken in variables.keys().map(AsRef::as_ref).chain(injected.map(|name| OsStr::new(&**name)))
    {
        env.retain(|name, _| !name.eq_ignore_ascii_case(taken));
    }
    env.extend(variables);
    network::trust(&mut env, Some(&Authorities::Gateway));
    if !packages::wants_java_trust_store(&env) {
        packages::trust_gateway(&mut env);
    }

    // Without shims, the git that a hook starts is the real one, and has the placeholder too.
    let mut paths = std::mem::take(&mut shell.spec.paths);
    paths.retain(|rule| !rule.path.starts_with(SHIMS));
    let programs = Arc::new(with_shells_programs(facts, &own.spec.exec));
    let hosts = [own.spec.network.hosts(), shell.spec.network.hosts()].concat();
    Ok(Launch {
        spec: Spec {
            argv: own.spec.argv,
            env,
            paths,
            exec: programs.allowlist.clone(),
            network: Network::Hosts(hosts),
            published_ports: Vec::new(),
            has_shims: false,
            may_share_loopback: false,
            ..shell.spec
        },
        files: shell.files,
        exec_rules: Some(ExecRules::for_shell(programs)),
        services: shell.services,
        downloads: shell.downloads,
        ca_file: shell.ca_file,
        ..own
    })
}

/// For a dry run. Only the home folder stays writable, because programs keep their caches there.
pub fn make_read_only(spec: &mut Spec, home: &Path) {
    for rule in spec.paths.iter_mut().filter(|rule| rule.path != home) {
        if let Content::Host { access, .. } | Content::Private { access, .. } = &mut rule.content {
            access.write = false;
        }
    }
    for substitution in &mut spec.guards.substitutions {
        substitution.access.write = false;
    }
    spec.guards.watched = None;
    spec.paths.push(PathRule::new(SCRATCH, Content::Scratch(Access::WRITABLE_DATA)));
    spec.env.insert("TMPDIR".into(), SCRATCH.into());
    // A push to a repository in the home folder would pass no gateway.
    spec.env.insert("GIT_ALLOW_PROTOCOL".into(), "https:http".into());
}

fn with_shells_programs(facts: &HostFacts, own: &ExecAllowlist) -> Programs {
    let shells = &facts.installed.shell.allowlist;
    let mut folders = [&shells.folders[..], &own.folders].concat();
    folders.retain(|folder| folder != Path::new(SHIMS));
    let files = [&shells.files[..], &own.files].concat();
    Programs { allowlist: Arc::new(ExecAllowlist { files, folders }), ..Programs::default() }
}
