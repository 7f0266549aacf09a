//! Describes a changing HTTP request for the write gate, and says when two are the same.

use std::io::{self, Read};

use hyper::Method;
use hyper::header::{CONTENT_TYPE, HeaderName};
use hyper::http::request::Parts;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::classify::overrides_method;
use super::parts::{self, Part};
use super::{graphql, kubernetes, push, shown};
use crate::gateway::checkpoint::{Change, Shown, UndoneBy};
use crate::redact::{find_mask, has_mask};

/// A header selects an operation, or what it acts on, if its name has one of these words. So do
/// `X-Amz-Target`, `SOAPAction`, `Destination`, `Content-Range` and `X-Tenant-Id`.
const SELECTING_WORDS: &str = "account action arg branch behalf bucket channel cmd command customer \
    database destination dry dryrun env environment event filename function impersonate index method \
    mode name namespace op operation org organization overwrite path prefer profile project queue \
    range recipient region resource role scope shop site slug soapaction source store subject sudo table \
    target team tenant title to topic type user workspace";
/// These only carry the request, or differ from one try to the next. They are neither shown nor
/// bound by an approval.
const TRANSPORT_HEADERS: &str = "accept-encoding amz-sdk-invocation-id amz-sdk-request authorization baggage connection content-length \
    date expect host idempotency-key kubectl-command kubectl-session npm-session te time-zone \
    traceparent tracestate transfer-encoding upgrade user-agent x-amz-content-sha256 x-amz-date \
    x-amz-user-agent x-correlation-id \
    x-idempotency-key x-request-id";
/// Those of GitHub's GraphQL mutations that set a state, as a PUT does.
const STATE_MUTATIONS: &str = "addLabelsToLabelable closeIssue closePullRequest \
    convertPullRequestToDraft markPullRequestReadyForReview removeLabelsFromLabelable reopenIssue \
    reopenPullRequest updateIssue updatePullRequest";

pub struct Context {
    /// The scheme and the host.
    pub origin: String,
    /// The headers that may have the placeholder, which is new in each call.
    pub credential_headers: Vec<String>,
    pub is_kubernetes: bool,
}

/// What a body says, apart from how it is framed.
struct Content {
    shown: Shown,
    digest: String,
    has_mask: bool,
    mutations: Vec<String>,
}

/// `body` is read more than once, each time from a clone.
pub fn describe(
    head: &Parts,
    body: impl Read + Clone,
    length: u64,
    context: &Context,
) -> io::Result<Change> {
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let url = format!("{}{target}", context.origin);
    let content = content(head, body, length, context)?;
    let headers = headers(head, context);
    let selecting = headers.iter().filter(|(name, _)| selects_operation(name));
    // What follows the first `;` of a type is a boundary or a character set.
    let selecting = selecting.map(|(name, value)| match value.split_once(';') {
        Some((media_type, _)) if name == CONTENT_TYPE => (name.as_str(), media_type),
        _ => (name.as_str(), value.as_str()),
    });

    let selecting = selecting.map(|(name, value)| match name {
        "content-type" => (name, value.to_lowercase()),
        _ => (name, value.to_owned()),
    });

    let mut resource = url.clone();
    let mut operation = url.clone();
    if context.is_kubernetes {
        let path = head.uri.path();
        resource = format!("{}{}", context.origin, path.trim_end_matches("/scale"));
        operation = format!("{}{path}?{}", context.origin, kubernetes::query_without_timeout(head));
    }
    let method = head.method.as_str();
    let identity = hash(&json!([method, operation, Vec::from_iter(selecting), content.digest]));
    let headers =
        shown::by_name(headers.into_iter().map(|(name, text)| (name.to_string(), text.into())));
    let has_mask_in_head = find_mask(target.as_bytes()).is_some()
        || head.headers.values().any(|value| find_mask(value.as_bytes()).is_some());
    Ok(Change {
        exact: hash(&json!([method, url, headers, content.digest])),
        identity,
        method: method.to_owned(),
        is_method_overridden: overrides_method(head),
        url,
        host: context.origin.clone(),
        path: head.uri.path().to_owned(),
        resource,
        undone_by: undone_by(head, &content, context),
        headers,
        mutations: content.mutations,
        body: content.shown,
        has_mask: content.has_mask || has_mask_in_head,
    })
}

fn undone_by(head: &Parts, content: &Content, context: &Context) -> UndoneBy {
    let sets_state = |name: &String| STATE_MUTATIONS.split_whitespace().any(|known| known == name);
    let is_named_object = context.is_kubernetes
        && matches!(&content.shown, Shown::Value(body) if body["metadata"]["name"].is_string());
    match head.method {
        _ if overrides_method(head) => UndoneBy::Nothing,
        Method::PUT | Method::DELETE => UndoneBy::AnyAtHost,
        Method::PATCH => UndoneBy::AnyOfResource,
        // A cluster refuses to make a second object of the same name.
        Method::POST if is_named_object => UndoneBy::AnyAtHost,
        // S3 begins an upload in parts so, whatever is to be uploaded.
        Method::POST if head.uri.query() == Some("uploads") => UndoneBy::AnyAtHost,
        _ if !content.mutations.is_empty() && content.mutations.iter().all(sets_state) => {
            UndoneBy::AnyAtHost
        }
        _ => UndoneBy::Nothing,
    }
}

/// In the order of their names, and without a form's boundary.
fn headers(head: &Parts, context: &Context) -> Vec<(HeaderName, String)> {
    let mut headers = Vec::new();
    for (name, value) in &head.headers {
        let is_for_transport = TRANSPORT_HEADERS.split_whitespace().any(|known| name == known);
        let has_placeholder =
            context.credential_headers.iter().any(|it| it.eq_ignore_ascii_case(name.as_str()));
        if is_for_transport || has_placeholder {
            continue;
        }
        let mut text = match str::from_utf8(value.as_bytes()) {
            Ok(text) => text.to_owned(),
            Err(_) => value.as_bytes().escape_ascii().to_string(),
        };
        if let Some(boundary) = boundary(&text).filter(|_| name == CONTENT_TYPE) {
            text = text.replace(boundary, "…");
        }
        headers.push((name.clone(), text));
    }
    headers.sort_by(|(one, _), (other, _)| one.as_str().cmp(other.as_str()));
    headers
}

fn selects_operation(name: &HeaderName) -> bool {
    let mut words = name.as_str().split(['-', '_']);
    words.any(|word| SELECTING_WORDS.split_whitespace().any(|known| word == known))
}

fn content(
    head: &Parts,
    body: impl Read + Clone,
    length: u64,
    context: &Context,
) -> io::Result<Content> {
    if push::is_push(head) {
        let mut start = Vec::new();
        body.clone().take(push::MAX_COMMANDS).read_to_end(&mut start)?;
        // The ids stand for the objects, which git may pack in another way each time.
        if let Some(push::Push { updates, options }) = push::parse(&start) {
            let commands =
                updates.iter().map(|update| json!([update.name, update.old, update.new]));
            return Ok(Content {
                digest: hash(&json!([Vec::from_iter(commands), options])),
                has_mask: options.iter().any(|option| find_mask(option.as_bytes()).is_some()),
                shown: Shown::Push { updates, options, bytes: length },
                mutations: Vec::new(),
            });
        }
    }

    let has_mask = has_mask(body.clone())?;
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default();
    if let Some(boundary) = boundary(content_type)
        && let Some(parts) = parts::read_multipart(body.clone(), boundary)?
    {
        let digests = parts.iter().map(|part| json!([hex::encode(&part.head), part.sha256]));
        let digest = hash(&digests.collect());
        let shown = Shown::Value(shown::multipart(&parts));
        return Ok(Content { shown, digest, has_mask, mutations: Vec::new() });
    }

    let whole = parts::read_whole(body)?;
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    Ok(Content {
        shown: Shown::Value(shown::body(&whole, &media_type)),
        digest: digest_of_whole(&whole, context),
        has_mask,
        mutations: whole.content.as_deref().map_or(Vec::new(), graphql::called_fields),
    })
}

fn digest_of_whole(whole: &Part, context: &Context) -> String {
    match whole.content.as_deref().filter(|_| context.is_kubernetes) {
        Some(content) => hex::encode(Sha256::digest(kubernetes::without_restart_time(content))),
        None => hex::encode(whole.sha256),
    }
}

fn boundary(content_type: &str) -> Option<&str> {
    let mut parameters = content_type.split(';').map(str::trim);
    if !parameters.next()?.to_ascii_lowercase().starts_with("multipart/") {
        return None;
    }
    let (_, boundary) = parameters
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(name, _)| name.eq_ignore_ascii_case("boundary"))?;
    Some(boundary.trim_matches('"')).filter(|boundary| (1..=70).contains(&boundary.len()))
}

/// JSON keeps the parts apart, so that `ab c` and `a bc` differ.
fn hash(parts: &Value) -> String {
    hex::encode(Sha256::digest(parts.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `request` is the method, the target, any headers and the body, with `|` between them.
    fn change(request: &str) -> Change {
        let request = request.replace('\n', "\r\n");
        let words: Vec<_> = request.split('|').collect();
        let [method, target, headers @ .., body] = &words[..] else { panic!("{request}") };
        let mut builder = hyper::Request::builder().method(*method).uri(*target);
        for (name, value) in headers.iter().flat_map(|line| line.split_once(": ")) {
            builder = builder.header(name, value);
        }
        let context = Context {
            origin: "https://a.test".into(),
            credential_headers: vec!["X-Api-Key".into()],
            is_kubernetes: target.starts_with("/apis"),
        };
        let (head, ()) = builder.body(()).unwrap().into_parts();
        describe(&head, body.as_bytes(), body.len() as u64, &context).unwrap()
    }

    #[test]
    fn what_counts_for_a_duplicate_and_what_counts_for_an_approval() {
        let form = |boundary: &str, text: &str| {
            format!(
                "POST|/a|Content-Type: multipart/form-data; boundary={boundary}|--{boundary}\n\
                 Content-Disposition: form-data; name=\"f\"\n\n{text}\n--{boundary}--\n"
            )
        };
        let restart = |time: &str| {
            format!(r#"PATCH|/apis/d|{{"kubectl.kubernetes.io/restartedAt":"2026-01-01T{time}Z"}}"#)
        };
        for (one, other, is_duplicate, is_approved) in [
            ("POST|/a|x", "POST|/a|User-Agent: b|X-Request-Id: 7|X-Api-Key: k|x", true, true),
            ("POST|/a|A: 1|B: 2|x", "POST|/a|B: 2|A: 1|x", true, true),
            ("POST|/a|x", "POST|/a|X-Note: 1|x", true, false),
            ("POST|/a|Content-Type: a/b|x", "POST|/a|Content-Type: a/b; charset=c|x", true, false),
            ("POST|/a|Content-Type: a/b|x", "POST|/a|Content-Type: A/B|x", true, false),
            ("POST|/a|Content-Type: a/b|x", "POST|/a|Content-Type: a/c|x", false, false),
            ("POST|/a|X-Amz-Target: 1|x", "POST|/a|X-Amz-Target: 2|x", false, false),
            ("POST|/a|X-Tenant-Id: 1|x", "POST|/a|X-Tenant-Id: 2|x", false, false),
            ("POST|/a|x", "PUT|/a|x", false, false),
            ("POST|/a|x", "POST|/a?b|x", false, false),
            ("POST|/a|x", "POST|/a|y", false, false),
            (&form("111", "x"), &form("222", "x"), true, true),
            (&form("111", "pay 111"), &form("222", "pay 222"), false, false),
            (&restart("10:00:00"), &restart("10:05:00"), true, true),
            ("PATCH|/apis/d?a=1|x", "PATCH|/apis/d?a=1&timeout=9s|x", true, false),
        ] {
            let (first, second) = (change(one), change(other));
            assert_eq!(first.identity == second.identity, is_duplicate, "{one} and {other}");
            assert_eq!(first.exact == second.exact, is_approved, "{one} and {other}");
        }
    }

    #[test]
    fn only_what_sets_a_state_can_be_undone() {
        use UndoneBy::*;
        for (request, undone_by) in [
            ("PUT|/a|x", AnyAtHost),
            ("PUT|/a|X-HTTP-Method-Override: POST|x", Nothing),
            ("PATCH|/a|x", AnyOfResource),
            (r#"POST|/a|{"metadata":{"name":"n"}}"#, Nothing),
            (r#"POST|/apis/a|{"metadata":{"name":"n"}}"#, AnyAtHost),
            (r#"POST|/apis/a|{"metadata":{"generateName":"n"}}"#, Nothing),
            (r#"POST|/graphql|{"query":"mutation { closeIssue(a: 1) }"}"#, AnyAtHost),
            (
                r#"POST|/graphql|{"query":"mutation { closeIssue(a: 1) addComment(a: 1) }"}"#,
                Nothing,
            ),
        ] {
            assert_eq!(change(request).undone_by, undone_by, "{request}");
        }
        assert_eq!(change("PATCH|/apis/d/scale|x").resource, change("PATCH|/apis/d?a|x").resource);
    }

    #[test]
    fn a_mask_is_found_anywhere_in_a_request() {
        for request in ["PUT|/%5BREDACTED:a%5D|", "PUT|/|Date: [REDACTED:a]|", "PUT|/|[REDACTED:a]"]
        {
            assert!(change(request).has_mask && !change(&request.replace("RED", "")).has_mask);
        }
    }
}
