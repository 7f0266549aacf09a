//! Authenticates a request that may be sent, sends it, and scrubs the reply.

use http_body_util::{Either, Full};
use hyper::body::Bytes;
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};

use super::body::Body;
use super::client::Client;
use super::echo::Echoes;
use super::fate::{self, Dialect};
use super::redirects::Redirects;
use super::scrub::{Scrubbed, Scrubber};
use super::serving::refuse_strays;
use super::websocket::{self, Tunnel};
use super::{aws, kubernetes, oauth, swap};
use crate::credential::Placeholder;
use crate::gateway::checkpoint::{Fate, Permit};
use crate::gateway::error::Error;
use crate::gateway::link::Link;
use crate::gateway::logins::Login;
use crate::policy::Changes;
use crate::registry::Effect;

/// Its body is the host's, scrubbed, or else one that the gateway wrote.
pub type Reply = Response<Either<Scrubbed, Full<Bytes>>>;

/// The host's side of one connection of a program's.
pub struct Exchange<'a> {
    pub client: Client,
    pub link: &'a Link,
    /// That of the present request.
    pub login: &'a Login,
    pub redirects: &'a Redirects,
    /// Set when the host has agreed to a WebSocket.
    pub tunnel: Option<Tunnel>,
}

impl Exchange<'_> {
    /// A change that has passed the write gate comes with its permit.
    pub async fn send(
        &mut self,
        mut head: Parts,
        body: Body,
        effect: Effect,
        mut change: Option<(Permit, Dialect)>,
    ) -> Result<Reply, Error> {
        let Self { link, login, .. } = *self;
        let host = link.target.host();
        let rules = &login.rules;
        let has_secrets_to_mask = rules.is_kubernetes
            && rules.withholds_secrets
            && (change.is_some() || !rules.needs_secrets)
            && kubernetes::asks_for_secrets(&head);
        if has_secrets_to_mask {
            kubernetes::ask_for_json(&mut head);
        }
        let what =
            aws::operation_of(&head).unwrap_or(format!("{} {}", head.method, head.uri.path()));
        let offer = websocket::offer(&mut head).filter(|_| rules.changes == Changes::Free);
        let (scrubber, has_credential) = self.authenticate(&mut head)?;
        if offer.is_some() {
            websocket::renew_offer(&mut head);
        }

        let connection = self.client.connection().await?;
        if has_credential {
            let is_meant_to_be_plain = rules.is_for_model && host.port != 443;
            if !connection.is_private && !is_meant_to_be_plain {
                return Err(Error::Refused(format!(
                    "the credential is not sent to {host} over plain HTTP. Use https://"
                )));
            }
            link.logins.record(login, host, effect, &what)?;
        }
        match &mut change {
            Some((permit, _)) => permit.fate = Fate::InDoubt,
            None => link.observations.count_read(),
        }
        let is_withheld = !rules.takes_credential(head.uri.path());
        let mut reply = connection.send(Request::from_parts(head, body)).await?;
        if let Some((permit, _)) = &mut change {
            // The status counts even if the rest of the reply is refused, or never comes.
            permit.fate = fate::of_status(reply.status());
        }
        if is_withheld && reply.status() == StatusCode::UNAUTHORIZED {
            link.observations.note(Error::Failed(format!(
                "{what:.200} was sent without the credential, since that path is not in the tool's `url_paths`"
            )));
        }
        if let Some(program) = offer.filter(|_| reply.status() == StatusCode::SWITCHING_PROTOCOLS) {
            let host = hyper::upgrade::on(&mut reply);
            self.tunnel = Some(Tunnel { program, host, echoes: scrubber.echoes().clone() });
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

    /// Also returns whether `head` now has a secret, and so must not be sent in the clear.
    fn authenticate(&self, head: &mut Parts) -> Result<(Scrubber, bool), Error> {
        let host = self.link.target.host();
        // A host may repeat the credential of an earlier request, and of any service.
        let mut echoes = Echoes::default();
        for login in self.link.logins.at(host) {
            let pairs = match &login.placeholder {
                Placeholder::Token(token) => vec![&token.pair],
                // A stored object, such as a log, may rightly have the key's id in it.
                Placeholder::Aws(keys) => [&keys.secret].into_iter().chain(&keys.session).collect(),
                Placeholder::OAuth(login) => {
                    oauth::add_echoes(login, &mut echoes);
                    continue;
                }
            };
            pairs.iter().for_each(|pair| echoes.add(&pair.real, pair.fake.expose()));
        }
        let is_own_host = self.login.is_for(host);
        let (scrubber, has_credential) = match &self.login.placeholder {
            Placeholder::Token(token) => {
                let takes_it = self.login.rules.takes_credential(head.uri.path());
                if !takes_it {
                    swap::remove_placeholder(head, token);
                }
                let has_credential =
                    is_own_host && takes_it && swap::authenticate(head, token, &mut echoes);
                (Scrubber::new(echoes, &mut head.headers), has_credential)
            }
            Placeholder::Aws(keys) => {
                let scrubber = Scrubber::for_stored_objects(echoes, &mut head.headers);
                (scrubber, is_own_host && aws::sign_again(head, keys)?)
            }
            Placeholder::OAuth(login) => {
                let has_credential = oauth::token_for(head, login)
                    .is_some_and(|token| swap::authenticate(head, &token, &mut echoes));
                (Scrubber::new(echoes, &mut head.headers), has_credential)
            }
        };
        refuse_strays(head, self.link)?;
        Ok((scrubber, has_credential))
    }
}
