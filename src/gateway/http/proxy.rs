//! Stands between a program and its host, and decides whether each request may be sent.

use std::convert::Infallible;

use http_body_util::{BodyExt, Either, Empty, Full};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::body::{Body, boxed};
use super::change::{self, Context};
use super::classify::{Verdict, classify};
use super::client::Client;
use super::exchange::{Exchange, Reply};
use super::fate::Dialect;
use super::redirects::Redirects;
use super::serving::{self, PROTOCOL, check_host, error_reply, starts_tls};
use super::spool::Spooled;
use super::swap::decoded_login;
use super::{aws, graphql, limits, oauth, push, websocket};
use crate::credential::Placeholder;
use crate::gateway::checkpoint::{self, Change, Checkpoint, Ruling};
use crate::gateway::error::Error;
use crate::gateway::link::Link;
use crate::gateway::logins::Login;
use crate::policy::Changes;
use crate::registry::Effect;

/// A body up to this size is searched for a placeholder, as a form with a client's secret is.
const MAX_SEARCHED_BODY: u64 = 64 << 10;

/// The connection to the host has TLS if the program's connection does.
pub async fn serve(program: TcpStream, link: &Link, redirects: &Redirects) -> Result<(), Error> {
    let host = link.target.host();
    let Some(login) = link.logins.at(host).first().copied() else { return Ok(()) };
    if !starts_tls(&program).await {
        return serve_requests(program, Client::new(link.clone(), None), login, link, redirects)
            .await;
    }
    let new_client = if login.is_for(host) { Client::new } else { Client::lazy };
    let client = new_client(link.clone(), Some(login.roots.clone()));
    match link.accept_tls(program, PROTOCOL).await? {
        Some(program) => serve_requests(program, client, login, link, redirects).await,
        None => Ok(()),
    }
}

/// `login` serves a request that has no other's placeholder.
async fn serve_requests(
    program: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    client: Client,
    login: &Login,
    link: &Link,
    redirects: &Redirects,
) -> Result<(), Error> {
    let exchange = &Mutex::new(Exchange { client, link, login, redirects, tunnel: None });
    let service = service_fn(|request: Request<Incoming>| async move {
        let mut exchange = exchange.lock().await;
        let (head, body) = request.into_parts();
        exchange.login = presented_login(&head, link).unwrap_or(login);
        Ok::<_, Infallible>(forward(head, body, &mut exchange).await.unwrap_or_else(|error| {
            let reply = error_reply(&error);
            link.observations.note_stopped(error);
            reply
        }))
    });
    let served = serving::server().serve_connection(TokioIo::new(program), service).with_upgrades();
    // hyper has then answered with a bare 431, 414 or 400, which does not say who refused.
    let fault = match served.await {
        Err(error) if error.is_parse_too_large() => format!(
            "the request has over {}, or a URL of 64 KiB. Send the data in the body",
            limits::describe()
        ),
        Err(error) if error.is_parse() => format!(
            "what was sent to {} is neither HTTP/1 nor PostgreSQL's protocol, so the gateway cannot \
             put a credential into it",
            link.target.host()
        ),
        _ => {
            let mut exchange = exchange.lock().await;
            let Some(tunnel) = exchange.tunnel.take() else { return Ok(()) };
            return tunnel.carry().await;
        }
    };
    link.observations.note_stopped(Error::Refused(fault));
    Ok(())
}

/// Several services may share a host.
fn presented_login<'a>(head: &Parts, link: &'a Link) -> Option<&'a Login> {
    let candidates = link.logins.at(link.target.host());
    if let [only] = candidates[..] {
        return Some(only);
    }
    let mut sent = head.uri.to_string().into_bytes();
    for value in head.headers.values().map(HeaderValue::as_bytes) {
        sent.extend(decoded_login(value).as_deref().unwrap_or(value));
    }
    candidates.into_iter().find(|login| login.is_named_in(&sent))
}

async fn forward(
    mut head: Parts,
    body: Incoming,
    exchange: &mut Exchange<'_>,
) -> Result<Reply, Error> {
    let Exchange { link, login, .. } = *exchange;
    let host = link.target.host();
    check_host(&head, host)?;
    if !login.is_for(host) {
        exchange.redirects.admit(&mut head, &exchange.client.origin())?;
        return exchange.send(head, boxed(Empty::new()), Effect::Read, None).await;
    }

    if let Placeholder::OAuth(oauth) = &login.placeholder
        && oauth.endpoint == (host.clone(), head.uri.path().to_owned())
    {
        let body = oauth::read(body).await?;
        // Any other request there is a new sign-in, whose tokens the harness must get.
        let Some(renewal) = oauth::with_refresh_token(&body, oauth) else {
            return exchange.send(head, boxed(Full::new(body)), Effect::Write, None).await;
        };
        link.logins.record(login, host, Effect::Write, "renew the login")?;
        return oauth::renew(head, renewal, oauth, &mut exchange.client).await;
    }

    let body = checked_for_strays(body, login, link).await?;
    let (mut effect, body) = match login.placeholder {
        Placeholder::Aws(_) => aws::classify(&mut head, body, &login.rules).await?,
        Placeholder::Token(_) | Placeholder::OAuth(_) => match classify(&head, &login.rules) {
            Verdict::Read => (Effect::Read, body),
            Verdict::Change => (Effect::Write, body),
            Verdict::GraphQl => graphql::classify(&mut head, body).await?,
        },
    };
    // A WebSocket's messages could be anything.
    let is_websocket = login.service.is_some() && websocket::is_requested(&head);
    if is_websocket {
        effect = Effect::Write;
    }
    if effect == Effect::Read || login.rules.changes == Changes::Free {
        return exchange.send(head, body, effect, None).await;
    }

    link.observations.count_tried_change();
    let checkpoint = link.logins.checkpoint().clone();
    match checkpoint.filter(|_| login.rules.changes != Changes::Refused) {
        Some(checkpoint) => forward_change(head, body, &checkpoint, exchange).await,
        None if is_websocket => Err(login.refuse_change(&format!("open a WebSocket to {host}"))),
        None => Err(refuse_change(&head, exchange)),
    }
}

async fn checked_for_strays(body: Incoming, login: &Login, link: &Link) -> Result<Body, Error> {
    let is_short =
        body.size_hint().exact().is_some_and(|size| (1..=MAX_SEARCHED_BODY).contains(&size));
    if !is_short || login.rules.is_for_model {
        return Ok(boxed(body));
    }
    let whole = body.collect().await.map_err(|_| Error::Failed("the request broke off".into()))?;
    let whole = whole.to_bytes();
    link.logins.refuse_stray(&whole, "the request's body", link.target.host())?;
    Ok(boxed(Full::new(whole)))
}

/// Takes in the whole request, and then does what the write gate rules.
async fn forward_change(
    mut head: Parts,
    body: Body,
    checkpoint: &Checkpoint,
    exchange: &mut Exchange<'_>,
) -> Result<Reply, Error> {
    let login = exchange.login;
    let body = Spooled::receive(body, &checkpoint.spool_folder).await?;
    if push::is_push(&head) && push::is_probe(body.clone()) {
        return Ok(Response::new(Either::Right(Full::default())));
    }
    let context = Context {
        origin: exchange.client.origin(),
        credential_headers: match &login.placeholder {
            Placeholder::Token(token) => token.headers.clone(),
            Placeholder::Aws(_) => vec![aws::SESSION_HEADER.into()],
            Placeholder::OAuth(_) => Vec::new(),
        },
        is_kubernetes: login.rules.is_kubernetes,
    };
    let change =
        describe_in_background(without_placeholder(&head, login), body.clone(), context).await?;
    let dialect = Dialect::of(&change);
    let permit = match checkpoint.ask(change).await {
        Ruling::Replay(reply) => return Ok(replay(reply)),
        Ruling::Send(permit) if login.rules.changes != Changes::Held => permit,
        Ruling::Send(_) => return Err(refuse_change(&head, exchange)),
    };
    head.headers.remove(header::EXPECT);
    if head.headers.remove(header::TRANSFER_ENCODING).is_some() {
        head.headers.insert(header::CONTENT_LENGTH, body.length.into());
    }
    exchange.send(head, boxed(body), Effect::Write, Some((permit, dialect))).await
}

fn refuse_change(head: &Parts, exchange: &Exchange) -> Error {
    let what =
        aws::operation_of(head).unwrap_or(format!("{} {:.200}", head.method, head.uri.path()));
    exchange.login.refuse_change(&format!("send {what} to {}", exchange.link.target.host()))
}

/// A placeholder is new in each call, so one in the URL would make each request another.
fn without_placeholder(head: &Parts, login: &Login) -> Parts {
    let mut head = head.clone();
    if let Placeholder::Token(token) = &login.placeholder
        && (token.query.is_some() || token.path.is_some())
    {
        let fake = String::from_utf8_lossy(token.pair.fake.expose());
        head.uri = head.uri.to_string().replace(&*fake, "CREDENTIAL").parse().unwrap_or(head.uri);
    }
    head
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
