//! The readers of a changing request and of its reply: pushes, forms, JSON and GraphQL.
#![no_main]

use serde_json::json;
use wardsh::gateway::checkpoint::{Change, Fate, Shown};
use wardsh::gateway::http::{Context, Dialect, describe, of_reply};

const BOUNDARIES: [&str; 2] = ["first-boundary", "other"];

fn change(target: &str, content_type: &str, body: &[u8]) -> Change {
    let request = hyper::Request::post(target).header("content-type", content_type);
    let (head, ()) = request.body(()).unwrap().into_parts();
    let context = Context {
        origin: "https://a.test".into(),
        credential_headers: vec!["authorization".into()],
        is_kubernetes: target.starts_with("/apis"),
    };
    describe(&head, body, body.len() as u64, &context).unwrap()
}

/// What is taken for a push names no other ref than those that were read.
fn push(body: &[u8]) {
    let Shown::Push { updates, .. } = change("/r/git-receive-pack", "", body).body else { return };
    let mut rest = body;
    let mut names = Vec::new();
    while !rest.starts_with(b"0000") {
        let length = usize::from_str_radix(str::from_utf8(&rest[..4]).unwrap(), 16).unwrap();
        let command = rest[4..length].split(|&byte| byte == 0 || byte == b'\n').next().unwrap();
        names.extend(command.splitn(3, |&byte| byte == b' ').nth(2));
        rest = &rest[length..];
    }
    assert!(updates.iter().map(|update| update.name.as_bytes()).eq(names));
}

/// A form's boundary never counts, and its content always does.
fn form(text: &str) {
    let wrap = |boundary: &str, text: &str| {
        let head = "Content-Disposition: form-data; name=\"f\"";
        let body = format!("--{boundary}\r\n{head}\r\n\r\n{text}\r\n--{boundary}--\r\n");
        change("/", &format!("multipart/form-data; boundary={boundary}"), body.as_bytes())
    };
    let [first, second] = BOUNDARIES.map(|boundary| wrap(boundary, text));
    if BOUNDARIES
        .iter()
        .all(|boundary| !format!("\r\n{text}").contains(&format!("\r\n--{boundary}")))
    {
        assert_eq!(first.exact, second.exact);
        let Shown::Value(shown) = &first.body else { panic!("it is no push") };
        assert!(text.contains('\0') || *shown == json!({ "f": text }));
    }
    assert_ne!(first.exact, wrap(BOUNDARIES[0], &format!("{text}x")).exact);
}

fn reply(body: &[u8]) {
    for dialect in [Dialect::Plain, Dialect::GraphQl, Dialect::Push] {
        let (head, ()) = hyper::Response::new(()).into_parts();
        let is_error = memchr::memmem::find(body, b"error").is_some() || body.contains(&b'\\');
        match of_reply(&head, Some(body), dialect) {
            Fate::Accepted(_) => {}
            _ => assert!(is_error || dialect == Dialect::Push),
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let has_mask = text.contains("[REDACTED:");
    for content_type in ["application/x-www-form-urlencoded", "multipart/form-data; boundary=other"]
    {
        assert!(change("/apis/a", content_type, input).has_mask || !has_mask);
    }
    change("/graphql", "", json!({ "query": text }).to_string().as_bytes());
    push(input);
    form(&text);
    reply(input);
});
