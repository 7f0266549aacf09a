//! Makes the gateway of one launch, and the authorities that its programs are to trust.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::failure::{Cannot, Result};
use crate::gateway::{Authority, Gateway, Logins, Owner, Roots, Routes};
use crate::host::mirrors;
use crate::policy::{Authorities, Launch, Machine};
use crate::registry::Host;

/// Where distributions keep all their roots in one file, which is quicker to read than a folder.
const SYSTEM_BUNDLES: [&str; 2] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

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
                pem.extend(mirror_roots.iter().flat_map(|file| certificates_in(file)));
            }
            Some(pem)
        }
    };
    let gateway = Gateway::new(Routes {
        owner: if launch.tool.is_some() { Owner::Tool } else { Owner::Shell },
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
        None => {
            let bundle = SYSTEM_BUNDLES.iter().find_map(|file| std::fs::read(file).ok());
            bundle.unwrap_or_else(system_authorities)
        }
    };
    roots.push(b'\n');
    Ok(roots)
}

/// A private key in the same file stays behind.
fn certificates_in(file: &Path) -> Vec<u8> {
    to_pem(CertificateDer::pem_file_iter(file).into_iter().flatten().flatten())
}

fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).cannot(format_args!("read {}", file.display()))
}

fn system_authorities() -> Vec<u8> {
    to_pem(rustls_native_certs::load_native_certs().certs)
}

fn to_pem(certificates: impl IntoIterator<Item = CertificateDer<'static>>) -> Vec<u8> {
    let mut pem = String::new();
    for certificate in certificates {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(48) {
            pem += &(BASE64_STANDARD.encode(line) + "\n");
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem.into_bytes()
}
