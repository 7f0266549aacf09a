//! A body as a person or an agent can read it: JSON as JSON, and a form's parts by name.
//!
//! A person approves what is shown here, so a form that would leave something out is not used.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::bytes::Regex;
use serde_json::{Map, Value, json};

use super::parts::Part;

/// A number with more digits may be rounded when it is parsed.
const EXACT_DIGITS: usize = 15;

static JSON_SCALAR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)"(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("valid"));
static DISPOSITION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"(?i-u)^content-disposition: *form-data; *name="([^"]*)"(?:; *filename="([^"]*)")?$"#;
    Regex::new(pattern).expect("valid")
});

pub fn body(whole: &Part, media_type: &str) -> Value {
    match text(whole) {
        None => size_and_hash(whole),
        Some("") => Value::Null,
        Some(text) => exact_json(text)
            .or_else(|| form(text).filter(|_| media_type == "application/x-www-form-urlencoded"))
            .unwrap_or_else(|| text.into()),
    }
}

pub fn multipart(parts: &[Part]) -> Value {
    by_name(parts.iter().map(part))
}

/// A plain field is its text. Any other part is an object, with its headers.
fn part(part: &Part) -> (String, Value) {
    let mut name = None;
    let mut about = Vec::new();
    for line in String::from_utf8_lossy(&part.head).trim().split("\r\n") {
        if let Some(found) = DISPOSITION.captures(line.as_bytes()).filter(|_| name.is_none()) {
            let group = |at| Some(String::from_utf8_lossy(found.get(at)?.as_bytes()).into_owned());
            name = group(1);
            about.extend(group(2).map(|file| ("filename".to_owned(), file.into())));
        } else {
            let (header, value) = line.split_once(':').unwrap_or((line, ""));
            about.push((header.to_lowercase(), value.trim().into()));
        }
    }
    let value = match text(part) {
        Some(text) if about.is_empty() => text.into(),
        Some(text) => by_name(about.into_iter().chain([("text".into(), text.into())])),
        None => by_name(about.into_iter().chain(measures(part))),
    };
    (name.unwrap_or_default(), value)
}

fn text(part: &Part) -> Option<&str> {
    str::from_utf8(part.content.as_ref()?).ok().filter(|text| !text.contains('\0'))
}

/// Protobuf, as kubectl sends, is mostly text. A person can read that if the rest is spelt out.
fn size_and_hash(part: &Part) -> Value {
    let mut shown = by_name(measures(part));
    let is_mostly_text = |bytes: &&Vec<u8>| {
        2 * bytes.iter().filter(|byte| byte.is_ascii_graphic()).count() > bytes.len()
    };
    if let Some(bytes) = part.content.as_ref().filter(is_mostly_text) {
        shown["escaped"] = bytes.escape_ascii().to_string().into();
    }
    shown
}

fn measures(part: &Part) -> [(String, Value); 2] {
    [("bytes".into(), json!(part.size)), ("sha256".into(), json!(hex::encode(part.sha256)))]
}

/// `None` if parsing drops a key that comes twice, or rounds a number.
fn exact_json(text: &str) -> Option<Value> {
    let value: Value = serde_json::from_str(text).ok()?;
    if !value.is_object() && !value.is_array() {
        return None;
    }
    let again = value.to_string();
    let mut written = JSON_SCALAR.find_iter(again.as_bytes());
    let mut given = JSON_SCALAR.find_iter(text.as_bytes()).map(|found| found.as_bytes());
    let is_kept = |given: &[u8]| {
        written.next().is_some_and(|written| {
            given.starts_with(b"\"") || given.len() <= EXACT_DIGITS || given == written.as_bytes()
        })
    };
    given.all(is_kept).then_some(value)
}

fn form(text: &str) -> Option<Value> {
    let decode = |text: &str| {
        Some(percent_decode_str(&text.replace('+', " ")).decode_utf8().ok()?.into_owned())
    };
    let field = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        Some((decode(name)?, decode(value)?.into()))
    };
    text.split('&').map(field).collect::<Option<Vec<_>>>().map(by_name)
}

/// A name that comes more than once gets a list. No value is a list itself.
pub fn by_name(fields: impl IntoIterator<Item = (String, Value)>) -> Value {
    let mut all = Map::new();
    for (name, value) in fields {
        match all.get_mut(&name) {
            None => drop(all.insert(name, value)),
            Some(Value::Array(list)) => list.push(value),
            Some(first) => *first = Value::Array(vec![first.take(), value]),
        }
    }
    all.into()
}

#[cfg(test)]
mod tests {
    use super::super::parts::{read_multipart, read_whole};
    use super::*;

    #[test]
    fn a_body_is_shown_in_the_clearest_form_that_leaves_nothing_out() {
        let as_text = [r#"{"a":1,"a":2}"#, "[12345678901234567890123]", "7", "a", "a=%ff"];
        let cases = [
            (
                r#"{"a": [9.90, "\u00e9\""], "b": 9007199254740993}"#,
                json!({ "a": [9.9, "é\""], "b": 9007199254740993u64 }),
            ),
            ("a=1+2&b=%26&a=3", json!({ "a": ["1 2", "3"], "b": "&" })),
            ("", Value::Null),
        ];
        for (sent, shown) in cases.into_iter().chain(as_text.map(|text| (text, text.into()))) {
            let whole = read_whole(sent.as_bytes()).unwrap();
            assert_eq!(body(&whole, "application/x-www-form-urlencoded"), shown, "{sent}");
        }
        assert_eq!(body(&read_whole(&b"k8s\0a: 1"[..]).unwrap(), "")["escaped"], "k8s\\x00a: 1");
        for sent in [vec![b'a'; (1 << 20) + 1], vec![0xff], vec![0]] {
            assert_eq!(body(&read_whole(&sent[..]).unwrap(), "")["bytes"], sent.len());
        }
    }

    #[test]
    fn a_forms_parts_go_by_name_and_nothing_hides_between_them() {
        let form = "--B\nContent-Disposition: form-data; name=\"a\"\n\n1 --B\n\
            --B\nContent-Disposition: form-data; name=\"f\"; filename=\"n\"\nContent-Type: x/y\n\n\n\
            --B--\n"
            .replace('\n', "\r\n");
        let read = |text: &str| read_multipart(text.as_bytes(), "B").unwrap();
        assert_eq!(
            multipart(&read(&form).unwrap()),
            json!({ "a": "1 --B", "f": { "filename": "n", "content-type": "x/y", "text": "" } })
        );
        for odd in [format!("x\r\n{form}"), format!("{form}x"), form.replace("--B--", "--B")] {
            assert!(read(&odd).is_none(), "{odd}");
        }
    }
}
