//! Makes the fake value that a tool gets in place of its credential.

use rustix::rand::{GetRandomFlags, getrandom};

use super::url_login::UrlLogin;
use super::value::Value;
use crate::policy::OAuthLogin;
use crate::registry::Inject;

const HEX: &[u8] = b"0123456789abcdef";
const ALPHANUMERIC: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// A vendor's prefix, such as `github_pat_`, is no longer than this.
const MAX_PREFIX: usize = 11;
/// No prefix is kept unless this many bytes follow it.
const MIN_AFTER_PREFIX: usize = 20;
/// A longer value keeps its dots, since a tool may check that a JSON web token has three parts.
const MAX_WITHOUT_DOTS: usize = 64;

/// The length of a password's placeholder, which must not show that of the password.
const PASSWORD_LENGTH: usize = 32;

/// What the gateway needs in order to authenticate for a program that has only fake values.
pub enum Placeholder {
    Token(Token),
    Aws(AwsKeys),
    /// Its tokens are read for each request.
    OAuth(OAuthLogin),
}

/// The program has `fake`, and the gateway uses `real` in its place.
pub struct Pair {
    pub real: Value,
    pub fake: Value,
}

/// A token or a password.
pub struct Token {
    pub pair: Pair,
    /// If the credential is a URL: the user whose password it is.
    pub user: Option<String>,
    pub headers: Vec<String>,
    pub query: Option<String>,
    pub path: Option<String>,
}

pub struct AwsKeys {
    pub id: Pair,
    pub secret: Pair,
    pub session: Option<Pair>,
}

impl Placeholder {
    pub fn pairs(&self) -> Vec<&Pair> {
        match self {
            Self::Token(token) => vec![&token.pair],
            Self::Aws(keys) => [&keys.id, &keys.secret].into_iter().chain(&keys.session).collect(),
            Self::OAuth(_) => Vec::new(),
        }
    }
}

impl Pair {
    pub(super) fn new(real: Value) -> Result<Self, String> {
        let bytes = real.expose();
        if bytes.iter().any(u8::is_ascii_control) {
            return Err("it has several lines, so it cannot go into a header".into());
        }
        // A server would trim it, and we would not recognise an echo of what is left.
        if bytes.trim_ascii() != bytes {
            return Err("it begins or ends with a space, so it cannot go into a header".into());
        }
        Ok(Self { fake: random_lookalike(bytes)?, real })
    }
}

impl Token {
    /// Also returns what the program gets in place of `value`. Of a URL, only the password is
    /// replaced. `in_twin` is what a dotenv file's twin has for it, which then serves.
    pub(super) fn new(
        value: &Value,
        in_twin: Option<Value>,
        inject: &Inject,
    ) -> Result<(Self, Value), String> {
        let mut user = None;
        let (pair, given) = match UrlLogin::of(value) {
            Some(login) => {
                let random = login.with_password(&random_lookalike(&[b'x'; PASSWORD_LENGTH])?);
                let given = in_twin.unwrap_or(random);
                let fake = UrlLogin::of(&given).ok_or("its twin has no password")?.password();
                user = Some(login.user());
                (Pair { real: login.password(), fake }, given)
            }
            None => {
                let mut pair = Pair::new(value.clone())?;
                pair.fake = in_twin.unwrap_or(pair.fake);
                let given = pair.fake.clone();
                (pair, given)
            }
        };
        let mut headers = Vec::from_iter(inject.header.iter().map(ToString::to_string));
        if headers.is_empty() {
            headers.push("authorization".into());
        }
        Ok((
            Self { pair, user, headers, query: inject.query.clone(), path: inject.path.clone() },
            given,
        ))
    }
}

/// A placeholder for a token, to be named in its grant.
pub fn lookalike(real: &Value) -> Option<String> {
    String::from_utf8(random_lookalike(real.expose()).ok()?.expose().to_vec()).ok()
}

/// Random text that passes a tool's checks of a token's form. All that it tells of `real` is the
/// length, the vendor's prefix, where the dots of a long one are, and whether the rest is hex.
fn random_lookalike(real: &[u8]) -> Result<Value, String> {
    let (prefix, body) = real.split_at(vendor_prefix_len(real));
    let alphabet = if body.iter().all(u8::is_ascii_hexdigit) { HEX } else { ALPHANUMERIC };
    let mut random = vec![0; body.len()];
    if getrandom(&mut random[..], GetRandomFlags::empty()) != Ok(body.len()) {
        return Err("the system gave no random bytes".into());
    }
    let mut fake = prefix.to_vec();
    for (&byte, random) in body.iter().zip(random) {
        if byte == b'.' && real.len() > MAX_WITHOUT_DOTS {
            fake.push(b'.');
        } else {
            fake.push(alphabet[usize::from(random) % alphabet.len()]);
        }
    }
    Ok(Value::new(fake))
}

/// The longest start that is lower-case words with `_` between them, and ends in `_` or `-`.
fn vendor_prefix_len(real: &[u8]) -> usize {
    let is_prefix = |&length: &usize| match &real[..length] {
        [words @ .., b'_' | b'-'] => {
            words.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'_')
        }
        _ => false,
    };
    let max_len = MAX_PREFIX.min(real.len().saturating_sub(MIN_AFTER_PREFIX));
    (1..=max_len).rfind(is_prefix).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_keeps_only_the_length_and_a_vendors_prefix() {
        for (start, body_len, kept) in [
            ("github_pat_", 40, "github_pat_"),
            ("sk-ant-", 40, "sk-"),
            ("ghp_", 19, ""),
            ("Secret_", 40, ""),
            ("much_too_long_", 40, "much_too_"),
        ] {
            let real = format!("{start}{}", "!".repeat(body_len));
            let fake = random_lookalike(real.as_bytes()).unwrap();
            let body = fake.expose().strip_prefix(kept.as_bytes()).unwrap();
            assert_eq!(fake.expose().len(), real.len(), "{real}");
            assert!(body.iter().all(u8::is_ascii_alphanumeric), "{real}");
        }
    }
}
