//! Which servers wardsh trusts when it is the TLS client.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

/// Trusts the certificates in `ca_file`, or without one the system's.
pub fn client_config(
    ca_file: Option<&Path>,
) -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
    client_config_with(ca_file, &[])
}

/// Also trusts those in the files `more`, as far as they can be read.
pub fn client_config_with(
    ca_file: Option<&Path>,
    more: &[PathBuf],
) -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
    let mut certificates: Vec<_> = match ca_file {
        Some(file) => CertificateDer::pem_file_iter(file)?.flatten().collect(),
        None => rustls_native_certs::load_native_certs().certs,
    };
    for file in more.iter().filter(|file| Some(file.as_path()) != ca_file) {
        certificates.extend(CertificateDer::pem_file_iter(file).into_iter().flatten().flatten());
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    let provider = provider();
    let algorithms = provider.signature_verification_algorithms;
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { roots, certificates, algorithms }))
        .with_no_client_auth())
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is small and builds with only a C compiler"
)]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// rustls's own checks, except that a server may present one of the trusted certificates itself.
/// `openssl req -x509` marks a self-signed certificate as an authority's, which rustls refuses
/// from a server, while curl and psql accept it.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(presented)?;
        let chain = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        );
        match chain {
            // webpki gets this far only if the dates are good.
            Err(error) if is_authority_as_server(&error) => {
                if !self.certificates.contains(presented) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
            }
            chain => chain?,
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn is_authority_as_server(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
    other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
}

/// The system's authorities, in PEM.
pub fn system_bundle() -> Vec<u8> {
    // Distributions keep them in one file too, which is quicker to read than a folder.
    let bundles = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];
    let bundle = bundles.iter().find_map(|file| std::fs::read(file).ok());
    bundle.unwrap_or_else(|| to_pem(rustls_native_certs::load_native_certs().certs))
}

/// A private key in the same file stays behind.
pub fn certificates_in(file: &Path) -> Vec<u8> {
    to_pem(CertificateDer::pem_file_iter(file).into_iter().flatten().flatten())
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
