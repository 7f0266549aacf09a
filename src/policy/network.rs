//! What a plan needs in order to reach its declared hosts through the gateway.

use std::ffi::OsStr;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Policy;
use super::route::Route;
use super::verdict::Launch;
use crate::failure::{Cannot, Failure, Result};
use crate::gateway::FIRST_ADDRESS;
use crate::registry::{self, Host};
use crate::sandbox::{Mount, Network, Plan, What};

const CA_FILE: &str = "/.wardsh/ca.pem";
/// Each is where some programs look for the certificates to trust.
const CA_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];

impl Policy {
    /// Gives `launch` its network. `ca_file` is the tool's own, which wins over `SSL_CERT_FILE`.
    pub(super) fn connect(
        &self,
        launch: &mut Launch,
        declared: &registry::Network,
        ca_file: Option<&str>,
    ) -> Result<()> {
        launch.plan.network = match declared {
            registry::Network::None => return Ok(()),
            registry::Network::Any => Network::Any,
            registry::Network::Hosts(hosts) => gateway(hosts, &mut launch.plan),
        };
        launch.hosts = declared.hosts().to_vec();
        let operators = || std::env::var("SSL_CERT_FILE").ok().filter(|_| !launch.hosts.is_empty());
        launch.ca_file = ca_file
            .map(str::to_owned)
            .or_else(operators)
            .filter(|file| !file.is_empty())
            .map(|file| self.ca_file(&file))
            .transpose()?;
        if let Some(file) = launch
            .ca_file
            .as_ref()
            .filter(|_| !launch.credential.as_ref().is_some_and(|grant| grant.inject.placeholder))
        {
            let certificates =
                std::fs::read(file).cannot(format_args!("read {}", file.display()))?;
            trust(&mut launch.plan, certificates, false);
        }
        Ok(())
    }

    fn ca_file(&self, written: &str) -> Result<PathBuf> {
        let route = self
            .workspace
            .route(written)
            .filter(|route| route.exists() && self.workspace.is_trusted(route));
        route.map(|route| route.end).ok_or_else(|| Failure::error(format!("the CA bundle {written} is missing, or the agent could rewrite it. Keep it outside the workspace")))
    }
}

/// Has the plan's programs trust `certificates`: alone, or unless the registry says otherwise.
pub fn trust(plan: &mut Plan, certificates: Vec<u8>, alone: bool) {
    plan.mounts.push(Mount::new(CA_FILE, What::File(certificates)));
    for name in CA_VARIABLES {
        if alone || !plan.env.contains_key(OsStr::new(name)) {
            plan.env.insert(name.into(), CA_FILE.into());
        }
    }
}

/// libpq verifies no server unless it is told to, and knows of no authority by itself. A server on
/// this machine need have no TLS, unless the registry names its authority.
pub fn verify_postgres(launch: &mut Launch, has_own_authority: bool) {
    let is_local = |name: &str| {
        name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    };
    let is_server_local = match launch.plan.network {
        Network::Any => launch
            .plan
            .env
            .get(OsStr::new("PGHOST"))
            .is_some_and(|name| is_local(&name.to_string_lossy())),
        _ => launch.hosts.iter().all(|host| is_local(&host.name)),
    };
    if is_server_local && !has_own_authority {
        return;
    }
    if launch.ca_file.is_none() {
        trust(&mut launch.plan, system_authorities(), false);
    }
    // The registry's own values win.
    for (name, value) in [("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", CA_FILE)] {
        launch.plan.env.entry(name.into()).or_insert(value.into());
    }
}

fn system_authorities() -> Vec<u8> {
    let mut pem = String::new();
    for certificate in rustls_native_certs::load_native_certs().certs {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(48) {
            pem += &(BASE64_STANDARD.encode(line) + "\n");
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem.into_bytes()
}

fn gateway(hosts: &[Host], plan: &mut Plan) -> Network {
    // The host's own files would lead names past the gateway, to addresses that have no route.
    let own_name = nix::sys::utsname::uname()
        .map_or(String::new(), |system| system.nodename().to_string_lossy().into_owned());
    let files = [
        ("resolv.conf", "nameserver 127.0.0.1\n".to_owned()),
        ("hosts", format!("127.0.0.1 localhost {own_name}\n")),
    ];
    for (name, text) in files {
        let (own, hosts) = (
            Path::new(crate::sandbox::INSIDE).join(name),
            Route::of(&Path::new("/etc").join(name)),
        );
        plan.mounts.push(Mount::new(&own, What::File(text.into())));
        plan.mounts.extend(hosts.exists().then(|| Mount::new(hosts.end, What::Copy(own))));
    }
    let mut ports: Vec<u16> = hosts.iter().map(|host| host.port).collect();
    ports.sort_unstable();
    ports.dedup();
    let literal = |host: &Host| {
        if let Some(IpAddr::V4(address)) = host.address() {
            Some(address).filter(|address| !address.is_loopback())
        } else {
            None
        }
    };
    let mut addresses: Vec<_> = hosts.iter().filter_map(literal).chain([FIRST_ADDRESS]).collect();
    addresses.sort_unstable();
    addresses.dedup();
    Network::Gateway { ports, addresses }
}
