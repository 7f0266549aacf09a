//! What a call that was judged a read may send, whatever its arguments really meant.

use hyper::Method;
use hyper::header::{HeaderName, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

/// Those of HTTP, WebDAV, OData and caches.
const CHANGING_METHODS: &str =
    "POST PUT PATCH DELETE CONNECT COPY MOVE MKCOL PROPPATCH LOCK UNLOCK MERGE PURGE";

/// Paths, as patterns, to which a read may also POST.
#[derive(Clone, Default)]
pub struct ReadOnly {
    /// False for a confirmed write, where this only tells the changes from the rest.
    pub is_enforced: bool,
    pub posts: Vec<String>,
    /// Only queries.
    pub graphql: Vec<String>,
    /// Whether the values of Kubernetes Secrets are taken out of replies.
    pub masks_secrets: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allowed,
    IfQuery,
    Refused,
}

impl ReadOnly {
    pub fn judge(&self, request: &Parts) -> Verdict {
        let (path, query) = (request.uri.path(), request.uri.query());
        // A server would resolve these to some other path than the one that we matched.
        let is_plain = !path.contains("..")
            && !path.contains([';', '\\'])
            && !path.to_ascii_lowercase().contains("%2e");
        let is_among = |patterns: &[String]| {
            patterns.iter().any(|pattern| {
                glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(path))
            })
        };
        match request.method {
            _ if overrides_method(request) || is_among(&self.graphql) && query.is_some() => {
                Verdict::Refused
            }
            Method::GET | Method::HEAD => Verdict::Allowed,
            Method::POST if is_plain && is_among(&self.graphql) => Verdict::IfQuery,
            Method::POST if is_plain && is_among(&self.posts) && query.is_none() => {
                Verdict::Allowed
            }
            _ => Verdict::Refused,
        }
    }
}

/// Frameworks let a header or a parameter replace the request's method. Such a header is known by
/// its name, or else by its value, which tells `X-Original-Method` from `X-Payment-Method`.
fn overrides_method(request: &Parts) -> bool {
    let is_override = |(name, value): (&HeaderName, &HeaderValue)| {
        // CGI and its heirs read `_` as `-`.
        let name = name.as_str().replace('_', "-");
        let is_usual_name =
            name.contains("http-method") || name.contains("method") && name.contains("override");
        let mut words = value.as_bytes().split(|byte| !byte.is_ascii_alphabetic());
        let is_change = |word: &[u8]| {
            CHANGING_METHODS.split(' ').any(|method| word.eq_ignore_ascii_case(method.as_bytes()))
        };
        is_usual_name
            || name == "x-method"
            || name.starts_with("x-") && name.contains("method") && words.any(is_change)
    };
    let mut parameters = request.uri.query().unwrap_or_default().split('&');
    let is_parameter = |pair| percent_decode_str(pair).decode_utf8_lossy().starts_with("_method=");
    request.headers.iter().any(is_override) || parameters.any(is_parameter)
}

/// A GraphQL request that has only queries, written anew so that the server reads what we read.
pub fn only_queries(body: &[u8]) -> Option<Vec<u8>> {
    let mut request: serde_json::Map<_, _> = serde_json::from_slice(body).ok()?;
    // Other fields can name a stored operation.
    request.retain(|name, _| ["query", "variables", "operationName"].contains(&&**name));
    let (mut rest, mut depth) = (request.get("query")?.as_str()?, 0usize);
    while let Some(first) = rest.chars().next() {
        let word =
            rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let length = match first {
            '#' => rest.find(['\n', '\r']).unwrap_or(rest.len()),
            '"' => string_length(rest)?,
            _ if depth == 0
                && ["mutation", "subscription"]
                    .iter()
                    .any(|keyword| rest[..word].ends_with(keyword)) =>
            {
                return None;
            }
            _ => word.max(first.len_utf8()),
        };
        depth =
            if first == '}' { depth.checked_sub(1)? } else { depth + usize::from(first == '{') };
        rest = &rest[length..];
    }
    serde_json::to_vec(&request).ok()
}

fn string_length(text: &str) -> Option<usize> {
    let (quote, escapes): (&str, &[&str]) = if text.starts_with(r#"""""#) {
        (r#"""""#, &[r#"\""""#])
    } else {
        ("\"", &[r"\\", "\\\""])
    };
    let mut at = quote.len();
    while !text[at..].starts_with(quote) {
        at += escapes
            .iter()
            .find(|escape| text[at..].starts_with(**escape))
            .map(|escape| escape.len())
            .or(text[at..].chars().next().map(char::len_utf8))?;
    }
    Some(at + quote.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_sends_only_what_is_harmless() {
        let rules = ReadOnly {
            is_enforced: true,
            posts: vec!["*/git-upload-pack".into()],
            graphql: vec!["/graphql".into()],
            masks_secrets: false,
        };
        for (method, path, verdict) in [
            ("GET", "/a?b", Verdict::Allowed),
            ("GET", "/a?payment_method=card", Verdict::Allowed),
            ("GET", "/a?b&%5Fmethod=DELETE", Verdict::Refused),
            ("DELETE", "/a", Verdict::Refused),
            ("TRACE", "/a", Verdict::Refused),
            ("POST", "/r.git/git-upload-pack", Verdict::Allowed),
            ("POST", "/r.git/git-receive-pack", Verdict::Refused),
            ("POST", "/issues;/git-upload-pack", Verdict::Refused),
            ("POST", "/issues?/git-upload-pack", Verdict::Refused),
            ("POST", "/graphql", Verdict::IfQuery),
            ("GET", "/graphql?query=mutation", Verdict::Refused),
        ] {
            let (request, ()) =
                hyper::Request::builder().method(method).uri(path).body(()).unwrap().into_parts();
            assert_eq!(rules.judge(&request), verdict, "{method} {path}");
        }
    }

    #[test]
    fn only_a_header_that_overrides_the_method_makes_a_get_a_change() {
        for (name, value, verdict) in [
            ("X-Payment-Method", "card", Verdict::Allowed),
            ("X-Auth-Method", "OAUTH", Verdict::Allowed),
            ("X-Shipping-Method", "postal", Verdict::Allowed),
            ("X-HTTP-Method-Override", "anything", Verdict::Refused),
            ("X_HTTP_METHOD_OVERRIDE", "DELETE", Verdict::Refused),
            ("X-HTTP-Method", "MERGE", Verdict::Refused),
            ("X-Method-Override", "PUT", Verdict::Refused),
            ("X-Original-Method", "GET, delete", Verdict::Refused),
        ] {
            let (request, ()) =
                hyper::Request::builder().header(name, value).body(()).unwrap().into_parts();
            assert_eq!(ReadOnly::default().judge(&request), verdict, "{name}");
        }
    }

    #[test]
    fn a_mutation_is_found_wherever_it_hides() {
        for (document, is_query) in [
            (r#"query { search(q: "mutation {") { mutation } } # mutation"#, true),
            ("{ a } mutation { b }", false),
            ("\u{feff}\n,mutation{b}", false),
            ("# {\rmutation { b }", false),
            (r#"query { a(x: "\\") } mutation { b }"#, false),
            (r#"query { a(x: """ { \""" " """) } mutation { b }"#, false),
            (r#"query { a(x: "open) }"#, false),
        ] {
            assert_eq!(
                only_queries(serde_json::json!({ "query": document }).to_string().as_bytes())
                    .is_some(),
                is_query,
                "{document}"
            );
        }
        assert_eq!(
            only_queries(br#"{"query": "mutation{b}", "query": "{a}", "id": 1}"#).unwrap(),
            br#"{"query":"{a}"}"#
        );
        assert_eq!(only_queries(br#"[{"query": "{a}"}]"#), None);
    }
}
