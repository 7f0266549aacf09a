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
use crate::gateway::error::Error;

const MAX_REPLY: usize = 64 << 20;
const MASK: &str = "[REDACTED:secret]";
/// This annotation has a copy of the whole Secret.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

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

/// Refuses a reply that is too long, or is not one JSON value. The reply to a watch is many.
pub async fn mask_secrets(reply: Response<Scrubbed>) -> Result<Response<Full<Bytes>>, Error> {
    let refusal =
        || Error::Refused("the reply has Secrets, and their values could not be masked".into());
    let (mut head, body) = reply.into_parts();
    let body = Limited::new(body, MAX_REPLY).collect().await.map_err(|_| refusal())?;
    let mut json = serde_json::from_slice(&body.to_bytes()).map_err(|_| refusal())?;
    mask(&mut json);
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(head, json.to_string().into()))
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

/// The value keeps its length, which `kubectl describe` shows.
fn mask_value(value: &mut Value) {
    let decoded = value.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
    let length = decoded.map_or(0, |bytes| bytes.len());
    let mut masked = MASK.as_bytes().to_vec();
    masked.resize(length, b'*');
    *value = BASE64_STANDARD.encode(masked).into();
}
