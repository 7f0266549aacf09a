//! All that a protocol gets from the gateway for one connection. It leads to one host, and no other.

use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use super::error::Error;
use super::hosts::Target;
use super::logins::Logins;
use super::observations::Observations;
use super::tls::Authority;
use super::upstream::{self, Server};

#[derive(Clone)]
pub struct Link {
    pub target: Target,
    pub logins: Arc<Logins>,
    /// `None` if the gateway reads no connection of this sandbox's.
    pub authority: Option<Arc<Authority>>,
    pub observations: Arc<Observations>,
}

impl Link {
    /// Opens a connection to the real host, and counts it before it can carry a byte.
    pub async fn connect(&self) -> Result<Server, Error> {
        let server = upstream::connect(&self.target).await?;
        self.observations.count_connection();
        Ok(server)
    }

    /// Takes the program's TLS in the host's place. `None` if it has just hung up, as programs do
    /// with their spare connections.
    pub async fn accept_tls(
        &self,
        program: TcpStream,
        protocol: &str,
    ) -> Result<Option<TlsStream<TcpStream>>, Error> {
        let host = self.target.host();
        let authority = self.authority.as_ref().ok_or("there is no authority".into());
        let acceptor = authority
            .and_then(|authority| authority.acceptor(&host.name, protocol))
            .map_err(|cause| Error::Failed(format!("cannot make a certificate: {cause}")))?;
        match acceptor.accept(program).await {
            Ok(program) => Ok(Some(program)),
            Err(cause) if cause.kind() != std::io::ErrorKind::InvalidData => Ok(None),
            Err(cause) => Err(Error::Failed(format!(
                "a program did not accept wardsh's certificate for {host} ({cause}). It must trust \
                 $SSL_CERT_FILE"
            ))),
        }
    }
}

/// It tells TLS, plain HTTP and PostgreSQL's protocol apart.
pub async fn first_byte(program: &TcpStream) -> Option<u8> {
    let mut first = [0];
    matches!(program.peek(&mut first).await, Ok(1)).then_some(first[0])
}
