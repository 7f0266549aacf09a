//! Serves the hosts that the shell may only download from: it passes GET and HEAD with no body.
//!
//! No credential is involved, so a reply passes as it is.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use http_body_util::{Either, Empty};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::api::boxed;
use super::classify::overrides_method;
use super::client::Client;
use super::limits::{self, MAX_HEAD_BYTES, MAX_HEADERS};
use super::proxy::{check_host, error_reply, starts_tls};
use super::tls::Tls;
use crate::failure::{Cannot, Failure};
use crate::gateway::error::Error;
use crate::gateway::protocol::{Link, Protocol, Serving};
use crate::registry::Host;

pub struct Downloads {
    tls: Tls,
}

impl Downloads {
    /// The real hosts are verified by `ca_file`, or else the system's roots, and by `more_roots`.
    pub fn new(ca_file: Option<PathBuf>, more_roots: Vec<PathBuf>) -> Result<Self, Failure> {
        Ok(Self { tls: Tls::new(ca_file, more_roots).cannot("make a certificate authority")? })
    }

    /// The certificate that the shell's programs must trust.
    pub fn authority_pem(&self) -> String {
        self.tls.authority_pem()
    }

    async fn serve_connection(&self, program: TcpStream, link: &Link) -> Result<(), Error> {
        if !starts_tls(&program).await {
            return serve_requests(program, Client::new(link.clone(), None), link).await;
        }
        let host = link.target.host();
        let client = Client::new(link.clone(), Some(self.tls.roots()));
        let acceptor = self.tls.acceptor(&host.name);
        let acceptor = acceptor
            .map_err(|cause| Error::Failed(format!("cannot make a certificate: {cause}")))?;
        match acceptor.accept(program).await {
            Ok(program) => serve_requests(program, client, link).await,
            // Package managers open spare connections, and drop them at any point.
            Err(cause) if cause.kind() != std::io::ErrorKind::InvalidData => Ok(()),
            Err(cause) => Err(Error::Failed(format!(
                "a program did not accept wardsh's certificate for {host} ({cause}). It must \
                 trust $SSL_CERT_FILE"
            ))),
        }
    }
}

impl Protocol for Downloads {
    fn serve(self: Arc<Self>, program: TcpStream, link: Link) -> Serving {
        Box::pin(async move {
            if let Err(error) = self.serve_connection(program, &link).await {
                link.observations.note(error);
            }
        })
    }
}

async fn serve_requests(
    program: impl AsyncRead + AsyncWrite + Unpin,
    client: Client,
    link: &Link,
) -> Result<(), Error> {
    let host = link.target.host();
    let client = &Mutex::new(client);
    let service = service_fn(|request| async move {
        let reply = match forward(request, &mut *client.lock().await, host).await {
            Ok(reply) => reply.map(Either::Left),
            Err(error) => {
                let reply = error_reply(&error);
                link.observations.note(error);
                reply
            }
        };
        Ok::<_, Infallible>(reply)
    });
    let served = http1::Builder::new()
        .max_header_size(MAX_HEAD_BYTES)
        .max_headers(MAX_HEADERS)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(program), service);
    match served.await {
        Err(error) if error.is_parse_too_large() => Err(Error::Refused(format!(
            "a request to {host} has over {}, or a URL of 64 KiB",
            limits::describe()
        ))),
        Err(error) if error.is_parse() => Err(refusal(host, "anything but HTTP/1")),
        _ => Ok(()),
    }
}

async fn forward(
    request: Request<Incoming>,
    client: &mut Client,
    host: &Host,
) -> Result<Response<Incoming>, Error> {
    let (mut head, body) = request.into_parts();
    check_host(&head, host)?;
    decline_http2(&mut head.headers);
    if let Some(what) = forbidden_part(&head, !body.is_end_stream()) {
        return Err(refusal(host, &what));
    }
    // The program's body is never handed on, whatever its headers say.
    let request = || Request::from_parts(head.clone(), boxed(Empty::new()));
    match client.connection().await?.send(request()).await {
        // The host may have closed an idle connection just as the request left.
        Err(_) => client.connection().await?.send(request()).await,
        reply => reply,
    }
}

/// Over plain HTTP, cargo and Java offer HTTP/2 in each request, and go on without it.
fn decline_http2(headers: &mut HeaderMap) {
    let offers = headers.get_all(header::UPGRADE);
    if offers.iter().eq(["h2c"]) {
        headers.remove(header::UPGRADE);
        headers.remove(header::CONNECTION);
        headers.remove("http2-settings");
    }
}

/// What makes a request more than a download.
fn forbidden_part(head: &Parts, has_body: bool) -> Option<String> {
    if head.method != Method::GET && head.method != Method::HEAD {
        Some(format!("{:.20} {:.200}", head.method.as_str(), head.uri.path()))
    } else if has_body || head.headers.contains_key(header::TRANSFER_ENCODING) {
        Some("a request with a body".into())
    } else if overrides_method(head) {
        Some("a request that overrides its method".into())
    } else if head.headers.contains_key(header::UPGRADE) {
        Some("a request to upgrade the connection".into())
    } else {
        None
    }
}

fn refusal(host: &Host, what: &str) -> Error {
    Error::Refused(format!(
        "{host} is in `downloads`, so it gets only GET and HEAD, and not {what}. Use a tool, or \
         ask the operator to add the host to `network`"
    ))
}
