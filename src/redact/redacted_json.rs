//! JSON for the agent. Its strings are redacted one by one, so that it always stays valid.

use serde_json::Value;

use super::redacted::Redacted;

const ELLIPSIS: &str = "…";

/// A JSON value in which every string, and every key, has been through the redactor.
#[derive(Clone)]
pub struct RedactedJson(Value);

impl RedactedJson {
    pub(super) fn new(value: Value, redact: &impl Fn(&str) -> Redacted) -> Self {
        Self(redact_strings(value, redact))
    }

    pub fn into_value(self) -> Value {
        self.0
    }

    /// Sets one field of an object. Any other kind of value has no fields, and stays as it is.
    pub fn set_field(&mut self, key: &'static str, text: Redacted) {
        if let Value::Object(fields) = &mut self.0 {
            fields.insert(key.to_owned(), into_string(text).into());
        }
    }

    /// Cuts every string to `max_characters`, and every list to a tenth as many items.
    pub fn shorten(&mut self, max_characters: usize) {
        shorten(&mut self.0, max_characters);
    }

    /// The value on one line, with its line ending.
    pub fn to_line(&self) -> Redacted {
        Redacted::new(format!("{}\n", self.0).into_bytes())
    }

    /// The value indented over many lines, with a final line ending.
    pub fn to_pretty(&self) -> Redacted {
        Redacted::new(format!("{:#}\n", self.0).into_bytes())
    }
}

fn into_string(text: Redacted) -> String {
    String::from_utf8_lossy(text.bytes()).into_owned()
}

fn redact_strings(value: Value, redact: &impl Fn(&str) -> Redacted) -> Value {
    match value {
        Value::String(text) => into_string(redact(&text)).into(),
        Value::Array(items) => items.into_iter().map(|item| redact_strings(item, redact)).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, field)| (into_string(redact(&key)), redact_strings(field, redact)))
            .collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => value,
    }
}

fn shorten(value: &mut Value, max_characters: usize) {
    match value {
        Value::String(text) => {
            if let Some((end, _)) = text.char_indices().nth(max_characters) {
                text.replace_range(end.., ELLIPSIS);
            }
        }
        Value::Array(items) => {
            let max_items = max_characters / 10;
            if items.len() > max_items {
                items.truncate(max_items);
                items.push(ELLIPSIS.into());
            }
            for item in items {
                shorten(item, max_characters);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                shorten(field, max_characters);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
