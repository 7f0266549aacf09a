//! Go's settings, which `go env -w` keeps in a file.

use super::reader::{Reader, assignments};

/// Each is a list of patterns of module paths, or one word.
const PLAIN: [&str; 6] =
    ["GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE", "GOTOOLCHAIN", "GOFLAGS"];

pub fn env(reader: &mut Reader) {
    let file = reader.variable("GOENV").map_or(reader.in_config("go/env"), str::to_owned);
    let settings = assignments(&reader.text(&file));
    let mut text = String::new();
    for key in ["GOPROXY", "GOSUMDB"].into_iter().chain(PLAIN) {
        let Some(value) = reader.variable(key).or(settings.get(key).map(String::as_str)) else {
            continue;
        };
        let kept = match key {
            "GOPROXY" => proxies(reader, value),
            "GOSUMDB" => checksum_database(reader, value),
            "GOFLAGS" => flags(value),
            _ if is_plain(value) => value.to_owned(),
            _ => String::new(),
        };
        if !kept.is_empty() {
            text += &format!("{key}={kept}\n");
        }
    }
    reader.give(".config/go/env", text, "");
}

/// A comma or a bar follows each but the last, and says when the next is tried.
fn proxies(reader: &mut Reader, list: &str) -> String {
    let mut kept = String::new();
    for entry in list.split_inclusive([',', '|']) {
        let (proxy, separator) = entry.split_at(entry.trim_end_matches([',', '|']).len());
        let proxy = match proxy.trim() {
            word @ ("direct" | "off") => Some(word.to_owned()),
            url if url.contains("://") => reader.url(url),
            bare => reader.url(&format!("https://{bare}")),
        };
        // With one left out, Go would fetch from the next, which the user may not want.
        let Some(proxy) = proxy else { return "off".into() };
        kept += &(proxy + separator);
    }
    kept
}

/// A name with its public key, and then perhaps a URL.
fn checksum_database(reader: &mut Reader, value: &str) -> String {
    let mut words = value.split_whitespace();
    let name = words.next().filter(|name| is_plain(name)).unwrap_or_default();
    match words.next().and_then(|url| reader.url(url)) {
        Some(url) => format!("{name} {url}"),
        None => name.to_owned(),
    }
}

/// Others, such as `-ldflags`, can have any text in them.
fn flags(value: &str) -> String {
    let is_kept = |flag: &&str| {
        ["-mod", "-trimpath", "-buildvcs", "-tags"].iter().any(|start| flag.starts_with(start))
    };
    value.split_whitespace().filter(is_kept).collect::<Vec<_>>().join(" ")
}

fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,*/+=".contains(c))
}
