//! What is particular to Kubernetes' API: its dry runs, its nonces, and its Secrets.
//!
//! kubectl has many ways to ask for a Secret, such as a manifest's name, and many to print one. All
//! of them end in a request to the same paths, so the values are masked in the replies.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Method;
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::response;
use percent_encoding::percent_decode_str;
use regex::bytes::Regex;
use serde_json::{Value, json};

use crate::gateway::error::Error;

pub const MAX_REPLY: usize = 64 << 20;
const MASK: &str = "[REDACTED:secret]";
/// This annotation has a copy of the whole Secret.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object or a list of them. A subresource, such as a service's `proxy`, may ignore `dryRun`.
static OBJECT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)^/(api|apis/[\w.-]+)/\w+(/namespaces/[\w.-]+)?/\w+(/[\w.:-]+)?$";
    Regex::new(pattern).expect("valid")
});
static RESTART_TIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"("kubectl\.kubernetes\.io/restartedAt":)"[0-9TZ:+-]{20,25}""#).expect("valid")
});

/// Whether it asks what the account may do, or is a dry run, as `kubectl diff` sends. A DELETE is
/// never one, because its body overrides the parameter.
pub fn changes_nothing(request: &Parts) -> bool {
    let path = request.uri.path();
    let is_review = path.starts_with("/apis/authorization.k8s.io/v1/selfsubject")
        || path.starts_with("/apis/authentication.k8s.io/v1/selfsubject");
    let is_dry_run = parameters(request).any(|parameter| parameter == "dryRun=All");
    [Method::POST, Method::PUT, Method::PATCH].contains(&request.method)
        && (is_review || is_dry_run)
        && OBJECT.is_match(path.as_bytes())
}

/// `--request-timeout` adds that parameter, and a longer one makes no other request.
pub fn query_without_timeout(request: &Parts) -> String {
    let kept = parameters(request).filter(|parameter| !parameter.starts_with("timeout="));
    Vec::from_iter(kept).join("&")
}

/// `kubectl rollout restart` sends the time, so no two tries would be the same.
pub fn without_restart_time(body: &[u8]) -> Cow<'_, [u8]> {
    RESTART_TIME.replace(body, b"$1")
}

fn parameters(request: &Parts) -> impl Iterator<Item = &str> {
    request.uri.query().into_iter().flat_map(|query| query.split('&'))
}

pub fn asks_for_secrets(request: &Parts) -> bool {
    let path = percent_decode_str(request.uri.path()).decode_utf8_lossy();
    let Some((_, rest)) = path.split_once("/api/v1/") else { return false };
    let segments: Vec<_> = rest.trim_start_matches("watch/").split('/').collect();
    matches!(segments[..], ["secrets", ..] | ["namespaces", _, "secrets", ..])
}

/// kubectl may prefer protobuf or a table, in which we could not find the values.
pub fn ask_for_json(request: &mut Parts) {
    request.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
}

/// Returns `body` with its masks. It must be one JSON value, and the reply to a watch is many.
pub fn mask_secrets(head: &mut response::Parts, body: Option<&[u8]>) -> Result<Bytes, Error> {
    let mut json = body.and_then(|body| serde_json::from_slice(body).ok()).ok_or_else(|| {
        Error::Refused("the reply has Secrets, and their values could not be masked".into())
    })?;
    mask(&mut json);
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(json.to_string().into())
}

fn mask(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => {
            for (name, value) in fields {
                match (&**name, value) {
                    ("data", Value::Object(data)) => data.values_mut().for_each(mask_value),
                    // The dry run of `kubectl apply` has to parse it.
                    (LAST_APPLIED, value) => {
                        let masked =
                            json!({ "metadata": { "annotations": { LAST_APPLIED: MASK } } });
                        *value = masked.to_string().into();
                    }
                    (_, value) => mask(value),
                }
            }
        }
        _ => {}
    }
}

/// The value keeps its length, which `kubectl describe` shows.
fn mask_value(value: &mut Value) {
    let decoded = value.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let length = decoded.map_or(0, |bytes| bytes.len());
    let mut masked = MASK.as_bytes().to_vec();
    masked.resize(length, b'*');
    *value = BASE64_STANDARD.encode(masked).into();
}
