//! Tells a GraphQL query from a mutation. Both are a POST to the same path.

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;

use super::body::{Body, boxed};
use crate::gateway::error::Error;
use crate::registry::Effect;

const MAX_BODY: usize = 1 << 20;
const BLOCK_QUOTE: &str = r#"""""#;

/// Reads the whole body. Returns the request's effect, and the body to send.
pub async fn classify(head: &mut Parts, body: Body) -> Result<(Effect, Body), Error> {
    let Ok(body) = Limited::new(body, MAX_BODY).collect().await else {
        return Err(Error::Refused("a GraphQL request may have at most 1 MiB".into()));
    };
    let body = body.to_bytes();
    let (effect, body) = match only_queries(&body) {
        Some(rewritten) => (Effect::Read, Bytes::from(rewritten)),
        None => (Effect::Write, body),
    };
    head.headers.remove(header::TRANSFER_ENCODING);
    head.headers.insert(header::CONTENT_LENGTH, body.len().into());
    // With another type, the host could read the same bytes as a form.
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok((effect, boxed(Full::new(body))))
}

/// If `body` has only queries, returns it written anew, so that the host reads what we have read.
pub fn only_queries(body: &[u8]) -> Option<Vec<u8>> {
    let mut request: serde_json::Map<_, _> = serde_json::from_slice(body).ok()?;
    // Any other field could name a stored operation.
    request.retain(|name, _| ["query", "variables", "operationName"].contains(&name.as_str()));
    if !has_only_queries(request.get("query")?.as_str()?) {
        return None;
    }
    serde_json::to_vec(&request).ok()
}

/// The fields that are given arguments, if `body` is a GraphQL request. Neither an alias nor a
/// fragment hides one.
pub fn called_fields(body: &[u8]) -> Vec<String> {
    let request: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let requests = request.as_array().map_or(std::slice::from_ref(&request), Vec::as_slice);
    let mut fields = Vec::new();
    for mut rest in requests.iter().filter_map(|request| request["query"].as_str()) {
        let mut previous = "";
        let mut depth = 0usize;
        while let Some(length) = token_len(rest) {
            let token = &rest[..length];
            rest = &rest[length..];
            match token {
                "{" => depth += 1,
                "}" => depth = depth.saturating_sub(1),
                "(" if depth > 0 => fields.push(previous.to_owned()),
                _ => {}
            }
            if token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
                previous = token;
            }
        }
    }
    fields
}

/// An operation's keyword stands outside all braces, strings and comments. A document with an
/// unclosed string or a stray `}` could be read in another way, and does not pass.
fn has_only_queries(document: &str) -> bool {
    let mut rest = document;
    let mut depth = 0usize;
    while !rest.is_empty() {
        let Some(length) = token_len(rest) else { return false };
        let token = &rest[..length];
        rest = &rest[length..];
        match token {
            "{" => depth += 1,
            "}" if depth == 0 => return false,
            "}" => depth -= 1,
            _ if depth > 0 || token.starts_with(['#', '"']) => {}
            // A number may run into the keyword.
            _ if token.ends_with("mutation") || token.ends_with("subscription") => return false,
            _ => {}
        }
    }
    true
}

/// The length of the comment, string, word or other character at the start of `text`.
fn token_len(text: &str) -> Option<usize> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match text.chars().next()? {
        '#' => Some(text.find(['\n', '\r']).unwrap_or(text.len())),
        '"' if text.starts_with(BLOCK_QUOTE) => string_len(text, BLOCK_QUOTE, &[r#"\""""#]),
        '"' => string_len(text, "\"", &[r"\\", r#"\""#]),
        first if is_word(first) => Some(text.find(|c| !is_word(c)).unwrap_or(text.len())),
        other => Some(other.len_utf8()),
    }
}

/// The length of the string that `text` opens with `quote`. `None` if it is never closed.
fn string_len(text: &str, quote: &str, escapes: &[&str]) -> Option<usize> {
    let mut at = quote.len();
    while !text[at..].starts_with(quote) {
        at += match escapes.iter().find(|escape| text[at..].starts_with(**escape)) {
            Some(escape) => escape.len(),
            None => text[at..].chars().next()?.len_utf8(),
        };
    }
    Some(at + quote.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_called_field_is_found_behind_an_alias_a_comment_or_a_fragment() {
        let document = "mutation deleteIt($a: ID) { x: one #(\n (s: \"no(\") { id } ...F } \
            fragment F on Mutation { two,(a: $a) }";
        let body = serde_json::json!({ "query": document }).to_string();
        assert_eq!(called_fields(body.as_bytes()), ["one", "two"]);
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
