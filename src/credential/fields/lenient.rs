//! Gets every value out of a text, for the redactor, which has no use for an error.

use super::text::without_bom;
use super::{dotenv, json};
use crate::credential::value::Value;

/// Every value of dotenv or JSON text. A malformed line hides no other, and gives what can be made
/// of it. Nested JSON gets dotted names, as in `Credentials.AccessKeyId`.
pub fn parse(text: &[u8]) -> Vec<(String, Value)> {
    let text = without_bom(text);
    let entries = match json::parse(text) {
        Some(Ok(entries)) => entries,
        // A dotenv file may begin with a template's `{{`. Lines of broken JSON are left out.
        Some(Err(_)) => {
            let mut entries = dotenv::as_written(text);
            entries.retain(|entry| dotenv::is_plain_name(entry.name.as_bytes()));
            entries
        }
        None => dotenv::as_written(text),
    };
    entries.into_iter().map(|entry| (entry.name, entry.value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_redactor_gets_every_value_whatever_is_malformed() {
        for text in [
            "A=\"never closed\nK=value\n",
            "A=\"never closed\nK=value\nB=\"b\"\n",
            "K=\"value\nB=1",
            "K='value';",
            "nonsense\n[one]\nK=value\n[two]\nK=other",
            "A=${UNSET}\nK=value",
            "{{ header }}\nK=value",
            "\u{feff}{\"K\": \"value\"} // note",
            "outer:\n  K: value",
        ] {
            let found = parse(text.as_bytes());
            let is_wanted =
                |(name, value): &(String, Value)| name == "K" && value.expose() == b"value";
            assert!(found.iter().any(is_wanted), "{text:?}");
        }
    }
}
