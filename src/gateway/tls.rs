//! TLS on both sides of the gateway: towards the program, a certificate authority that lasts for one
//! call, and towards the host, the real authorities.

use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::ServerConfig;
use rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::trust::{client_config_with, provider};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Its key never leaves this process's memory, and only one sandbox trusts it.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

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

impl Authority {
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "wardsh, for one call");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self(CertifiedIssuer::self_signed(params, new_key()?)?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Shows the program a new certificate for `name`. `protocol` is the one that ALPN may agree on.
    pub fn acceptor(&self, name: &str, protocol: &str) -> Result<TlsAcceptor> {
        let key = new_key()?;
        let mut params = CertificateParams::new([name.to_owned()])?;
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.0)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())?;
        // This configuration serves one connection, so no session could be resumed.
        config.send_tls13_tickets = 0;
        config.alpn_protocols = vec![protocol.into()];
        Ok(Arc::new(config).into())
    }
}

impl Roots {
    pub fn new(ca_file: Option<PathBuf>, more: Vec<PathBuf>) -> Self {
        Self { ca_file, more, connector: Arc::default() }
    }

    /// Begins TLS with the real host, and verifies it.
    pub async fn connect(&self, name: &str, stream: TcpStream) -> Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(name.to_owned())?;
        Ok(self.connector().await?.connect(name, stream).await?)
    }

    async fn connector(&self) -> Result<&TlsConnector> {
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
