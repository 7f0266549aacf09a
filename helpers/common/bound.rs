//! Keeps output within the supervisor's bound, which would otherwise cut the JSON in two.

use serde_json::{Value, json};

/// The registry's default for `max_output`.
const DEFAULT_BOUND: usize = 4000;
/// A text of this many characters is not cut further.
const MIN_TEXT: usize = 8;

/// The characters that may be printed. A tenth is kept back, since redaction can lengthen text.
pub fn room() -> usize {
    let bound = std::env::var("WARDSH_MAX_OUTPUT").ok().and_then(|text| text.parse().ok());
    bound.unwrap_or(DEFAULT_BOUND) / 10 * 9
}

/// At most `length` characters, the last of which marks a cut.
pub fn cut(text: &str, length: usize) -> String {
    if text.chars().nth(length).is_none() {
        return text.to_owned();
    }
    text.chars().take(length.saturating_sub(1)).chain(['…']).collect()
}

/// How many characters `value` prints as.
pub fn size(value: &Value) -> usize {
    value.to_string().chars().count()
}

/// Cuts the longest texts in `value` until it prints within `room`.
pub fn fit(mut value: Value, room: usize) -> Value {
    while let excess @ 1.. = size(&value).saturating_sub(room) {
        let Some(text) = longest_text(&mut value).filter(|text| text.chars().count() > MIN_TEXT)
        else {
            return json!({});
        };
        // A text loses at most half in each round, so that several texts share the loss. Escapes
        // also make the excess look larger than the number of characters that have to go.
        let length = text.chars().count();
        *text = cut(text, length - excess.min(length / 2));
    }
    value
}

fn longest_text(value: &mut Value) -> Option<&mut String> {
    let children: Vec<_> = match value {
        Value::String(text) => return Some(text),
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => return None,
    };
    children.into_iter().filter_map(longest_text).max_by_key(|text| text.chars().count())
}
