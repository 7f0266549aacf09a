//! Tries each harness that is installed: its settings, the server that they start, and its launch.

use clap::ValueEnum;

use super::finding::Finding;
use super::mcp_trial;
use crate::cli::operator::setup;
use crate::cli::options::Options;
use crate::dirs::Dirs;
use crate::harness::{self, Harness};
use crate::host::{self, Host};

pub fn try_all(host: &Host, dirs: &Dirs) -> Vec<Finding> {
    let mut findings = Vec::new();
    for &harness in Harness::value_variants() {
        let name = harness.name();
        let is_installed =
            host.inventory.machine.search_path.all.iter().any(|folder| folder.join(name).is_file());
        let server = harness::own_server(harness, &dirs.home);
        if !is_installed && server.is_none() {
            continue;
        }
        let again = format!("Run: wardsh setup {name} --write");
        let route = setup::route(dirs, host.registry(), &Options::default());
        findings.push(
            match route.map_or_else(
                |failure| Some(failure.message),
                |route| harness::fault(harness, &route),
            ) {
                None => Finding::ok(format!("{name} is routed through wardsh")),
                Some(fault) => Finding::warning(
                    format!("{name} is not routed through wardsh"),
                    format!("{fault}. {again}"),
                ),
            },
        );
        if let Some(server) = server {
            findings.push(match mcp_trial::working_directory(&server) {
                Ok(folder)
                    if host.workspace().starts_with(&folder)
                        || folder.starts_with(host.workspace()) =>
                {
                    Finding::ok(format!(
                        "the server that {name} starts ran a command, in {}",
                        folder.display()
                    ))
                }
                Ok(folder) => Finding::warning(
                    format!(
                        "the server that {name} starts runs its commands in {}, and not here",
                        folder.display()
                    ),
                    again,
                ),
                Err(cause) => Finding::failed(
                    format!("the server that {name} starts ran no command"),
                    format!("{cause}. {again}"),
                ),
            });
        }
        if is_installed {
            findings.extend(launch(host, name));
        }
    }
    findings
}

fn launch(host: &Host, name: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err(failure) = host.for_harness(name.as_ref(), &[]) {
        findings.push(Finding::warning(
            format!("`wardsh launch` would refuse {name}"),
            failure.reason(),
        ));
    }
    let dropped = host::dropped_variables(host.registry(), &host.inventory.machine, name);
    if !dropped.is_empty() {
        let advice = format!(
            "If it needs one, add that to `pass_env` under [harnesses.{name}]. The agent can then read it"
        );
        findings.push(Finding::warning(
            format!("under `wardsh launch`, {name} would not get {}", dropped.join(", ")),
            advice,
        ));
    }
    if findings.is_empty() {
        findings.push(Finding::ok(format!(
            "under `wardsh launch`, {name} would keep its variables, hooks and helpers"
        )));
    }
    findings
}
