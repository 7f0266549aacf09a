//! Masks the values of Kubernetes Secrets in the replies to a read of kubectl's.
//!
//! kubectl has many ways to ask for a Secret, such as a manifest's name, and many to print one. All
//! of them end in a request to these paths.

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full, Limited};
use hyper::Response;
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::scrub::Scrubbed;

const MAX_REPLY: usize = 64 << 20;
const MASK: &str = "[REDACTED:secret]";
/// It has a copy of the whole Secret.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether `request` asks for Secrets. If so, it is changed to ask for them as plain JSON.
pub fn asks_for_secrets(request: &mut Parts) -> bool {
    let path = percent_decode_str(request.uri.path()).decode_utf8_lossy();
    let Some((_, rest)) = path.split_once("/api/v1/") else { return false };
    let segments: Vec<_> = rest.trim_start_matches("watch/").split('/').collect();
    let is_secrets = matches!(segments[..], ["secrets", ..] | ["namespaces", _, "secrets", ..]);
    if is_secrets {
        request.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
    }
    is_secrets
}

/// `None` if the reply is too long, or is no single JSON value, as that to a watch is not.
pub async fn mask_secrets(reply: Response<Scrubbed>) -> Option<Response<Full<Bytes>>> {
    let (mut head, body) = reply.into_parts();
    let body = Limited::new(body, MAX_REPLY).collect().await.ok()?.to_bytes();
    let mut json = serde_json::from_slice(&body).ok()?;
    mask(&mut json);
    head.headers.remove(header::CONTENT_LENGTH);
    Some(Response::from_parts(head, json.to_string().into()))
}

fn mask(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => {
            for (name, value) in fields {
                match (&**name, value) {
                    ("data", Value::Object(data)) => data.values_mut().for_each(mask_value),
                    (LAST_APPLIED, value) => *value = MASK.into(),
                    (_, value) => mask(value),
                }
            }
        }
        _ => {}
    }
}

/// It keeps its length, which `kubectl describe` shows.
fn mask_value(value: &mut Value) {
    let decoded = value.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let length = decoded.map_or(0, |bytes| bytes.len());
    let mut masked = MASK.as_bytes().to_vec();
    masked.resize(length, b'*');
    *value = BASE64_STANDARD.encode(masked).into();
}
