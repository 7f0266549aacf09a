//! Makes the gateway of one launch, and the authorities that its programs are to trust.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::credential::Placeholder;
use crate::failure::{Cannot, Result};
use crate::gateway::{Gateway, Swap};
use crate::policy::{Authorities, Launch};

pub struct Network {
    pub gateway: Arc<Gateway>,
    /// In PEM.
    pub authorities: Option<Vec<u8>>,
}

pub fn prepare(launch: &Launch, placeholder: Option<Placeholder>) -> Result<Network> {
    let new_swap =
        |placeholder| Swap::new(placeholder, launch.http_rules.clone(), launch.ca_file.clone());
    let swap = placeholder.map(new_swap).transpose()?;
    let authorities = match &launch.authorities {
        None => None,
        Some(Authorities::Gateway) => swap.as_ref().map(|swap| swap.authority_pem().into_bytes()),
        Some(Authorities::File(file)) => {
            Some(std::fs::read(file).cannot(format_args!("read {}", file.display()))?)
        }
        Some(Authorities::System) => Some(system_authorities()),
    };
    Ok(Network { gateway: Gateway::new(launch.spec.network().hosts().to_vec(), swap), authorities })
}

/// As one file in PEM.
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
