//! Stands between a tool and its host, and takes each request through the same steps.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::{Either, Empty, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::api::{Api, Authentication, Body, boxed};
use super::change::{self, Context};
use super::client::Client;
use super::fate::{self, Dialect};
use super::kubernetes;
use super::limits::{self, MAX_HEAD_BYTES, MAX_HEADERS};
use super::push;
use super::redirects::Redirects;
use super::scrub::{Scrubbed, Scrubber};
use super::spool::Spooled;
use super::tls::Tls;
use crate::gateway::checkpoint::{self, Change, Checkpoint, Fate, Permit, Ruling};
use crate::gateway::error::Error;
use crate::gateway::protocol::{Link, Protocol, Serving};
use crate::policy::HttpRules;
use crate::registry::{Effect, Host};

/// A TLS connection starts with this byte, and no HTTP request does.
const TLS_HANDSHAKE: u8 = 0x16;

/// Its body is the host's, scrubbed, or else one that the gateway wrote.
type Reply = Response<Either<Scrubbed, Full<Bytes>>>;

pub struct Proxy<A> {
    pub api: A,
    pub tls: Tls,
    pub rules: HttpRules,
    /// A write and its dry run have one.
    pub checkpoint: Option<Checkpoint>,
    pub redirects: Redirects,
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
        let new_client = if link.target.is_for_downloads() { Client::lazy } else { Client::new };
        let client = new_client(link.clone(), Some(self.tls.roots()));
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

    /// Checks one request, and sends it if it may be sent.
    async fn forward(
        &self,
        request: Request<Incoming>,
        client: &mut Client,
        link: &Link,
    ) -> Result<Reply, Error> {
        let (mut head, body) = request.into_parts();
        check_host(&head, link.target.host())?;
        if link.target.is_for_downloads() {
            self.redirects.admit(&mut head, &client.origin())?;
            return self.send(head, boxed(Empty::new()), None, client, link).await;
        }
        match self.api.classify(&mut head, body).await? {
            (Effect::Read, body) => self.send(head, body, None, client, link).await,
            (Effect::Write, body) => self.forward_change(head, body, client, link).await,
        }
    }

    /// Takes in the whole request, and then does what the write gate rules.
    async fn forward_change(
        &self,
        mut head: Parts,
        body: Body,
        client: &mut Client,
        link: &Link,
    ) -> Result<Reply, Error> {
        link.observations.count_tried_change();
        let is_a_read = |head: &Parts| {
            Error::Refused(format!(
                "this call is a read, so it may not send {} {} to {}. Only a call in the tool's \
                 `writes` may, with --confirm",
                head.method,
                head.uri.path(),
                link.target.host()
            ))
        };
        let Some(checkpoint) = &self.checkpoint else { return Err(is_a_read(&head)) };
        let body = Spooled::receive(body, &checkpoint.spool_folder).await?;
        if push::is_push(&head) && push::is_probe(body.clone()) {
            return Ok(Response::new(Either::Right(Full::default())));
        }

        let context = Context {
            origin: client.origin(),
            credential_header: self.api.credential_header().to_owned(),
            is_kubernetes: self.rules.is_kubernetes,
        };
        let change = describe_in_background(head.clone(), body.clone(), context).await?;
        let dialect = Dialect::of(&change);
        let permit = match checkpoint.ask(change).await {
            Ruling::Replay(reply) => return Ok(replay(reply)),
            Ruling::Send(_) if self.rules.is_read_only => return Err(is_a_read(&head)),
            Ruling::Send(permit) => permit,
        };
        head.headers.remove(header::EXPECT);
        if head.headers.remove(header::TRANSFER_ENCODING).is_some() {
            head.headers.insert(header::CONTENT_LENGTH, body.length.into());
        }
        self.send(head, boxed(body), Some((permit, dialect)), client, link).await
    }

    /// Authenticates a request, sends it, and scrubs the reply. A change comes with its permit.
    async fn send(
        &self,
        mut head: Parts,
        body: Body,
        mut change: Option<(Permit, Dialect)>,
        client: &mut Client,
        link: &Link,
    ) -> Result<Reply, Error> {
        let has_secrets_to_mask = self.rules.masks_secrets
            && (change.is_some() || !self.rules.needs_secrets)
            && kubernetes::asks_for_secrets(&head);
        if has_secrets_to_mask {
            kubernetes::ask_for_json(&mut head);
        }
        let Authentication { has_credential, echoes } = self.api.authenticate(&mut head);
        let scrubber = Scrubber::new(echoes, &mut head.headers);

        let connection = client.connection().await?;
        if has_credential && !connection.is_private {
            return Err(Error::Refused(format!(
                "the credential is not sent to {} over plain HTTP. Use https://",
                link.target.host()
            )));
        }
        match &mut change {
            Some((permit, _)) => permit.fate = Fate::InDoubt,
            None => link.observations.count_read(),
        }
        let reply = connection.send(Request::from_parts(head, body)).await?;
        if let Some((permit, _)) = &mut change {
            // The status counts even if the rest of the reply is refused, or never comes.
            permit.fate = fate::of_status(reply.status());
        }

        let (mut head, mut body) = scrubber.scrub(reply)?.into_parts();
        self.redirects.remember(&head);
        let mut masked = None;
        if has_secrets_to_mask {
            let whole = body.read_ahead(kubernetes::MAX_REPLY).await;
            masked = Some(kubernetes::mask_secrets(&mut head, whole)?);
        }
        if let Some((mut permit, dialect)) = change {
            let mut whole = masked.as_deref().filter(|bytes| bytes.len() <= fate::MAX_REPLY);
            if masked.is_none() && fate::is_worth_reading(&head, dialect) {
                whole = body.read_ahead(fate::MAX_REPLY).await;
            }
            permit.fate = fate::of_reply(&head, whole, dialect);
        }
        let body = masked.map_or(Either::Left(body), |bytes| Either::Right(bytes.into()));
        Ok(Response::from_parts(head, body))
    }
}

/// Hashing a large body takes seconds.
async fn describe_in_background(
    head: Parts,
    body: Spooled,
    context: Context,
) -> Result<Change, Error> {
    let describe = move || change::describe(&head, body.clone(), body.length, &context);
    let described =
        tokio::task::spawn_blocking(describe).await.unwrap_or_else(|cause| Err(cause.into()));
    described.map_err(|cause| Error::Failed(format!("cannot read the request back: {cause}")))
}

/// Where the body was not kept, an empty object lets most programs go on.
fn replay(earlier: checkpoint::Reply) -> Reply {
    let body = earlier.body.unwrap_or_else(|| "{}".into());
    let mut reply = Response::new(Either::Right(body.into()));
    *reply.status_mut() = StatusCode::from_u16(earlier.status).unwrap_or_default();
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    for (name, value) in earlier.headers {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value.try_into()) {
            reply.headers_mut().insert(name, value);
        }
    }
    reply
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

pub fn error_reply<B>(error: &Error) -> Response<Either<B, Full<Bytes>>> {
    let mut reply = Response::new(Either::Right(format!("wardsh: {error}\n").into()));
    *reply.status_mut() = match error {
        Error::Refused(_) => StatusCode::FORBIDDEN,
        Error::Failed(_) => StatusCode::BAD_GATEWAY,
    };
    reply
}
