//! Splits dotenv, INI or JSON text into named values. docs/credentials.md has the rules.
//!
//! dotenvy would expand `$NAME` inside a password, and quote the line in its errors.

pub mod dotenv;
pub mod ini;
pub mod json;
mod text;

use super::Value;

pub struct Entry {
    pub name: String,
    pub value: Value,
    /// Why `value` must not be given to a tool. It is then a best guess, for the redactor.
    pub fault: Option<String>,
}

/// Every value of dotenv or JSON text, for the redactor. A malformed line hides no other, and
/// gives what can be made of it. Nested JSON gets dotted names, as in `Credentials.AccessKeyId`.
pub fn parse(text: &[u8]) -> Vec<(String, Value)> {
    let text = text.strip_prefix(super::BOM).unwrap_or(text);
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
            let found = super::parse(text.as_bytes());
            let is_wanted =
                |(name, value): &(String, super::Value)| name == "K" && value.expose() == b"value";
            assert!(found.iter().any(is_wanted), "{text:?}");
        }
    }
}
