//! Puts the real credential in place of a tool's stand-in: in one header, towards a declared host.
//! Never in a URL or a body, from where it could be published and read back.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use memchr::memmem;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::echo::Echoes;
use super::kubernetes;
use super::read_only::{self, ReadOnly, Verdict};
use super::scrub::{Scrubbed, Scrubber};
use super::tls::Tls;
use super::{Gateway, Target};
use crate::credential::{Placeholder, Value};
use crate::failure::{Cannot, Result};

const MAX_GRAPHQL: usize = 1 << 20;
/// Of a message's first line and headers. Common servers stop at 8 to 64 KiB, and at 100 headers.
const MAX_HEAD: usize = 128 << 10;
const MAX_HEADERS: usize = 200;
/// A TLS connection starts with this byte, and no HTTP request does.
const TLS_HANDSHAKE: u8 = 0x16;

type Outgoing = Either<Incoming, Full<Bytes>>;
type Reply = Response<Either<Scrubbed, Full<Bytes>>>;

pub struct Swap {
    placeholder: Placeholder,
    read_only: ReadOnly,
    tls: Tls,
}

impl Swap {
    pub fn new(
        placeholder: Placeholder,
        read_only: ReadOnly,
        ca_file: Option<PathBuf>,
    ) -> Result<Self> {
        Ok(Self {
            placeholder,
            read_only,
            tls: Tls::new(ca_file).cannot("make a certificate authority")?,
        })
    }

    /// What the tool must trust.
    pub fn authority_pem(&self) -> String {
        self.tls.authority_pem()
    }

    /// Returns what to take out of the reply, and whether the request now has the real value.
    fn authorize(&self, headers: &mut HeaderMap) -> (Echoes, bool) {
        let Placeholder { real, stand_in, header } = &self.placeholder;
        let swapped = |text: &[u8]| {
            let at = memmem::find(text, stand_in.expose())?;
            Some(Value::new(
                [&text[..at], real.expose(), &text[at + stand_in.expose().len()..]].concat(),
            ))
        };
        let mut echoes = Echoes::default();
        echoes.add(real, stand_in.expose());
        let Some(value) = headers.get_mut(header) else { return (echoes, false) };
        let (scheme, rest) = value.as_bytes().split_at(
            value.as_bytes().iter().position(|&byte| byte == b' ').map_or(0, |space| space + 1),
        );
        let basic = scheme
            .eq_ignore_ascii_case(b"basic ")
            .then(|| swapped(&STANDARD.decode(rest).ok()?))
            .flatten();
        let token = match basic {
            Some(login) => Some(Value::new(STANDARD.encode(login.expose()).into_bytes())),
            // Only as the whole token: a server may quote and reshape a value that it cannot parse.
            None => (rest == stand_in.expose()).then(|| real.clone()),
        };
        let Some((token, mut new)) = token.and_then(|token| {
            HeaderValue::from_bytes(&[scheme, token.expose()].concat()).ok().map(|new| (token, new))
        }) else {
            return (echoes, false);
        };
        echoes.add(&token, rest);
        new.set_sensitive(true);
        *value = new;
        (echoes, true)
    }
}

/// One connection of the tool's, and the one to the real host that serves it.
struct Connection {
    gateway: Arc<Gateway>,
    target: Target,
    is_tls: bool,
    upstream: Mutex<Option<Upstream>>,
    /// The first connection to the host, made while the tool shakes hands with us.
    early: Mutex<JoinSet<std::result::Result<Upstream, String>>>,
}

struct Upstream {
    sender: SendRequest<Outgoing>,
    is_private: bool,
    /// Drives the connection until this is dropped.
    _driver: JoinSet<hyper::Result<()>>,
}

impl Upstream {
    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        is_private: bool,
    ) -> hyper::Result<Self> {
        let (sender, driver) = http1::Builder::new()
            .max_header_size(MAX_HEAD)
            .max_headers(MAX_HEADERS)
            .handshake(TokioIo::new(stream))
            .await?;
        Ok(Self { sender, is_private, _driver: JoinSet::from_iter([driver]) })
    }
}

pub(super) async fn serve(gateway: Arc<Gateway>, client: TcpStream, target: Target) {
    let mut first = [0];
    let is_tls = client.peek(&mut first).await.is_ok() && first == [TLS_HANDSHAKE];
    let (upstream, early) = Default::default();
    let connection = Connection { gateway, target, is_tls, upstream, early };
    let Connection { gateway, target, early, .. } = &connection;
    if is_tls {
        early.lock().await.spawn(connect(gateway.clone(), target.clone(), is_tls));
    }
    let acceptor =
        gateway.swap.as_ref().filter(|_| is_tls).map(|swap| swap.tls.acceptor(&target.host.name));
    match acceptor {
        None => connection.serve(client).await,
        Some(Ok(acceptor)) => match acceptor.accept(client).await {
            Ok(client) => connection.serve(client).await,
            Err(cause) => gateway.note(format!("the tool did not accept wardsh's certificate ({cause}). It must trust $SSL_CERT_FILE")),
        },
        Some(Err(cause)) => gateway.note(format!("cannot make a certificate: {cause}")),
    }
}

impl Connection {
    async fn serve(&self, client: impl AsyncRead + AsyncWrite + Unpin) {
        let service = hyper::service::service_fn(|request| async move {
            Ok::<_, Infallible>(self.forward(request).await.unwrap_or_else(|notice| {
                let mut reply = Response::new(Either::Right(format!("wardsh: {notice}\n").into()));
                *reply.status_mut() = if notice.starts_with("refused") {
                    StatusCode::FORBIDDEN
                } else {
                    StatusCode::BAD_GATEWAY
                };
                self.gateway.note(notice);
                self.gateway.state().changes.stopped += 1;
                reply
            }))
        });
        let served = hyper::server::conn::http1::Builder::new()
            .max_header_size(MAX_HEAD)
            .max_headers(MAX_HEADERS)
            .serve_connection(TokioIo::new(client), service);
        // hyper has answered with a bare 431 or 414.
        if served.await.is_err_and(|error| error.is_parse_too_large()) {
            self.gateway.note(format!(
                "refused: the request has over {}, or a URL of 64 KiB. Send the data in the body",
                head_limit()
            ));
            self.gateway.state().changes.stopped += 1;
        }
    }

    async fn forward(&self, request: Request<Incoming>) -> std::result::Result<Reply, String> {
        let (swap, host) = (
            self.gateway.swap.as_ref().ok_or("there is no credential to swap")?,
            &self.target.host,
        );
        let (mut head, body) = request.into_parts();
        self.check_host(&head)?;
        let (body, is_change) = match swap.read_only.judge(&head) {
            Verdict::IfQuery => {
                let body = Limited::new(body, MAX_GRAPHQL).collect().await;
                let body = body
                    .map_err(|_| "refused: a GraphQL request may have at most 1 MiB")?
                    .to_bytes();
                let query = read_only::only_queries(&body);
                let (is_change, body) = (query.is_none(), query.map_or(body, Bytes::from));
                head.headers.remove(header::TRANSFER_ENCODING);
                head.headers.insert(header::CONTENT_LENGTH, body.len().into());
                head.headers
                    .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                (Either::Right(body.into()), is_change)
            }
            verdict => (Either::Left(body), verdict == Verdict::Refused),
        };
        self.gateway.state().changes.tried += usize::from(is_change);
        if is_change && swap.read_only.is_enforced {
            let (method, path) = (&head.method, head.uri.path());
            return Err(format!(
                "refused: this call is a read, so it may not send {method} {path} to {host}. Use one of the tool's writes"
            ));
        }
        let is_masked = swap.read_only.masks_secrets && kubernetes::asks_for_secrets(&mut head);
        let (echoes, has_credential) = swap.authorize(&mut head.headers);
        let scrubber = Scrubber::new(echoes, &mut head.headers);

        let mut slot = self.upstream.lock().await;
        if let Some(Ok(early)) = self.early.lock().await.join_next().await {
            *slot = Some(early?);
        }
        let is_ready = match slot.as_mut() {
            Some(upstream) => upstream.sender.ready().await.is_ok(),
            None => false,
        };
        let upstream = match slot.take().filter(|_| is_ready) {
            Some(upstream) => slot.insert(upstream),
            None => {
                slot.insert(connect(self.gateway.clone(), self.target.clone(), self.is_tls).await?)
            }
        };
        if has_credential && !upstream.is_private {
            return Err(format!(
                "refused: the credential is not sent to {host} over plain HTTP. Use https://"
            ));
        }
        self.gateway.state().changes.in_doubt += usize::from(is_change);
        self.gateway.state().changes.looks += usize::from(!is_change);
        let reply = upstream.sender.send_request(Request::from_parts(head, body)).await;
        let reply = reply.map_err(|cause| match cause.is_parse_too_large() {
            true => format!("the reply from {host} has over {}", head_limit()),
            false => format!("no reply from {host}: {cause}"),
        })?;
        if is_change && !reply.status().is_server_error() {
            let changes = &mut self.gateway.state().changes;
            changes.in_doubt -= 1;
            if is_turned_down(reply.status()) {
                changes.stopped += 1;
            } else {
                changes.accepted += 1;
            }
        }
        let reply = scrubber.scrub(reply)?;
        if !is_masked {
            return Ok(reply.map(Either::Left));
        }
        let masked = kubernetes::mask_secrets(reply).await;
        let masked =
            masked.ok_or("refused: the reply has Secrets, and their values could not be masked")?;
        Ok(masked.map(Either::Right))
    }

    /// One server may host many sites, and the credential is for the declared one alone.
    fn check_host(&self, head: &hyper::http::request::Parts) -> std::result::Result<(), String> {
        let host = &self.target.host;
        let is_ours = |value: &HeaderValue| {
            let authority = value
                .to_str()
                .ok()
                .and_then(|text| text.parse::<hyper::http::uri::Authority>().ok());
            let name = authority.map(|authority| {
                authority.host().trim_matches(['[', ']', '.']).to_ascii_lowercase()
            });
            let is_loopback = |name: &str| ["localhost", "127.0.0.1", "::1"].contains(&name);
            name.is_some_and(|name| {
                name == host.name || is_loopback(&name) && is_loopback(&host.name)
            })
        };
        match head.uri.authority().is_none()
            && head.headers.get_all(header::HOST).iter().all(is_ours)
        {
            true => Ok(()),
            false => Err(format!("refused: a request to {host} named another host")),
        }
    }
}

async fn connect(
    gateway: Arc<Gateway>,
    target: Target,
    is_tls: bool,
) -> std::result::Result<Upstream, String> {
    let host = &target.host;
    let server = gateway.connect(&target).await?;
    let finish = async {
        if !is_tls {
            return Ok(Upstream::over(server.stream, server.is_local).await?);
        }
        let tls = &gateway.swap.as_ref().ok_or("there is no credential to swap")?.tls;
        let stream = tls.connector().await?.connect(host.name.clone().try_into()?, server.stream);
        Ok(Upstream::over(stream.await?, true).await?)
    };
    finish.await.map_err(|cause: Box<dyn std::error::Error + Send + Sync>| {
        format!("cannot connect securely to {host}: {cause}")
    })
}

/// A 307 or 308 asks for the same request at another URL, so the host has not acted on it. The
/// other redirects usually follow a change that was made, and lead to its result.
fn is_turned_down(status: StatusCode) -> bool {
    status.is_client_error()
        || matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT)
}

fn head_limit() -> String {
    format!("{MAX_HEADERS} headers or {} KiB of them", MAX_HEAD >> 10)
}
