//! Concludes from a host's reply whether it has made a change.

use hyper::StatusCode;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG, HeaderMap, LOCATION};
use hyper::http::response::Parts;
use serde_json::Value;

use super::push;
use crate::gateway::checkpoint::{Change, Fate, Reply, Shown};

/// Of a reply that is looked into, and kept for a duplicate.
pub const MAX_REPLY: usize = 256 << 10;
/// An error with one of these is the host's own failure, which may have come after the change.
const HOSTS_OWN_FAILURE: [&str; 8] = [
    "internal",
    "timeout",
    "timed out",
    "deadline",
    "went wrong",
    "unavailable",
    "fatal",
    "non-null",
];

/// The protocols that answer 200 to a request which they refuse.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Plain,
    GraphQl,
    Push,
}

impl Dialect {
    pub fn of(change: &Change) -> Self {
        match &change.body {
            Shown::Push { .. } => Self::Push,
            Shown::Value(body) if body["query"].is_string() => Self::GraphQl,
            Shown::Value(_) if change.path.ends_with("/graphql") => Self::GraphQl,
            Shown::Value(_) => Self::Plain,
        }
    }
}

/// A stream of events is not, since the program must get each as it comes.
pub fn is_worth_reading(head: &Parts, dialect: Dialect) -> bool {
    let media_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = media_type.and_then(|text| text.split(';').next()).unwrap_or_default();
    dialect != Dialect::Plain
        || head.headers.contains_key(CONTENT_LENGTH)
        || media_type.ends_with("/json")
        || media_type.ends_with("+json")
}

pub fn of_status(status: StatusCode) -> Fate {
    match status.as_u16() {
        500..600 => Fate::InDoubt,
        400..500 => Fate::TurnedDown,
        // These say that the resource is at another URL, so the host has not acted on the request.
        // A 302 or 303 usually follows a change that was made, and leads to its result.
        301 | 307 | 308 => Fate::NotCarriedOut,
        status => Fate::Accepted(Reply { status, ..Reply::default() }),
    }
}

/// `body` is `None` if it was not read whole.
pub fn of_reply(head: &Parts, body: Option<&[u8]>, dialect: Dialect) -> Fate {
    if head.status == StatusCode::OK
        && let Some(fate) = body.and_then(|body| refusal(body, dialect))
    {
        return fate;
    }
    let mut fate = of_status(head.status);
    if let Fate::Accepted(reply) = &mut fate {
        reply.headers = kept_headers(&head.headers);
        reply.body = body.and_then(|bytes| str::from_utf8(bytes).ok()).map(Into::into);
    }
    fate
}

fn kept_headers(headers: &HeaderMap) -> Vec<(String, String)> {
    let kept = |name| Some((format!("{name}"), headers.get(&name)?.to_str().ok()?.to_owned()));
    [CONTENT_TYPE, ETAG, LOCATION].into_iter().filter_map(kept).collect()
}

/// `None` unless `body` reports an error, and no result.
fn refusal(body: &[u8], dialect: Dialect) -> Option<Fate> {
    if dialect == Dialect::Push {
        return push::is_rejected(body).then_some(Fate::TurnedDown);
    }
    let reply: Value = serde_json::from_slice(body).ok()?;
    let error =
        if dialect == Dialect::GraphQl { graphql_errors(&reply)? } else { plain_error(&reply)? };
    let text = error.to_string().to_lowercase();
    // An error below the mutation's own field arose while its result was being read.
    let is_in_result = |error: &Value| !error["path"][1].is_null();
    let may_have_acted = HOSTS_OWN_FAILURE.iter().any(|words| text.contains(words))
        || error.as_array().is_some_and(|errors| errors.iter().any(is_in_result));
    Some(if may_have_acted { Fate::InDoubt } else { Fate::TurnedDown })
}

fn graphql_errors(reply: &Value) -> Option<&Value> {
    let has_data = match &reply["data"] {
        Value::Object(fields) => !fields.values().all(Value::is_null),
        other => !other.is_null(),
    };
    reply.get("errors").filter(|errors| !errors[0].is_null() && !has_data)
}

/// As JSON-RPC and Slack's API report one. With an `id`, the latter may be a stored record.
fn plain_error(reply: &Value) -> Option<&Value> {
    let is_rpc_error = reply["jsonrpc"].is_string() && reply["result"].is_null();
    let is_not_ok = (reply["ok"] == false || reply["success"] == false) && reply["id"].is_null();
    let error = reply.get("error").or(reply.get("errors"))?;
    Some(error).filter(|error| !error.is_null() && (is_rpc_error || is_not_ok))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_refusal_shows_that_nothing_changed() {
        use Dialect::{GraphQl, Plain, Push};
        for (statuses, dialect, body, fate) in [
            (&[200, 201, 204, 302, 303][..], Plain, "", "Accepted"),
            (&[301, 307, 308], Plain, "", "NotCarriedOut"),
            (&[400, 404, 429], Plain, "", "TurnedDown"),
            (&[500, 502, 504], Plain, "", "InDoubt"),
            (&[200], GraphQl, r#"{"errors":[{"message":"no"}]}"#, "TurnedDown"),
            (&[200], GraphQl, r#"{"data":{"a":null},"errors":[{"path":["a"]}]}"#, "TurnedDown"),
            (&[200], GraphQl, r#"{"data":null,"errors":[{"path":["a","id"]}]}"#, "InDoubt"),
            (&[200], GraphQl, r#"{"errors":[{"message":"Something went wrong"}]}"#, "InDoubt"),
            (&[200], GraphQl, r#"{"data":{"a":1,"b":null},"errors":[{}]}"#, "Accepted"),
            (&[200], GraphQl, r#"{"data":null,"errors":[]}"#, "Accepted"),
            (&[200], Plain, r#"{"errors":[{"row":3}],"imported":9}"#, "Accepted"),
            (&[200], Plain, r#"{"ok":false,"error":"channel_not_found"}"#, "TurnedDown"),
            (&[200], Plain, r#"{"ok":false,"error":"internal_error"}"#, "InDoubt"),
            (&[200], Plain, r#"{"id":7,"ok":false,"error":"a stored report"}"#, "Accepted"),
            (&[201], Plain, r#"{"ok":false,"error":"a stored report"}"#, "Accepted"),
            (&[200], Plain, r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32602}}"#, "TurnedDown"),
            (&[200], Push, "000eunpack ok\n001ang refs/heads/a hook\n", "TurnedDown"),
            (&[200], Push, "0014ok refs/heads/b\n001ang refs/heads/a hook\n", "Accepted"),
        ] {
            for &status in statuses {
                let (head, ()) =
                    hyper::Response::builder().status(status).body(()).unwrap().into_parts();
                let found = format!("{:?}", of_reply(&head, Some(body.as_bytes()), dialect));
                assert!(found.starts_with(fate), "{status} {body}: {found}");
            }
        }
    }
}
