//! Serves the hosts that the shell may only download from: it passes GET and HEAD with no body.
//!
//! No credential is involved, so a reply passes as it is.

use std::convert::Infallible;

use http_body_util::{Either, Empty};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap};
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::body::boxed;
use super::classify::overrides_method;
use super::client::Client;
use super::limits;
use super::serving::{self, PROTOCOL, check_host, error_reply, refuse_strays, starts_tls};
use crate::gateway::error::Error;
use crate::gateway::link::Link;
use crate::gateway::tls::Roots;
use crate::registry::Host;

/// The real hosts are verified by `roots`.
pub async fn serve(program: TcpStream, link: &Link, roots: &Roots) -> Result<(), Error> {
    if !starts_tls(&program).await {
        return serve_requests(program, Client::new(link.clone(), None), link).await;
    }
    let client = Client::new(link.clone(), Some(roots.clone()));
    match link.accept_tls(program, PROTOCOL).await? {
        Some(program) => serve_requests(program, client, link).await,
        None => Ok(()),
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
        let reply = match forward(request, &mut *client.lock().await, link).await {
            Ok(reply) => reply.map(Either::Left),
            Err(error) => {
                let reply = error_reply(&error);
                link.observations.note(error);
                reply
            }
        };
        Ok::<_, Infallible>(reply)
    });
    let served =
        serving::server().auto_date_header(false).serve_connection(TokioIo::new(program), service);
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
    link: &Link,
) -> Result<Response<Incoming>, Error> {
    let host = link.target.host();
    let (mut head, body) = request.into_parts();
    check_host(&head, host)?;
    refuse_strays(&head, link)?;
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
