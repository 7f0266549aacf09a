//! TLS on both sides of the swap: a certificate authority for one call, and the real roots.

use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::sync::OnceCell;
use tokio_rustls::{TlsAcceptor, TlsConnector};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub struct Tls {
    /// Its key never leaves this process's memory, and only this call's sandbox trusts it.
    authority: CertifiedIssuer<'static, KeyPair>,
    /// The operator's own roots, in place of the system's.
    ca_file: Option<PathBuf>,
    connector: OnceCell<TlsConnector>,
}

impl Tls {
    pub fn new(ca_file: Option<PathBuf>) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "wardsh, for one call");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self {
            authority: CertifiedIssuer::self_signed(params, new_key()?)?,
            ca_file,
            connector: OnceCell::new(),
        })
    }

    pub fn authority_pem(&self) -> String {
        self.authority.pem()
    }

    /// Stands in for `name` towards the tool.
    pub fn acceptor(&self, name: &str) -> Result<TlsAcceptor> {
        let (mut params, key) = (CertificateParams::new([name.to_owned()])?, new_key()?);
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.authority)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())?;
        // This configuration serves one connection, so no session could be resumed.
        config.send_tls13_tickets = 0;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }

    /// Verifies the real host.
    pub async fn connector(&self) -> Result<&TlsConnector> {
        let build = async || {
            let certificates = match &self.ca_file {
                Some(file) => CertificateDer::pem_file_iter(file)?.flatten().collect(),
                None => tokio::task::spawn_blocking(system_roots).await?,
            };
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates);
            Ok(Arc::new(
                ClientConfig::builder_with_provider(provider())
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(roots)
                    .with_no_client_auth(),
            )
            .into())
        };
        self.connector.get_or_try_init(build).await
    }
}

/// For one call's traffic on the sandbox's own loopback, which carries only the stand-in. With
/// rcgen's default, P-384, each key and each signature takes about a millisecond.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is small and builds with only a C compiler"
)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn system_roots() -> Vec<CertificateDer<'static>> {
    rustls_native_certs::load_native_certs().certs
}
