//! The user and the password in a credential that is a URL, such as `DATABASE_URL`.

use std::ops::Range;

use memchr::{memchr, memmem, memrchr};
use percent_encoding::percent_decode;

use super::value::Value;

pub struct UrlLogin<'a> {
    url: &'a [u8],
    user: Range<usize>,
    password: Range<usize>,
}

/// Where `url` has a password. People do not escape theirs, so it may hold anything but a space.
pub fn password_in_url(url: &[u8]) -> Option<Range<usize>> {
    UrlLogin::find(url).map(|login| login.password)
}

impl<'a> UrlLogin<'a> {
    /// `None` unless `value` is a URL with a password.
    pub fn of(value: &'a Value) -> Option<Self> {
        Self::find(value.expose())
    }

    fn find(url: &'a [u8]) -> Option<Self> {
        let scheme = memmem::find(url, b"://")?;
        let is_in_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let start = scheme + 3;
        let colon = start + memchr(b':', &url[start..])?;
        // An `@` in a parameter ends no password.
        let first_at = colon + memchr(b'@', &url[colon..])?;
        let is_parameter = |&at: &usize| url[at] == b'=' && url[first_at..at].contains(&b'?');
        let parameters = (first_at..url.len()).find(is_parameter).unwrap_or(url.len());
        let end = memrchr(b'@', &url[..parameters])?;
        let is_login = url[..scheme].iter().all(is_in_scheme)
            && !url[start..colon].contains(&b'/')
            && !url.iter().any(u8::is_ascii_whitespace)
            && colon + 1 < end;
        is_login.then_some(Self { url, user: start..colon, password: colon + 1..end })
    }

    pub fn user(&self) -> String {
        percent_decode(&self.url[self.user.clone()]).decode_utf8_lossy().into_owned()
    }

    pub fn password(&self) -> Value {
        Value::new(percent_decode(&self.url[self.password.clone()]).collect())
    }

    pub fn with_password(&self, password: &Value) -> Value {
        let Range { start, end } = self.password;
        Value::new([&self.url[..start], password.expose(), &self.url[end..]].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_found_however_it_is_written() {
        for (url, password) in [
            ("postgres://app:p%40ss@db:5432/shop?a=b@c", Some("p@ss")),
            ("postgresql+psycopg://app:p@s/s:?@db/shop", Some("p@s/s:?")),
            ("redis://:pass@cache", Some("pass")),
            ("https://example.com/a:b@c", None),
            ("postgres://app@db:5432/shop", None),
            ("postgres://app:@db", None),
            ("a:b@c", None),
        ] {
            let value = Value::new(url.into());
            let found = UrlLogin::of(&value).map(|login| login.password().expose().to_vec());
            assert_eq!(found, password.map(Vec::from), "{url}");
        }
    }
}
