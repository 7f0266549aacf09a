//! What both proxies do towards the program.

use http_body_util::{Either, Full};
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::{Response, StatusCode};
use tokio::net::TcpStream;

use super::limits::{MAX_HEAD_BYTES, MAX_HEADERS};
use super::swap::decoded_login;
use crate::gateway::error::Error;
use crate::gateway::link::{Link, first_byte};
use crate::registry::Host;

/// For ALPN.
pub const PROTOCOL: &str = "http/1.1";
/// A TLS connection starts with this byte, and no HTTP request does.
const TLS_HANDSHAKE: u8 = 0x16;

pub async fn starts_tls(program: &TcpStream) -> bool {
    first_byte(program).await == Some(TLS_HANDSHAKE)
}

pub fn server() -> http1::Builder {
    let mut server = http1::Builder::new();
    server.max_header_size(MAX_HEAD_BYTES).max_headers(MAX_HEADERS);
    server
}

/// One server may host many sites, and the credential is for the declared one alone.
pub fn check_host(head: &Parts, host: &Host) -> Result<(), Error> {
    let mut named = head.headers.get_all(header::HOST).iter();
    if head.uri.authority().is_some() || !named.all(|value| names_host(value, host)) {
        return Err(Error::Refused(format!("a request to {host} named another host")));
    }
    Ok(())
}

/// Call it once any placeholder that belongs in `head` has been swapped.
pub fn refuse_strays(head: &Parts, link: &Link) -> Result<(), Error> {
    let Link { logins, target, .. } = link;
    logins.refuse_stray(head.uri.path().as_bytes(), "the URL's path", target.host())?;
    logins.refuse_stray(
        head.uri.query().unwrap_or_default().as_bytes(),
        "the URL's query",
        target.host(),
    )?;
    for (name, value) in head.headers.iter().filter(|(_, value)| !value.is_sensitive()) {
        let login = decoded_login(value.as_bytes());
        let text = login.as_deref().unwrap_or(value.as_bytes());
        logins.refuse_stray(text, &format!("the header {name}"), target.host())?;
    }
    Ok(())
}

pub fn error_reply<B>(error: &Error) -> Response<Either<B, Full<Bytes>>> {
    let mut reply = Response::new(Either::Right(format!("wardsh: {error}\n").into()));
    *reply.status_mut() = match error {
        Error::Refused(_) => StatusCode::FORBIDDEN,
        Error::Failed(_) => StatusCode::BAD_GATEWAY,
    };
    reply
}

fn names_host(value: &HeaderValue, host: &Host) -> bool {
    let Ok(authority) = Authority::try_from(value.as_bytes()) else { return false };
    let name = authority.host().trim_matches(['[', ']', '.']).to_ascii_lowercase();
    let is_loopback = |name: &str| matches!(name, "localhost" | "127.0.0.1" | "::1");
    name == host.name || is_loopback(&name) && is_loopback(&host.name)
}
