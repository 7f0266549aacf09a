//! Hides a secret that was pasted into the registry, before its lines are quoted in an error.

use std::ops::Range;

use toml::de::DeTable;

const CREDENTIAL_KEYS: [&str; 7] = ["env", "file", "command", "key", "section", "cache", "timeout"];

/// `text` with stars for each string under `credentials` that is not the value of a known key.
/// Someone has probably pasted the secret itself there. Every other byte keeps its place.
pub fn without_pasted_values(text: &str) -> String {
    let star = |byte: u8| if b"\n\"'".contains(&byte) { char::from(byte) } else { '*' };
    let mut hidden = text.to_owned();
    for span in stray_strings(text) {
        if let Some(string) = hidden.get(span.clone()) {
            let stars: String = string.bytes().map(star).collect();
            hidden.replace_range(span, &stars);
        }
    }
    hidden
}

fn stray_strings(text: &str) -> Vec<Range<usize>> {
    let (root, _errors) = DeTable::parse_recoverable(text);
    let credentials = root.get_ref().get("credentials").and_then(|all| all.get_ref().as_table());
    let Some(credentials) = credentials else { return Vec::new() };
    let mut spans = Vec::new();
    for credential in credentials.values() {
        if credential.get_ref().is_str() {
            spans.push(credential.span());
        }
        for (key, value) in credential.get_ref().as_table().into_iter().flatten() {
            if value.get_ref().is_str() && !CREDENTIAL_KEYS.contains(&key.get_ref().as_ref()) {
                spans.push(value.span());
            }
        }
    }
    spans
}
