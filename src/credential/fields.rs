//! Splits dotenv, INI or JSON text into named values.
//!
//! dotenvy would expand `$NAME` inside a password, and quote the line in its errors.

use zeroize::Zeroize;

use super::{BOM, Value};

/// A malformed entry is left out. Nested JSON gets dotted names, as in `Credentials.AccessKeyId`.
pub fn parse(text: &[u8]) -> Vec<(String, Value)> {
    let mut rest = text.strip_prefix(BOM).unwrap_or(text).trim_ascii_start();
    let mut fields = Vec::new();
    if rest.starts_with(b"{") {
        serde_json::from_slice(rest)
            .into_iter()
            .for_each(|json| flatten(String::new(), json, &mut fields));
        return fields;
    }
    while !rest.is_empty() {
        let mut used = line_length(rest);
        if let Some(equals) =
            memchr::memchr(b'=', &rest[..used]).filter(|_| !rest.starts_with(b"#"))
        {
            let name =
                rest[..equals].strip_prefix(b"export ").unwrap_or(&rest[..equals]).trim_ascii();
            if let Some((value, length)) = value(&rest[equals + 1..]) {
                fields.push((String::from_utf8_lossy(name).into_owned(), value));
                used = equals + 1 + length;
                used += line_length(&rest[used..]);
            }
        }
        rest = rest[used..].trim_ascii_start();
    }
    fields
}

fn line_length(text: &[u8]) -> usize {
    memchr::memchr(b'\n', text).unwrap_or(text.len())
}

/// The value at the start of `text`, and how much of `text` it takes up.
fn value(text: &[u8]) -> Option<(Value, usize)> {
    let line = &text[..line_length(text)];
    let start = line.len() - line.trim_ascii_start().len();
    let Some(&quote) = line.get(start).filter(|byte| b"\"'`".contains(byte)) else {
        let comment = line.windows(2).position(|pair| pair == b" #" || pair == b"\t#");
        return Some((
            Value::new(line[..comment.unwrap_or(line.len())].trim_ascii().to_vec()),
            line.len(),
        ));
    };
    let mut value = Value::new(Vec::with_capacity(text.len().min(8192)));
    let mut bytes = text.iter().copied().enumerate().skip(start + 1).peekable();
    while let Some((at, byte)) = bytes.next() {
        match (byte, bytes.peek().map(|(_, next)| *next)) {
            _ if byte == quote => return Some((value, at + 1)),
            (b'\r', Some(b'\n')) => {}
            (b'\\', Some(next @ (b'n' | b'"' | b'\\' | b'$'))) if quote == b'"' => {
                value.0.push(if next == b'n' { b'\n' } else { next });
                bytes.next();
            }
            _ => value.0.push(byte),
        }
    }
    None
}

fn flatten(name: String, json: serde_json::Value, into: &mut Vec<(String, Value)>) {
    let below = |key: String| if name.is_empty() { key } else { format!("{name}.{key}") };
    match json {
        serde_json::Value::String(text) => into.push((name, Value::new(text.into_bytes()))),
        serde_json::Value::Number(number) => {
            into.push((name, Value::new(number.to_string().into_bytes())))
        }
        serde_json::Value::Object(map) => {
            map.into_iter().for_each(|(key, json)| flatten(below(key), json, into))
        }
        serde_json::Value::Array(list) => list
            .into_iter()
            .enumerate()
            .for_each(|(n, json)| flatten(below(n.to_string()), json, into)),
        _ => {}
    }
}

/// Named values as one JSON text.
pub(super) fn join(fields: &[(&String, Value)]) -> Value {
    let mut object: std::collections::BTreeMap<_, _> = fields
        .iter()
        .map(|(name, value)| (name, String::from_utf8_lossy(value.expose()).into_owned()))
        .collect();
    let mut text = Value::new(Vec::with_capacity(
        fields.iter().map(|(name, value)| name.len() + 2 * value.0.len() + 8).sum(),
    ));
    let _ = serde_json::to_writer(&mut *text.0, &object);
    object.values_mut().for_each(Zeroize::zeroize);
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_gives_the_same_value_however_it_was_saved() {
        let cases = [
            ("K=a$b#c", Some("a$b#c")),
            ("\u{feff}K=v\r\n", Some("v")),
            ("# K=old\nexport K = v # note\n", Some("v")),
            ("K=1\nK=2", Some("2")),
            ("K='a \\n #b' # note", Some("a \\n #b")),
            ("K=\"a\\n\\\"b\"", Some("a\n\"b")),
            ("J=\"x\r\nK=inside\"\r\nK=\"one\r\ntwo\"\r\n", Some("one\ntwo")),
            ("[default]\nK = пароль\n", Some("пароль")),
            ("{\"K\": \"a\\/b\"}", Some("a/b")),
            ("K=\"never closed\n", None),
            ("KK=v", None),
        ];
        for (text, expected) in cases {
            let found = super::parse(text.as_bytes()).into_iter().rfind(|(name, _)| name == "K");
            assert_eq!(
                found.as_ref().map(|(_, value)| value.expose()),
                expected.map(str::as_bytes),
                "{text:?}"
            );
        }
    }
}
