//! Tells a read from a change by a request's method, path and headers.

use hyper::Method;
use hyper::header::{HeaderName, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;

use super::kubernetes;
use crate::policy::WireRules;

/// Those of HTTP, WebDAV, OData and caches.
const CHANGING_METHODS: &str =
    "POST PUT PATCH DELETE CONNECT COPY MOVE MKCOL PROPPATCH LOCK UNLOCK MERGE PURGE";

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Read,
    /// It is a read if its body has only queries.
    GraphQl,
    /// Or anything else that is not known to be a read.
    Change,
}

pub fn classify(request: &Parts, rules: &WireRules) -> Verdict {
    let path = request.uri.path();
    let has_query = request.uri.query().is_some();
    let is_graphql = matches_any(&rules.graphql, path);
    // A GraphQL server may take its operation from the query string, even in a GET.
    if overrides_method(request) || is_graphql && has_query {
        return Verdict::Change;
    }
    match request.method {
        Method::GET | Method::HEAD | Method::OPTIONS => Verdict::Read,
        // WebDAV's reads.
        _ if ["PROPFIND", "REPORT"].contains(&request.method.as_str()) => Verdict::Read,
        _ if rules.is_kubernetes && !is_ambiguous(path) && kubernetes::changes_nothing(request) => {
            Verdict::Read
        }
        Method::POST if has_query || is_ambiguous(path) => Verdict::Change,
        Method::POST if is_graphql => Verdict::GraphQl,
        Method::POST if matches_any(&rules.read_posts, path) => Verdict::Read,
        _ => Verdict::Change,
    }
}

fn matches_any(patterns: &[String], path: &str) -> bool {
    patterns.iter().flat_map(|pattern| glob::Pattern::new(pattern)).any(|glob| glob.matches(path))
}

/// Whether a server might resolve `path` to another one than the one that we matched.
fn is_ambiguous(path: &str) -> bool {
    path.contains("..") || path.contains([';', '\\']) || path.to_ascii_lowercase().contains("%2e")
}

/// Frameworks let a header or the parameter `_method` replace the request's method.
pub fn overrides_method(request: &Parts) -> bool {
    let mut parameters = request.uri.query().unwrap_or_default().split('&');
    parameters.any(|pair| percent_decode_str(pair).decode_utf8_lossy().starts_with("_method="))
        || request.headers.iter().any(|(name, value)| is_override_header(name, value))
}

fn is_override_header(name: &HeaderName, value: &HeaderValue) -> bool {
    // CGI and its successors read `_` as `-`.
    let name = name.as_str().replace('_', "-");
    if !name.contains("method") {
        return false;
    }
    if name == "x-method" || name.contains("http-method") || name.contains("override") {
        return true;
    }
    // Only the value tells `X-Original-Method` from `X-Payment-Method`.
    let mut words = value.as_bytes().split(|byte| !byte.is_ascii_alphabetic());
    name.starts_with("x-") && words.any(is_changing_method)
}

fn is_changing_method(word: &[u8]) -> bool {
    CHANGING_METHODS.split(' ').any(|method| word.eq_ignore_ascii_case(method.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_sends_only_what_is_harmless() {
        let rules = WireRules {
            read_posts: vec!["*/git-upload-pack".into()],
            graphql: vec!["/graphql".into()],
            is_kubernetes: true,
            ..WireRules::default()
        };
        for (method, path, verdict) in [
            ("GET", "/a?b", Verdict::Read),
            ("GET", "/a?payment_method=card", Verdict::Read),
            ("GET", "/a?b&%5Fmethod=DELETE", Verdict::Change),
            ("DELETE", "/a", Verdict::Change),
            ("REPORT", "/a", Verdict::Read),
            ("TRACE", "/a", Verdict::Change),
            ("POST", "/r.git/git-upload-pack", Verdict::Read),
            ("POST", "/r.git/git-receive-pack", Verdict::Change),
            ("POST", "/issues;/git-upload-pack", Verdict::Change),
            ("POST", "/issues?/git-upload-pack", Verdict::Change),
            ("PATCH", "/apis/apps/v1/namespaces/n/deployments/d?dryRun=All&a=b", Verdict::Read),
            ("POST", "/api/v1/namespaces?dryRun=All", Verdict::Read),
            ("POST", "/api/v1/namespaces?dryRun=", Verdict::Change),
            ("POST", "/api/v1/namespaces/n/services/s/proxy?dryRun=All", Verdict::Change),
            ("POST", "/api/v1/nodes/n%2Fproxy?dryRun=All", Verdict::Change),
            ("DELETE", "/api/v1/namespaces/n?dryRun=All", Verdict::Change),
            (
                "POST",
                "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews?timeout=1s",
                Verdict::Read,
            ),
            ("POST", "/graphql", Verdict::GraphQl),
            ("GET", "/graphql?query=mutation", Verdict::Change),
        ] {
            let (request, ()) =
                hyper::Request::builder().method(method).uri(path).body(()).unwrap().into_parts();
            assert_eq!(classify(&request, &rules), verdict, "{method} {path}");
        }
    }

    #[test]
    fn only_a_header_that_overrides_the_method_makes_a_get_a_change() {
        for (name, value, verdict) in [
            ("X-Payment-Method", "card", Verdict::Read),
            ("X-Auth-Method", "OAUTH", Verdict::Read),
            ("X-Shipping-Method", "postal", Verdict::Read),
            ("X-HTTP-Method-Override", "anything", Verdict::Change),
            ("X_HTTP_METHOD_OVERRIDE", "DELETE", Verdict::Change),
            ("X-HTTP-Method", "MERGE", Verdict::Change),
            ("X-Method-Override", "PUT", Verdict::Change),
            ("X-Original-Method", "GET, delete", Verdict::Change),
        ] {
            let (request, ()) =
                hyper::Request::builder().header(name, value).body(()).unwrap().into_parts();
            assert_eq!(classify(&request, &WireRules::default()), verdict, "{name}");
        }
    }
}
