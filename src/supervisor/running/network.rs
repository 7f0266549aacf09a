//! Makes the gateway of one launch, and the authorities that its programs are to trust.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::credential::Placeholder;
use crate::failure::{Cannot, Result};
use crate::gateway::checkpoint::Checkpoint;
use crate::gateway::{Downloads, Gateway, Swap};
use crate::host::mirrors;
use crate::policy::{Authorities, Launch, Machine};

/// Where distributions keep all their roots in one file, which is quicker to read than a folder.
const SYSTEM_BUNDLES: [&str; 2] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

pub struct Network {
    pub gateway: Arc<Gateway>,
    /// In PEM.
    pub authorities: Option<Vec<u8>>,
}

pub fn prepare(
    launch: &Launch,
    placeholder: Option<Placeholder>,
    checkpoint: Option<Checkpoint>,
    machine: &Machine,
) -> Result<Network> {
    if launch.tool.is_none() && !launch.downloads.is_empty() {
        return with_downloads(launch, machine);
    }
    let new_swap = |placeholder| {
        Swap::new(placeholder, launch.http_rules.clone(), launch.ca_file.clone(), checkpoint)
    };
    let swap = placeholder.map(new_swap).transpose()?;
    let authorities = match &launch.authorities {
        None => None,
        Some(Authorities::Gateway) => swap.as_ref().map(|swap| swap.authority_pem().into_bytes()),
        Some(Authorities::File(file)) => Some(read(file)?),
        Some(Authorities::System) => Some(system_authorities()),
    };
    let hosts = launch.spec.network().hosts().to_vec();
    let gateway = match launch.tool {
        Some(_) => Gateway::for_tool(hosts, launch.downloads.clone(), swap),
        None => Gateway::for_shell(hosts, Vec::new(), None),
    };
    Ok(Network { gateway, authorities })
}

fn with_downloads(launch: &Launch, machine: &Machine) -> Result<Network> {
    let hosts = launch.spec.network().hosts().to_vec();
    let mut mirror_roots = mirrors::read(machine, true).ca_files;
    mirror_roots.retain(|file| Some(file) != launch.ca_file.as_ref());
    let proxy = Downloads::new(launch.ca_file.clone(), mirror_roots.clone())?;
    let mut authorities = proxy.authority_pem().into_bytes();
    // A program meets a real certificate only at a host that is passed through.
    if hosts.iter().any(|host| !launch.downloads.contains(host)) {
        authorities.extend(real_roots(launch.ca_file.as_deref())?);
        for file in &mirror_roots {
            authorities.extend(certificates_in(file));
        }
    }
    let gateway = Gateway::for_shell(hosts, launch.downloads.clone(), Some(proxy));
    Ok(Network { gateway, authorities: Some(authorities) })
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
