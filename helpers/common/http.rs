//! Sends a request with the credential, and knows whether a failed write could have landed.

use std::io::Read;
use std::time::{Duration, Instant};

use ureq::http::{HeaderMap, HeaderValue, Request, Response, StatusCode, request};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Agent, AsSendBody, Body, Proxy, SendBody};

use super::address::{Address, is_loopback};
use super::failure::{Failure, Result};
use super::tls::TlsConnector;

/// This is for one request with all its redirects. GitHub gives up after 10 seconds, and says so.
pub const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 5;
/// A page of 100 comments, each of the greatest length, fits.
const MAX_REPLY_BYTES: u64 = 32 << 20;

pub struct Client {
    agent: Agent,
    authorization: HeaderValue,
}

pub struct Reply {
    /// Where the redirects ended.
    pub address: Address,
    pub status: StatusCode,
    pub body: Vec<u8>,
    headers: HeaderMap,
    is_write: bool,
}

impl Client {
    pub fn new(server: &Address, authorization: &str) -> Result<Self> {
        let authorization = HeaderValue::from_str(authorization)
            .map_err(|_| Failure::new("the credential has characters that no header can carry"))?;
        // Without TLS, a proxy on another machine would read the credential.
        let proxy = Proxy::try_from_env()
            .filter(|proxy| server.is_encrypted() || is_loopback(proxy.host()));
        let config = Agent::config_builder()
            .user_agent(concat!("wardsh/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .max_redirects(0)
            .proxy(proxy);
        let connector =
            ConnectProxyConnector::default().chain(TcpConnector::default()).chain(TlsConnector);
        let agent = Agent::with_parts(config.build(), connector, DefaultResolver::default());
        Ok(Self { agent, authorization })
    }

    /// Any reply but a redirect is `Ok`. A write must have a body.
    pub fn send(
        &self,
        method: &str,
        address: &Address,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Reply> {
        let deadline = Instant::now() + TIMEOUT;
        let mut address = address.clone();
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.exchange(method, address, headers, body, deadline)?;
            // After a write, 302 and 303 can mean that it is done, so it is never sent again.
            let is_moved = match reply.status.as_u16() {
                301 | 307 | 308 => true,
                302 | 303 => !reply.is_write,
                _ => false,
            };
            match reply.header("location") {
                Some(location) if is_moved => address = reply.address.follow(location)?,
                _ => return Ok(reply),
            }
        }
        Err(Failure::new("the server redirects in a loop"))
    }

    fn exchange(
        &self,
        method: &str,
        address: Address,
        headers: &[(&str, &str)],
        body: &str,
        deadline: Instant,
    ) -> Result<Reply> {
        let is_write = !matches!(method, "GET" | "REPORT");
        let mut request = Request::builder().method(method).uri(address.to_string());
        request = request.header("authorization", &self.authorization);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let mut unsent = body.as_bytes();
        let response = if body.is_empty() {
            self.run(request, (), deadline)
        } else {
            let request = request.header("content-length", body.len());
            self.run(request, SendBody::from_reader(&mut unsent), deadline)
        };
        let reply = response.and_then(|response| {
            let (head, body) = response.into_parts();
            let mut bytes = Vec::new();
            body.into_reader().take(MAX_REPLY_BYTES + 1).read_to_end(&mut bytes)?;
            if bytes.len() as u64 > MAX_REPLY_BYTES {
                return Err(ureq::Error::BodyExceedsLimit(MAX_REPLY_BYTES));
            }
            Ok(Reply { address, status: head.status, body: bytes, headers: head.headers, is_write })
        });
        // Whatever the error, a server that got none of the body cannot have acted on it.
        reply.map_err(|error| describe(error).unknown_if(is_write && unsent.len() < body.len()))
    }

    fn run(
        &self,
        request: request::Builder,
        body: impl AsSendBody,
        deadline: Instant,
    ) -> std::result::Result<Response<Body>, ureq::Error> {
        let time_left = deadline.saturating_duration_since(Instant::now());
        let request = self.agent.configure_request(request.body(body)?);
        self.agent.run(request.timeout_global(Some(time_left)).build())
    }
}

/// Most of the client's own messages are left out, since some quote headers.
fn describe(error: ureq::Error) -> Failure {
    Failure::new(match error {
        ureq::Error::Timeout(_) => format!("timed out after {} s", TIMEOUT.as_secs()),
        ureq::Error::Io(error) => format!("the connection failed: {error}"),
        ureq::Error::Rustls(error) => format!("TLS failed: {error}"),
        ureq::Error::HostNotFound => "the server's name was not found".into(),
        ureq::Error::ConnectProxyFailed(_) => "the proxy refused the connection".into(),
        ureq::Error::BodyExceedsLimit(_) => "the reply is too large".into(),
        ureq::Error::Protocol(_) => "the reply is not valid HTTP".into(),
        _ => "the connection failed".into(),
    })
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The failure for a reply that is of no use. Only a 4xx status proves that a write was turned down.
    pub fn failure(&self, why: &str) -> Failure {
        Failure::of_reply(self.status.as_u16(), why)
            .unknown_if(self.is_write && !self.status.is_client_error())
    }

    /// The server turned the request down, and wants no other for a while. Its `Retry-After` says
    /// for how many seconds, or else `fallback` does.
    pub fn rate_limited(&self, fallback: Option<u64>) -> Failure {
        let stated = self.header("retry-after").and_then(|seconds| seconds.parse().ok());
        Failure::rate_limited(stated.or(fallback).unwrap_or(60))
    }
}
