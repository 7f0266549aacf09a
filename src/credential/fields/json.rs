//! JSON text, which may have comments and trailing commas. A number keeps its digits.

use jsonc_parser::tokens::Token;
use jsonc_parser::{JsonValue, ParseOptions, Scanner, ScannerOptions};

use super::entry::Entry;
use crate::credential::value::Value;

/// A value's name repeats all the names above it, so long names could take quadratic memory.
const MAX_NAME: usize = 1024;

const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// `None` if the text does not begin as JSON does.
pub fn parse(text: &[u8]) -> Option<Result<Vec<Entry>, String>> {
    let start = text.utf8_chunks().next()?.valid();
    if !begins_as_json(start) {
        return None;
    }
    if start.len() < text.len() {
        return Some(Err("it is JSON that is not saved as UTF-8".into()));
    }
    // The parser's own message is not used, since it may quote part of a value.
    let json = match jsonc_parser::parse_to_value(start, &OPTIONS) {
        Ok(json) => json?,
        Err(error) => {
            let place = format!("line {} column {}", error.line_display(), error.column_display());
            return Some(Err(format!("it is not valid JSON, at {place}")));
        }
    };
    let mut entries = Vec::new();
    flatten(String::new(), json, &mut entries);
    Some(Ok(entries))
}

/// Whether `text` opens an object or a list of objects, after any comments. Any other `[` opens an
/// INI section.
fn begins_as_json(text: &str) -> bool {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    loop {
        match scanner.scan() {
            Ok(Some(Token::OpenBrace)) => return true,
            Ok(Some(Token::OpenBracket | Token::CommentLine(_) | Token::CommentBlock(_))) => {}
            _ => return false,
        }
    }
}

/// Adds an entry for `json`, and one with a dotted name for each value inside it.
fn flatten(name: String, json: JsonValue, into: &mut Vec<Entry>) {
    if name.len() > MAX_NAME {
        return;
    }
    let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
    let text = match json {
        JsonValue::Null => return,
        JsonValue::String(text) => Some(text.into_owned()),
        JsonValue::Number(digits) => Some(digits.to_owned()),
        JsonValue::Boolean(_) => None,
        JsonValue::Object(object) => {
            for (key, json) in object {
                flatten(below(&key), json, into);
            }
            None
        }
        JsonValue::Array(array) => {
            for (index, json) in array.into_iter().enumerate() {
                flatten(below(&index.to_string()), json, into);
            }
            None
        }
    };
    let fault = text.is_none().then(|| "is neither a string nor a number".to_owned());
    into.push(Entry { name, value: Value::new(text.unwrap_or_default().into_bytes()), fault });
}
