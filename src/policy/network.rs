//! Whom a sandbox's programs trust on the network, and what a tool may send.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::decision::{Authorities, Launch};
use super::facts::HostFacts;
use super::machine::{Environment, Machine};
use super::spec::AUTHORITIES_FILE;
use super::{packages, trusted};
use crate::failure::Result;
use crate::registry::{Host, Network, Shell};

/// Each is where some programs look for the certificates to trust.
const CA_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];

/// A shell with no host still has a gateway, which says what to declare when it is asked for one.
pub fn of_shell(settings: &Shell) -> Network {
    match &settings.network {
        Network::Any => Network::Any,
        network => Network::Hosts([network.hosts(), &settings.downloads].concat()),
    }
}

/// With the host's own network, a server is there already.
pub fn published_ports(settings: &Shell, facts: &HostFacts) -> Vec<u16> {
    if settings.network == Network::Any || facts.installed.harness.is_some() {
        return Vec::new();
    }
    settings.publish.iter().map(|port| port.get()).collect()
}

/// Says whom the shell's programs trust, and which of its hosts are only for downloads.
pub fn connect_shell(launch: &mut Launch, settings: &Shell, facts: &HostFacts) -> Result<()> {
    if let Network::Hosts(hosts) = &mut launch.spec.network {
        hosts.extend(launch.services.iter().flat_map(|service| service.rules.hosts.clone()));
    }
    let hosts = launch.gateway_hosts();
    if hosts.is_empty() {
        return Ok(());
    }
    if launch.spec.is_screened {
        keep_from_proxy(&mut launch.spec.env, &hosts);
    }
    launch.downloads = settings.downloads.clone();
    launch.downloads.retain(|host| !settings.network.hosts().contains(host));
    launch.ca_file = trusted::ca_file(&facts.machine, None, "the CA bundle")?;
    if launch.downloads.is_empty() && launch.services.is_empty() {
        launch.authorities = launch.ca_file.clone().map(Authorities::File);
    } else {
        launch.authorities = Some(Authorities::Gateway);
        packages::trust_gateway(&mut launch.spec.env);
    }
    trust(&mut launch.spec.env, launch.authorities.as_ref());
    // With this libpq verifies every server, so it is set only if each is the gateway.
    if !launch.services.is_empty() && settings.network == Network::None {
        launch.spec.env.insert("PGSSLROOTCERT".into(), AUTHORITIES_FILE.into());
    }
    Ok(())
}

/// A connection through the user's proxy would pass the gateway by. That uses the proxy in its turn.
fn keep_from_proxy(env: &mut Environment, hosts: &[Host]) {
    let names = ["no_proxy", "NO_PROXY"];
    let mut exempt =
        names.iter().find_map(|name| env.get(OsStr::new(name))).cloned().unwrap_or_default();
    if exempt == "*" {
        return;
    }
    for host in hosts {
        exempt.push(if exempt.is_empty() { "" } else { "," });
        exempt.push(&host.name);
    }
    env.extend(names.map(|name| (name.into(), exempt.clone())));
}

/// The authorities by which the declared hosts are verified: `own`, or else the operator's.
pub fn ca_file(machine: &Machine, network: &Network, own: Option<&str>) -> Result<Option<PathBuf>> {
    match network {
        Network::None => Ok(None),
        Network::Any if own.is_none() => Ok(None),
        Network::Any | Network::Hosts(_) => trusted::ca_file(machine, own, "the CA bundle"),
    }
}

/// Points the usual variables at `authorities`. The registry's own values win, except over the
/// gateway's, without which no connection would work.
pub fn trust(env: &mut Environment, authorities: Option<&Authorities>) {
    let Some(authorities) = authorities else { return };
    for name in CA_VARIABLES {
        if *authorities == Authorities::Gateway || !env.contains_key(OsStr::new(name)) {
            env.insert(name.into(), AUTHORITIES_FILE.into());
        }
    }
    if *authorities == Authorities::Gateway {
        // Codex would take it before `SSL_CERT_FILE`.
        env.remove(OsStr::new("CODEX_CA_CERTIFICATE"));
    }
}
