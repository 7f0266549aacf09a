//! The proxy's rules, as pure functions: nothing here opens a socket.
#![no_main]

use std::net::Ipv4Addr;

use wardsh::gateway::dns;
use wardsh::gateway::http::{Verdict, classify, only_queries};
use wardsh::policy::{WireRules, metadata};
use wardsh::registry::Host;

const MADE_UP: Ipv4Addr = Ipv4Addr::new(127, 128, 0, 1);

fn look_up(query: &[u8]) {
    let resolve = |name: &str| {
        assert!(name.bytes().all(|byte| byte.is_ascii_graphic()), "it is shown in a notice");
        (name == "a.localhost").then_some(MADE_UP)
    };
    let Some(reply) = dns::answer(query, resolve) else { return };
    let has_record = reply[7] == 1;
    let question = &reply[12..reply.len() - if has_record { 16 } else { 0 }];
    assert!(reply[..2] == query[..2] && query[12..].starts_with(question));
    let is_declared = question.to_ascii_lowercase().starts_with(b"\x01a\x09localhost\0");
    assert_eq!(reply[3] & 15 == 0, is_declared);
    assert!(!has_record || is_declared && reply.ends_with(&MADE_UP.octets()));
}

fn declared(text: &str) -> Option<Host> {
    text.parse().ok()
}

fn host(text: &str, name: &str) {
    let Some(host) = declared(text) else { return };
    assert_eq!(declared(&host.to_string()).as_ref(), Some(&host));
    let labels = |name| str::rsplit(name, '.').collect::<Vec<_>>();
    let (ours, theirs) = (labels(&host.name), labels(name));
    let is_covered = match ours.split_last() {
        Some((&"*", domain)) => {
            theirs.strip_prefix(domain).is_some_and(|l| !matches!(l, [] | [""]))
        }
        _ => ours == theirs,
    };
    assert_eq!(host.covers(name), is_covered);
}

fn address(octets: [u8; 4], argument: &str) {
    let (v4, [a, b, c, d]) = (Ipv4Addr::from(octets), octets);
    let number = v4.to_bits();
    for spelling in [
        format!("{v4}.:80"),
        format!("{number}"),
        format!("u:p@{number:#x}"),
        format!("0{a:o}.{b:#x}.{c}.0{d:o}"),
        format!("{a}.{}", number & 0xff_ffff),
        format!("[{}]", v4.to_ipv6_mapped()),
    ] {
        let is_named = metadata::named_in(&format!("http://{spelling}/"), false).is_some();
        assert_eq!(is_named, metadata::is_metadata(v4.into()), "{spelling}");
    }
    let [strict, bare] = [false, true].map(|bare| metadata::named_in(argument, bare));
    assert!(strict.is_none() || strict == bare);
}

fn request(method: &str, target: &str) {
    let Ok(request) = hyper::Request::builder().method(method).uri(target).body(()) else { return };
    let rules = WireRules {
        read_posts: vec!["*/pack".into()],
        graphql: vec!["/graphql".into()],
        ..WireRules::default()
    };
    let (head, ()) = request.into_parts();
    let verdict = classify(&head, &rules);
    if verdict == Verdict::Change
        || ["GET", "HEAD", "OPTIONS", "PROPFIND", "REPORT"].contains(&method)
    {
        return;
    }
    // As a server would see it.
    let path = percent_encoding::percent_decode_str(head.uri.path()).decode_utf8_lossy();
    assert!(method == "POST" && head.uri.query().is_none() && !path.contains(".."));
    assert!(if verdict == Verdict::GraphQl { path == "/graphql" } else { path.ends_with("/pack") });
}

fn graphql(document: &str) {
    let judge = |document: &str| {
        let body = serde_json::json!({ "query": document, "id": 1 }).to_string();
        only_queries(body.as_bytes())
    };
    if let Some(sent) = judge(document) {
        assert_eq!(sent, serde_json::json!({ "query": document }).to_string().as_bytes());
    }
    // Whatever a comment or a string holds, it neither hides a mutation nor passes for one.
    let string = serde_json::to_string(document).unwrap();
    let comment = document.replace(['\n', '\r'], " ");
    let block = document.replace(r#"""""#, r#"\""""#);
    let query = format!("#{comment}\n{{ a(x: {string}, y: \"\"\" {block} \"\"\") }}");
    assert!(judge(&query).is_some() && judge(&format!("{query}mutation{{b}}")).is_none());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let (first, second) = text.split_once(' ').unwrap_or((&text, ""));
    look_up(input);
    host(first, second);
    address(input.first_chunk().copied().unwrap_or_default(), &text);
    request(first, second);
    graphql(&text);
});
