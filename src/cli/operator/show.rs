//! Shows the agent's text to a person: it must not drive their terminal, nor hide anything from them.

use std::fmt::Write;
use std::time::SystemTime;

use serde_json::Value;

use crate::supervisor::{is_invisible, printable};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// On one line.
pub fn line(text: &str) -> String {
    printable(text, usize::MAX)
}

pub fn json(value: &Value) -> String {
    escaped(&format!("{value:#}\n"))
}

/// serde_json escapes only the first 32 controls.
pub fn escaped(json: &str) -> String {
    let mut text = String::new();
    for c in json.chars() {
        if c == '\n' || !is_invisible(c) {
            text.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(text, "\\u{unit:04x}");
        }
    }
    text
}

/// Each field after its path. Every line of a text is behind a bar, so none can pass for a field.
pub fn fields(path: &str, value: &Value) -> String {
    let inner = |name: &str, value| match path {
        "" => fields(name, value),
        _ => fields(&format!("{path}.{name}"), value),
    };
    match value {
        Value::Null => String::new(),
        Value::Object(all) => all.iter().map(|(name, value)| inner(name, value)).collect(),
        Value::Array(all) if all.iter().any(Value::is_object) => {
            (1..).zip(all).map(|(number, value)| inner(&number.to_string(), value)).collect()
        }
        Value::String(text) if text.contains('\n') => {
            let lines = text.split_terminator('\n').map(|text| format!("  | {}\n", line(text)));
            format!("{}\n{}", line(path), lines.collect::<String>())
        }
        Value::String(text) => format!("{:9} {}\n", line(path), line(text)),
        other => format!("{:9} {}\n", line(path), line(&other.to_string())),
    }
}

pub fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
