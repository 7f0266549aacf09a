//! Keeps a credential to one scheme, host and port, and to TLS unless it stays on this machine.

use std::net::IpAddr;

use ureq::http::Uri;

use super::failure::{Failure, Result};

/// A URL at the operator's server. Every other one is derived from it by `join` or `follow`.
#[derive(Clone, PartialEq)]
pub struct Address(Uri);

impl Address {
    /// `name` is the variable that held `text`. Errors omit the text, which could hold a password.
    pub fn new(name: &str, text: &str) -> Result<Self> {
        let is_plain = |address: &Self| !text.contains(['?', '#']) && address.0.host().is_some();
        let address = Self::parse(text).filter(is_plain).ok_or_else(|| {
            Failure::new(format!("{name} must be a URL with no user, password or query"))
        })?;
        if address.is_encrypted() || address.0.scheme_str() == Some("http") && address.is_local() {
            return Ok(address);
        }
        Err(Failure::new(format!("{name} must use https, or http to a loopback address")))
    }

    fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let has_login = uri.authority()?.as_str().contains('@');
        if has_login { None } else { Some(Self(uri)) }
    }

    pub fn join(&self, path: &str) -> Result<Self> {
        self.follow(&format!("{}/{path}", self.to_string().trim_end_matches('/')))
    }

    /// Resolves a `Location` or `Link` that came in the reply to this address.
    pub fn follow(&self, reference: &str) -> Result<Self> {
        let scheme = self.0.scheme_str().unwrap_or_default();
        let root =
            format!("{scheme}://{}", self.0.authority().map_or("", |authority| authority.as_str()));
        let path = self.0.path();
        let absolute = match reference.as_bytes() {
            [b'/', b'/', ..] => format!("{scheme}:{reference}"),
            [b'/', ..] => format!("{root}{reference}"),
            [b'?', ..] => format!("{root}{path}{reference}"),
            _ if reference.contains("://") => reference.to_owned(),
            _ => format!("{root}{}/{reference}", path.rsplit_once('/').unwrap_or_default().0),
        };
        Self::parse(&absolute).filter(|next| next.origin() == self.origin()).ok_or_else(|| {
            Failure::new(
                "the server pointed to another host, port or scheme; the credential stays here",
            )
        })
    }

    fn origin(&self) -> (Option<&str>, Option<String>, u16) {
        let port = self.0.port_u16().unwrap_or(if self.is_encrypted() { 443 } else { 80 });
        (self.0.scheme_str(), self.0.host().map(str::to_ascii_lowercase), port)
    }

    pub fn is_encrypted(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    pub fn is_local(&self) -> bool {
        self.0.host().is_some_and(is_loopback)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for (text, allowed) in [
            ("https://example.test/api/v3", true),
            ("http://127.0.0.1:8080", true),
            ("http://[::1]:8080/", true),
            ("http://localhost", true),
            ("http://example.test", false),
            ("http://127.0.0.1.example.test", false),
            ("http://127.0.0.1@example.test", false),
            ("https://user:word@example.test", false),
            ("ftp://127.0.0.1", false),
            ("example.test", false),
        ] {
            assert_eq!(Address::new("URL", text).is_ok(), allowed, "{text}");
        }
    }

    #[test]
    fn a_reference_is_followed_only_within_the_origin() {
        let here = Address::new("URL", "https://example.test/a/b").ok().unwrap();
        for (reference, resolved) in [
            ("/c", Some("https://example.test/c")),
            ("c", Some("https://example.test/a/c")),
            ("?page=2", Some("https://example.test/a/b?page=2")),
            ("https://example.test:443/c", Some("https://example.test:443/c")),
            ("http://example.test:443/c", None),
            ("https://example.test:444/c", None),
            ("https://sub.example.test/c", None),
            ("https://example.test@other.test/c", None),
            ("//other.test/c", None),
        ] {
            let followed = here.follow(reference).ok().map(|next| next.to_string());
            assert_eq!(followed.as_deref(), resolved, "{reference}");
        }
    }
}
