//! The proxy's connection to the real host, for one connection of the tool's.

use std::fmt::Display;

use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;

use super::body::Body;
use super::limits::{self, MAX_HEAD_BYTES, MAX_HEADERS};
use crate::gateway::error::Error;
use crate::gateway::link::Link;
use crate::gateway::tls::Roots;
use crate::registry::Host;

/// Keeps one connection to the host, and opens another when the host has closed that.
pub struct Client {
    link: Link,
    /// What the host's certificate is checked against. `None` for plain HTTP.
    roots: Option<Roots>,
    /// The first connection, while it is being opened.
    opening: JoinSet<Result<Connection, Error>>,
    open: Option<Connection>,
}

pub struct Connection {
    host: Host,
    sender: SendRequest<Body>,
    /// Whether it is encrypted, or stays on this machine.
    pub is_private: bool,
    /// Does the connection's reading and writing, until this is dropped.
    _driver: JoinSet<hyper::Result<()>>,
}

impl Client {
    /// With TLS, this starts to connect at once, so that both handshakes take place together.
    pub fn new(link: Link, roots: Option<Roots>) -> Self {
        let mut client = Self::lazy(link, roots);
        if client.roots.is_some() {
            client.opening.spawn(Connection::open(client.link.clone(), client.roots.clone()));
        }
        client
    }

    /// It does not even look the host up until there is a request for it.
    pub fn lazy(link: Link, roots: Option<Roots>) -> Self {
        Self { link, roots, opening: JoinSet::new(), open: None }
    }

    /// How a URL at this host starts.
    pub fn origin(&self) -> String {
        let host = self.link.target.host();
        match (&self.roots, host.port) {
            (Some(_), _) => format!("https://{host}"),
            (None, 443) => format!("http://{host}:443"),
            (None, _) => format!("http://{}", host.to_string().trim_end_matches(":80")),
        }
    }

    /// A connection that is ready for a request.
    pub async fn connection(&mut self) -> Result<&mut Connection, Error> {
        if let Some(Ok(first)) = self.opening.join_next().await {
            self.open = Some(first?);
        }
        if let Some(mut connection) = self.open.take()
            && connection.sender.ready().await.is_ok()
        {
            return Ok(self.open.insert(connection));
        }
        let connection = Connection::open(self.link.clone(), self.roots.clone()).await?;
        Ok(self.open.insert(connection))
    }
}

impl Connection {
    async fn open(link: Link, roots: Option<Roots>) -> Result<Self, Error> {
        let host = link.target.host();
        let server = link.connect().await?;
        let Some(roots) = roots else {
            return Self::over(server.stream, host, server.is_local).await;
        };
        let stream = roots.connect(&host.name, server.stream).await;
        Self::over(stream.map_err(|cause| cannot_connect(host, cause))?, host, true).await
    }

    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        host: &Host,
        is_private: bool,
    ) -> Result<Self, Error> {
        let (sender, driver) = http1::Builder::new()
            .max_header_size(MAX_HEAD_BYTES)
            .max_headers(MAX_HEADERS)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|cause| cannot_connect(host, cause))?;
        Ok(Self {
            host: host.clone(),
            sender,
            is_private,
            _driver: JoinSet::from_iter([driver.with_upgrades()]),
        })
    }

    pub async fn send(&mut self, request: Request<Body>) -> Result<Response<Incoming>, Error> {
        let host = &self.host;
        self.sender.send_request(request).await.map_err(|cause| {
            if cause.is_parse_too_large() {
                Error::Failed(format!("the reply from {host} has over {}", limits::describe()))
            } else {
                Error::Failed(format!("no reply from {host}: {cause}"))
            }
        })
    }
}

fn cannot_connect(host: &Host, cause: impl Display) -> Error {
    Error::Failed(format!("cannot connect securely to {host}: {cause}"))
}
