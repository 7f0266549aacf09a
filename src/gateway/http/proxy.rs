//! Stands between a tool and its host, and takes each request through the same steps.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::api::{Api, Authentication};
use super::client::Client;
use super::kubernetes;
use super::limits::{self, MAX_HEAD_BYTES, MAX_HEADERS};
use super::scrub::{Scrubbed, Scrubber};
use super::tls::Tls;
use crate::gateway::error::Error;
use crate::gateway::observations::Answer;
use crate::gateway::protocol::{Link, Protocol, Serving};
use crate::registry::{Effect, Host};

/// A TLS connection starts with this byte, and no HTTP request does.
const TLS_HANDSHAKE: u8 = 0x16;

/// Its body is the host's, scrubbed, or else one that the gateway wrote.
type Reply = Response<Either<Scrubbed, Full<Bytes>>>;

pub struct Proxy<A> {
    pub api: A,
    pub tls: Tls,
    /// True unless the call is a confirmed write.
    pub refuses_changes: bool,
    pub masks_kubernetes_secrets: bool,
}

impl<A: Api> Protocol for Proxy<A> {
    fn serve(self: Arc<Self>, tool: TcpStream, link: Link) -> Serving {
        Box::pin(async move {
            if let Err(error) = self.serve_connection(tool, &link).await {
                link.observations.note(error);
            }
        })
    }
}

impl<A: Api> Proxy<A> {
    /// The connection to the host has TLS if the tool's connection does.
    async fn serve_connection(&self, tool: TcpStream, link: &Link) -> Result<(), Error> {
        if !starts_tls(&tool).await {
            self.serve_requests(tool, Client::new(link.clone(), None), link).await;
            return Ok(());
        }
        let client = Client::new(link.clone(), Some(self.tls.roots()));
        let acceptor = self.tls.acceptor(&link.target.host().name);
        let acceptor = acceptor
            .map_err(|cause| Error::Failed(format!("cannot make a certificate: {cause}")))?;
        let tool = acceptor.accept(tool).await.map_err(|cause| {
            Error::Failed(format!(
                "the tool did not accept wardsh's certificate ({cause}). It must trust $SSL_CERT_FILE"
            ))
        })?;
        self.serve_requests(tool, client, link).await;
        Ok(())
    }

    async fn serve_requests(
        &self,
        tool: impl AsyncRead + AsyncWrite + Unpin,
        client: Client,
        link: &Link,
    ) {
        let client = &Mutex::new(client);
        let service = service_fn(|request| async move {
            let reply = self.forward(request, &mut *client.lock().await, link).await;
            Ok::<_, Infallible>(reply.unwrap_or_else(|error| {
                let reply = error_reply(&error);
                link.observations.note_stopped(error);
                reply
            }))
        });
        let served = http1::Builder::new()
            .max_header_size(MAX_HEAD_BYTES)
            .max_headers(MAX_HEADERS)
            .serve_connection(TokioIo::new(tool), service);
        // hyper has then answered with a bare 431 or 414, which does not say who refused.
        if served.await.is_err_and(|error| error.is_parse_too_large()) {
            link.observations.note_stopped(Error::Refused(format!(
                "the request has over {}, or a URL of 64 KiB. Send the data in the body",
                limits::describe()
            )));
        }
    }

    /// Checks one request, authenticates it, sends it, and scrubs the reply.
    async fn forward(
        &self,
        request: Request<Incoming>,
        client: &mut Client,
        link: &Link,
    ) -> Result<Reply, Error> {
        let host = link.target.host();
        let (mut head, body) = request.into_parts();
        check_host(&head, host)?;

        let (effect, body) = self.api.classify(&mut head, body).await?;
        if effect == Effect::Write {
            link.observations.count_tried_change();
            if self.refuses_changes {
                return Err(Error::Refused(format!(
                    "this call is a read, so it may not send {} {} to {host}. Use one of the \
                     tool's writes",
                    head.method,
                    head.uri.path()
                )));
            }
        }

        let has_secrets_to_mask =
            self.masks_kubernetes_secrets && kubernetes::asks_for_secrets(&head);
        if has_secrets_to_mask {
            kubernetes::ask_for_json(&mut head);
        }
        let Authentication { has_credential, echoes } = self.api.authenticate(&mut head);
        let scrubber = Scrubber::new(echoes, &mut head.headers);

        let connection = client.connection().await?;
        if has_credential && !connection.is_private {
            return Err(Error::Refused(format!(
                "the credential is not sent to {host} over plain HTTP. Use https://"
            )));
        }
        link.observations.count_sent(effect);
        let reply = connection.send(Request::from_parts(head, body)).await?;
        if effect == Effect::Write
            && let Some(answer) = answer_to_change(reply.status())
        {
            link.observations.count_answer(answer);
        }

        let reply = scrubber.scrub(reply)?;
        if has_secrets_to_mask {
            return Ok(kubernetes::mask_secrets(reply).await?.map(Either::Right));
        }
        Ok(reply.map(Either::Left))
    }
}

pub async fn starts_tls(stream: &TcpStream) -> bool {
    let mut first = [0];
    stream.peek(&mut first).await.is_ok() && first == [TLS_HANDSHAKE]
}

/// One server may host many sites, and the credential is for the declared one alone.
pub fn check_host(head: &Parts, host: &Host) -> Result<(), Error> {
    let mut named = head.headers.get_all(header::HOST).iter();
    if head.uri.authority().is_some() || !named.all(|value| names_host(value, host)) {
        return Err(Error::Refused(format!("a request to {host} named another host")));
    }
    Ok(())
}

fn names_host(value: &HeaderValue, host: &Host) -> bool {
    let Ok(authority) = Authority::try_from(value.as_bytes()) else { return false };
    let name = authority.host().trim_matches(['[', ']', '.']).to_ascii_lowercase();
    let is_loopback = |name: &str| matches!(name, "localhost" | "127.0.0.1" | "::1");
    name == host.name || is_loopback(&name) && is_loopback(&host.name)
}

/// `None` for a server's error, after which the change may or may not have been made.
fn answer_to_change(status: StatusCode) -> Option<Answer> {
    match status.as_u16() {
        500..600 => None,
        // A 301, 307 or 308 says that the resource is at another URL, so the host has not acted on
        // the request. A 302 or 303 usually follows a change that was made, and leads to its result.
        400..500 | 301 | 307 | 308 => Some(Answer::TurnedDown),
        _ => Some(Answer::Accepted),
    }
}

pub fn error_reply<B>(error: &Error) -> Response<Either<B, Full<Bytes>>> {
    let mut reply = Response::new(Either::Right(format!("wardsh: {error}\n").into()));
    *reply.status_mut() = match error {
        Error::Refused(_) => StatusCode::FORBIDDEN,
        Error::Failed(_) => StatusCode::BAD_GATEWAY,
    };
    reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_to_a_resource_that_has_moved_was_not_carried_out() {
        for (statuses, expected) in [
            (&[200, 201, 204, 302, 303][..], Some(Answer::Accepted)),
            (&[301, 307, 308, 400, 404, 429], Some(Answer::TurnedDown)),
            (&[500, 502, 504], None),
        ] {
            for &status in statuses {
                let answer = answer_to_change(StatusCode::from_u16(status).unwrap());
                assert_eq!(answer, expected, "{status}");
            }
        }
    }
}
