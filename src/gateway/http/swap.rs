//! Puts the real credential in place of a tool's placeholder, in one header. It never goes into a
//! URL or a body, from where it could be published and read back.

use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use memchr::{memchr, memmem};

use super::api::{Api, Authentication, Body, boxed};
use super::classify::{Verdict, classify};
use super::echo::Echoes;
use super::graphql;
use super::proxy::Proxy;
use super::redirects::Redirects;
use super::tls::Tls;
use crate::credential::{Placeholder, Value};
use crate::failure::{Cannot, Failure};
use crate::gateway::checkpoint::Checkpoint;
use crate::gateway::error::Error;
use crate::gateway::protocol::Protocol;
use crate::policy::HttpRules;
use crate::registry::Effect;

/// The proxy for one call of a tool that has a placeholder.
pub struct Swap(Proxy<TokenApi>);

impl Swap {
    /// `ca_file` has the authorities of the real hosts, if those are not the system's. Without a
    /// `checkpoint`, no change is sent.
    pub fn new(
        placeholder: Placeholder,
        rules: HttpRules,
        ca_file: Option<PathBuf>,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Self, Failure> {
        Ok(Self(Proxy {
            tls: Tls::new(ca_file, Vec::new()).cannot("make a certificate authority")?,
            rules: rules.clone(),
            checkpoint,
            redirects: Redirects::default(),
            api: TokenApi { placeholder, rules },
        }))
    }

    /// The certificate that the tool must trust.
    pub fn authority_pem(&self) -> String {
        self.0.tls.authority_pem()
    }

    pub fn into_protocol(self) -> Arc<dyn Protocol> {
        Arc::new(self.0)
    }
}

/// An API that takes a token in a header, and whose methods say what is a change.
struct TokenApi {
    placeholder: Placeholder,
    rules: HttpRules,
}

impl Api for TokenApi {
    async fn classify(&self, head: &mut Parts, body: Incoming) -> Result<(Effect, Body), Error> {
        match classify(head, &self.rules) {
            Verdict::Read => Ok((Effect::Read, boxed(body))),
            Verdict::Change => Ok((Effect::Write, boxed(body))),
            Verdict::GraphQl => graphql::classify(head, body).await,
        }
    }

    fn credential_header(&self) -> &str {
        &self.placeholder.header
    }

    fn authenticate(&self, head: &mut Parts) -> Authentication {
        let Placeholder { real, fake, header } = &self.placeholder;
        let mut echoes = Echoes::default();
        echoes.add(real, fake.expose());
        let mut has_credential = false;
        if let Some(value) = head.headers.get_mut(header)
            && let Some(swapped) = swap_in_header(value.as_bytes(), &self.placeholder, &mut echoes)
        {
            *value = swapped;
            has_credential = true;
        }
        Authentication { has_credential, echoes }
    }
}

/// The header's `value` with the real credential, which is also added to `echoes` as it is written
/// there. `None` if the placeholder is not where a credential belongs.
fn swap_in_header(
    value: &[u8],
    placeholder: &Placeholder,
    echoes: &mut Echoes,
) -> Option<HeaderValue> {
    let scheme_len = memchr(b' ', value).map_or(0, |space| space + 1);
    let (scheme, sent) = value.split_at(scheme_len);
    // Only a whole token is swapped. A host may quote a value that it cannot parse, in a form that
    // we would not recognise.
    let token = if sent == placeholder.fake.expose() {
        placeholder.real.clone()
    } else if scheme.eq_ignore_ascii_case(b"basic ") {
        swap_in_basic_login(sent, placeholder)?
    } else {
        return None;
    };
    let mut swapped = HeaderValue::from_bytes(&[scheme, token.expose()].concat()).ok()?;
    swapped.set_sensitive(true);
    echoes.add(&token, sent);
    Some(swapped)
}

/// `encoded` is the base64 of `user:password`, either of which may be the placeholder.
fn swap_in_basic_login(encoded: &[u8], placeholder: &Placeholder) -> Option<Value> {
    let login = STANDARD.decode(encoded).ok()?;
    let fake = placeholder.fake.expose();
    let start = memmem::find(&login, fake)?;
    let end = start + fake.len();
    let swapped = Value::new([&login[..start], placeholder.real.expose(), &login[end..]].concat());
    Some(Value::new(STANDARD.encode(swapped.expose()).into_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_placeholder_is_swapped_only_as_a_whole_token_or_in_a_basic_login() {
        let placeholder = Placeholder {
            real: Value::new(b"real".into()),
            fake: Value::new(b"fake".into()),
            header: "authorization".into(),
        };
        let basic = |login: &str| format!("Basic {}", STANDARD.encode(login));
        for (sent, expected) in [
            ("fake", Some("real")),
            ("Bearer fake", Some("Bearer real")),
            (&basic("user:fake"), Some(&basic("user:real"))),
            (&basic("user:other"), None),
            ("Bearer fake2", None),
            ("Bearer x fake", None),
            ("", None),
        ] {
            let swapped = swap_in_header(sent.as_bytes(), &placeholder, &mut Echoes::default());
            assert_eq!(swapped.as_ref().map(|value| value.to_str().unwrap()), expected, "{sent}");
        }
    }
}
