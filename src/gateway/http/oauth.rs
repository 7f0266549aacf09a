//! Signs in for a harness that has a twin of its OAuth login, and renews the login's tokens for it.

use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde_json::Value as Json;

use super::body::boxed;
use super::client::Client;
use super::echo::Echoes;
use crate::credential::oauth::{self, MARK, TokenKind};
use crate::credential::{Pair, Token, Value};
use crate::gateway::error::Error;
use crate::policy::OAuthLogin;

/// Of a request to the token endpoint, and of its reply.
const MAX_BYTES: usize = 256 << 10;

pub fn add_echoes(login: &OAuthLogin, echoes: &mut Echoes) {
    for token in TokenKind::ALL.into_iter().filter_map(|kind| oauth::token(login, kind)) {
        echoes.add(&token, MARK.as_bytes());
    }
}

/// The present access token, for whichever placeholder `head` has.
pub fn token_for(head: &Parts, login: &OAuthLogin) -> Option<Token> {
    let sent = head.headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (_, placeholder) = sent.split_once(' ').filter(|_| sent.ends_with(MARK))?;
    let real = oauth::token(login, TokenKind::Access)?;
    Some(Token {
        pair: Pair { real, fake: Value::new(placeholder.into()) },
        user: None,
        headers: vec![header::AUTHORIZATION.to_string()],
        query: None,
        path: None,
    })
}

pub async fn read(body: Incoming) -> Result<Bytes, Error> {
    let whole = Limited::new(body, MAX_BYTES).collect().await;
    Ok(whole.map_err(|cause| Error::Failed(format!("cannot renew the login: {cause}")))?.to_bytes())
}

/// `body` with the real refresh token, if it asks to renew the login. It is JSON or a form.
pub fn with_refresh_token(body: &[u8], login: &OAuthLogin) -> Option<Vec<u8>> {
    let real = oauth::token(login, TokenKind::Refresh)?;
    if let Ok(mut fields) = serde_json::from_slice::<Json>(body) {
        let field = fields.get_mut("refresh_token")?;
        field.as_str().filter(|sent| sent.ends_with(MARK))?;
        *field = str::from_utf8(real.expose()).ok()?.into();
        return Some(fields.to_string().into_bytes());
    }
    let mut fields = Vec::from_iter(str::from_utf8(body).ok()?.split('&').map(String::from));
    let field =
        fields.iter_mut().find(|it| it.starts_with("refresh_token=") && it.ends_with(MARK))?;
    *field = format!("refresh_token={}", percent_encode(real.expose(), NON_ALPHANUMERIC));
    Some(fields.join("&").into_bytes())
}

/// Sends `body`, which has the real refresh token. The new tokens go to the login's file, and the
/// harness gets placeholders.
pub async fn renew<B>(
    mut head: Parts,
    body: Vec<u8>,
    login: &OAuthLogin,
    client: &mut Client,
) -> Result<Response<Either<B, Full<Bytes>>>, Error> {
    if !client.origin().starts_with("https:") {
        return Err(Error::Refused("a login is not renewed over plain HTTP".into()));
    }
    let cannot_save = |cause| {
        Error::Failed(format!("cannot save the login in {}: {cause}", login.file.display()))
    };
    oauth::check_writable(login).map_err(cannot_save)?;
    let mut echoes = Echoes::default();
    add_echoes(login, &mut echoes);
    head.headers.remove(header::TRANSFER_ENCODING);
    head.headers.insert(header::CONTENT_LENGTH, body.len().into());
    head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let request = Request::from_parts(head, boxed(Full::from(body)));
    let (head, body) = client.connection().await?.send(request).await?.into_parts();

    // In any other format, the new tokens could not be found.
    let mut fields: Json = serde_json::from_slice(&read(body).await?).unwrap_or_default();
    if head.status.is_success() {
        oauth::renew(login, &fields).map_err(cannot_save)?;
        // The reply may repeat a new token in a field that `hide` does not know.
        add_echoes(login, &mut echoes);
    }
    oauth::hide(&mut fields);
    let text = fields.to_string().into_bytes();
    let mut reply = Response::new(Either::Right(echoes.scrub(&text).unwrap_or(text).into()));
    *reply.status_mut() = head.status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(reply)
}
