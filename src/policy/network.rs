//! Whom a sandbox's programs trust on the network, and what a tool may send.

use std::ffi::OsStr;
use std::net::IpAddr;
use std::path::PathBuf;

use super::machine::{Environment, Machine};
use super::spec::AUTHORITIES_FILE;
use super::trusted;
use crate::failure::Result;
use crate::registry::Network;

/// Each is where some programs look for the certificates to trust.
const CA_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];

/// The certificate authorities that a sandbox is given.
#[derive(Clone, Debug, PartialEq)]
pub enum Authorities {
    /// The one that the gateway makes for this call, in order to swap a placeholder.
    Gateway,
    File(PathBuf),
    System,
}

/// What the gateway lets a tool with a placeholder send and receive.
#[derive(Clone, Default)]
pub struct HttpRules {
    /// False for a confirmed write, where the rules only tell its changes from its reads.
    pub is_read_only: bool,
    /// Patterns of the paths to which a read may POST.
    pub read_posts: Vec<String>,
    /// Patterns of the paths that take GraphQL, to which a read may POST queries.
    pub graphql: Vec<String>,
    /// Whether the values of Kubernetes Secrets are taken out of replies.
    pub masks_secrets: bool,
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
}

/// Whether every PostgreSQL server that a tool is meant to reach is on this machine.
pub fn is_postgres_local(network: &Network, env: &Environment) -> bool {
    let is_local = |name: &str| {
        name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    };
    match network {
        Network::Any => {
            env.get(OsStr::new("PGHOST")).is_some_and(|name| is_local(&name.to_string_lossy()))
        }
        _ => network.hosts().iter().all(|host| is_local(&host.name)),
    }
}

/// libpq verifies no server unless it is told to. The registry's own values win.
pub fn verify_postgres(env: &mut Environment) {
    for (name, value) in [("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", AUTHORITIES_FILE)] {
        env.entry(name.into()).or_insert(value.into());
    }
}
