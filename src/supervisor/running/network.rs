//! Makes the gateway of one launch, and the authorities that its programs are to trust.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::failure::{Cannot, Result};
use crate::gateway::{Authority, Gateway, Logins, Owner, Roots, Routes, trust};
use crate::host::mirrors;
use crate::policy::{Authorities, Launch, Machine};
use crate::registry::Host;

pub struct Network {
    pub gateway: Arc<Gateway>,
    /// In PEM.
    pub authorities: Option<Vec<u8>>,
}

/// `unavailable` are the hosts of services whose credential could not be read, each with the reason.
pub fn prepare(
    launch: &Launch,
    logins: Logins,
    unavailable: Vec<(Host, String)>,
    machine: &Machine,
    named_registry: Option<PathBuf>,
) -> Result<Network> {
    let hosts = launch.gateway_hosts();
    let mut mirror_roots = Vec::new();
    if !launch.downloads.is_empty() {
        mirror_roots = mirrors::read(machine, true).ca_files;
        mirror_roots.retain(|file| Some(file) != launch.ca_file.as_ref());
    }
    let mut authority = None;
    let authorities = match &launch.authorities {
        None => None,
        Some(Authorities::File(file)) => Some(read(file)?),
        Some(Authorities::Gateway) => {
            let made = Authority::new().cannot("make a certificate authority")?;
            let mut pem = authority.insert(made).pem().into_bytes();
            // A program meets a real certificate only at a host that is passed through.
            let is_passed_through =
                |host| !launch.downloads.contains(host) && logins.at(host).is_empty();
            if launch.spec.is_screened() || hosts.iter().any(is_passed_through) {
                pem.extend(real_roots(launch.ca_file.as_deref())?);
                pem.extend(mirror_roots.iter().flat_map(|file| trust::certificates_in(file)));
            }
            Some(pem)
        }
    };
    let gateway = Gateway::new(Routes {
        owner: if launch.tool.is_some() { Owner::Tool } else { Owner::Shell { named_registry } },
        hosts,
        downloads: launch.downloads.clone(),
        download_roots: Roots::new(launch.ca_file.clone(), mirror_roots),
        unavailable,
        logins,
        authority,
    });
    Ok(Network { gateway, authorities })
}

fn real_roots(ca_file: Option<&Path>) -> Result<Vec<u8>> {
    let mut roots = match ca_file {
        Some(file) => read(file)?,
        None => trust::system_bundle(),
    };
    roots.push(b'\n');
    Ok(roots)
}

fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).cannot(format_args!("read {}", file.display()))
}
