//! A mirror's URL, without whatever in it could be a credential.

use crate::registry::Host;

pub struct Url {
    pub text: String,
    pub host: Host,
}

impl Url {
    /// Drops the login, the query and the fragment. `None` if it is no URL of HTTP, or if a secret
    /// may be elsewhere in it.
    pub fn clean(written: &str) -> Option<Self> {
        let (scheme, rest) = written.trim().split_once("://")?;
        let default_port = match scheme.trim_start_matches("sparse+") {
            "https" => 443,
            "http" => 80,
            _ => return None,
        };
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let address = authority.rsplit('@').next()?;
        let has_port = address.contains(':') && !address.ends_with(']');
        // A login with a slash in it looks like a host and a path.
        if tail.contains('@') && !tail.contains("/@") && (has_port || !address.contains('.')) {
            return None;
        }
        let path = tail.split(['?', '#']).next()?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.~%+@".contains(c);
        if !path.chars().all(is_plain) || path.split(['/', '_']).any(looks_random) {
            return None;
        }
        let mut host: Host = address.parse().ok().filter(|_| !address.contains('*'))?;
        if !has_port {
            host.port = default_port;
        }
        Some(Self { text: format!("{scheme}://{address}{path}"), host })
    }
}

/// Some services put a token into the path.
fn looks_random(word: &str) -> bool {
    let has = |kind: fn(&u8) -> bool| word.bytes().any(|byte| kind(&byte));
    let is_mixed = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    word.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && (word.len() >= 24 || word.len() >= 16 && is_mixed && has(u8::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_that_could_be_a_credential_is_kept() {
        for (written, expected) in [
            ("https://m.test/simple/", Some(("https://m.test/simple/", "m.test"))),
            ("http://u:p@ss@m.test?key=k", Some(("http://m.test", "m.test:80"))),
            ("sparse+https://${T}@m.test:8/i/#k", Some(("sparse+https://m.test:8/i/", "m.test:8"))),
            ("https://m.test/feed@Local/", Some(("https://m.test/feed@Local/", "m.test"))),
            ("https://user:12/34@m.test/", None),
            ("https://user:pa#ss@m.test/", None),
            ("https://to/ken@m.test/", None),
            ("https://m.test/Hq72nVx91LpZZ41J/simple", None),
            ("https://m.test/a;token=k", None),
            ("https://*.test/", None),
            ("file:///srv/mirror", None),
            ("", None),
        ] {
            let found = super::Url::clean(written).map(|url| (url.text, url.host.to_string()));
            let found = found.as_ref().map(|(text, host)| (text.as_str(), host.as_str()));
            assert_eq!(found, expected, "{written}");
        }
    }
}
