//! TLS on both sides of the proxy: towards the tool, a certificate authority that lasts for one
//! call, and towards the host, the real authorities.

use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::sync::OnceCell;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::gateway::trust::{client_config_with, provider};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub struct Tls {
    /// Its key never leaves this process's memory, and only this call's sandbox trusts it.
    authority: CertifiedIssuer<'static, KeyPair>,
    roots: Roots,
}

/// The authorities that may vouch for the real host.
#[derive(Clone)]
pub struct Roots {
    /// The operator's own, in place of the system's.
    ca_file: Option<PathBuf>,
    /// Files with further ones.
    more: Vec<PathBuf>,
    /// They are read when they are first needed, and once for the whole call.
    connector: Arc<OnceCell<TlsConnector>>,
}

impl Tls {
    pub fn new(ca_file: Option<PathBuf>, more: Vec<PathBuf>) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "wardsh, for one call");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self {
            authority: CertifiedIssuer::self_signed(params, new_key()?)?,
            roots: Roots { ca_file, more, connector: Arc::default() },
        })
    }

    pub fn authority_pem(&self) -> String {
        self.authority.pem()
    }

    /// Shows the tool a new certificate for `name`.
    pub fn acceptor(&self, name: &str) -> Result<TlsAcceptor> {
        let key = new_key()?;
        let mut params = CertificateParams::new([name.to_owned()])?;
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

    pub fn roots(&self) -> Roots {
        self.roots.clone()
    }
}

impl Roots {
    pub async fn connector(&self) -> Result<&TlsConnector> {
        let build = async || {
            let ca_file = self.ca_file.clone();
            let more = self.more.clone();
            let config =
                tokio::task::spawn_blocking(move || client_config_with(ca_file.as_deref(), &more));
            Ok(Arc::new(config.await??).into())
        };
        self.connector.get_or_try_init(build).await
    }
}

/// P-256 is enough for one call's traffic on a loopback, which has only the placeholder in it. With
/// rcgen's default, P-384, each key and each signature would take about a millisecond.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}
