//! Puts the real token in place of a placeholder, where the registry says that the API takes it. It
//! goes nowhere else, since from there it could be published and read back.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use memchr::{memchr, memmem};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::echo::Echoes;
use crate::credential::{Pair, Token, Value};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b':');

/// Returns whether `head` now has the real token. Each form in which it has that joins `echoes`.
pub fn authenticate(head: &mut Parts, token: &Token, echoes: &mut Echoes) -> bool {
    let mut has_credential = false;
    for name in &token.headers {
        if let Some(value) = head.headers.get_mut(name)
            && let Some(swapped) = swap_in_header(value.as_bytes(), &token.pair, echoes)
        {
            *value = swapped;
            has_credential = true;
        }
    }
    let path =
        token.path.as_ref().and_then(|start| swap_in_path(head.uri.path(), start, &token.pair));
    let query =
        token.query.as_ref().and_then(|name| swap_in_query(head.uri.query()?, name, &token.pair));
    if path.is_some() || query.is_some() {
        let mut target = path.unwrap_or(head.uri.path().into());
        if let Some(query) = query.as_deref().or(head.uri.query()) {
            target = format!("{target}?{query}");
        }
        if let Ok(uri) = Uri::try_from(target) {
            echoes.add(
                &Value::new(encoded(&token.pair.real, IN_PATH).into()),
                token.pair.fake.expose(),
            );
            head.uri = uri;
            has_credential = true;
        }
    }
    has_credential
}

/// For a request that is to go without the credential.
pub fn remove_placeholder(head: &mut Parts, token: &Token) {
    let has_it = |value: &HeaderValue| {
        swap_in_header(value.as_bytes(), &token.pair, &mut Echoes::default()).is_some()
    };
    for name in &token.headers {
        if head.headers.get(name).is_some_and(has_it) {
            head.headers.remove(name);
        }
    }
}

/// The `user:password` of a header with HTTP's Basic scheme.
pub fn decoded_login(value: &[u8]) -> Option<Vec<u8>> {
    let (scheme, encoded) = value.split_at_checked("basic ".len())?;
    STANDARD.decode(encoded).ok().filter(|_| scheme.eq_ignore_ascii_case(b"basic "))
}

/// `None` if the placeholder is not where a credential belongs.
fn swap_in_header(value: &[u8], pair: &Pair, echoes: &mut Echoes) -> Option<HeaderValue> {
    let scheme_len = memchr(b' ', value).map_or(0, |space| space + 1);
    let (scheme, sent) = value.split_at(scheme_len);
    // Only a whole token is swapped. A host may quote a value that it cannot parse, in a form that
    // we would not recognise.
    let token = if sent == pair.fake.expose() {
        pair.real.clone()
    } else {
        swap_in_basic_login(&decoded_login(value)?, pair)?
    };
    let mut swapped = HeaderValue::from_bytes(&[scheme, token.expose()].concat()).ok()?;
    swapped.set_sensitive(true);
    echoes.add(&token, sent);
    Some(swapped)
}

/// The user or the password may be the placeholder.
fn swap_in_basic_login(login: &[u8], pair: &Pair) -> Option<Value> {
    let start = memmem::find(login, pair.fake.expose())?;
    let end = start + pair.fake.expose().len();
    let swapped = Value::new([&login[..start], pair.real.expose(), &login[end..]].concat());
    Some(Value::new(STANDARD.encode(swapped.expose()).into_bytes()))
}

/// `start` has `{value}` in it, which must be followed by the end of a segment.
fn swap_in_path(path: &str, start: &str, pair: &Pair) -> Option<String> {
    let (before, after) = start.split_once("{value}")?;
    let rest = path.strip_prefix(before)?.strip_prefix(str::from_utf8(pair.fake.expose()).ok()?)?;
    let is_whole = if after.is_empty() {
        rest.is_empty() || rest.starts_with('/')
    } else {
        rest.starts_with(after)
    };
    is_whole.then(|| format!("{before}{}{rest}", encoded(&pair.real, IN_PATH)))
}

fn swap_in_query(query: &str, name: &str, pair: &Pair) -> Option<String> {
    let is_placeholder = |parameter: &String| {
        let value = parameter.strip_prefix(name).and_then(|rest| rest.strip_prefix('='));
        value.is_some_and(|value| percent_decode_str(value).eq(pair.fake.expose().iter().copied()))
    };
    let mut parameters = Vec::from_iter(query.split('&').map(String::from));
    let at = parameters.iter().position(is_placeholder)?;
    parameters[at] = format!("{name}={}", encoded(&pair.real, IN_QUERY));
    Some(parameters.join("&"))
}

fn encoded(value: &Value, set: &'static AsciiSet) -> String {
    percent_encode(value.expose(), set).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> Pair {
        Pair { real: Value::new(b"re:al".into()), fake: Value::new(b"fake".into()) }
    }

    #[test]
    fn the_placeholder_is_swapped_only_as_a_whole_token_or_in_a_basic_login() {
        let basic = |login: &str| format!("Basic {}", STANDARD.encode(login));
        for (sent, expected) in [
            ("fake", Some("re:al")),
            ("Bearer fake", Some("Bearer re:al")),
            (&basic("user:fake"), Some(&basic("user:re:al"))),
            (&basic("user:other"), None),
            ("Bearer fake2", None),
            ("Bearer x fake", None),
            ("", None),
        ] {
            let swapped = swap_in_header(sent.as_bytes(), &pair(), &mut Echoes::default());
            assert_eq!(swapped.as_ref().map(|value| value.to_str().unwrap()), expected, "{sent}");
        }
    }

    #[test]
    fn in_a_url_it_is_swapped_only_at_the_place_that_the_registry_names() {
        for (path, expected) in
            [("/botfake/a", Some("/botre:al/a")), ("/botfake2/a", None), ("/a/botfake/", None)]
        {
            for start in ["/bot{value}/", "/bot{value}"] {
                assert_eq!(swap_in_path(path, start, &pair()).as_deref(), expected, "{path}");
            }
        }
        for (query, expected) in
            [("a=1&key=fake", Some("a=1&key=re%3Aal")), ("monkey=fake", None), ("key=fakes", None)]
        {
            assert_eq!(swap_in_query(query, "key", &pair()).as_deref(), expected, "{query}");
        }
    }
}
