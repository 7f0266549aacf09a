//! What dotenv and INI text share: lines, quotes and comments.

use crate::credential::value::Value;

/// Editors on Windows begin a UTF-8 file with a byte order mark.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// `text` with `\n` for each line ending, inside quotes too.
pub fn with_unix_newlines(text: &[u8]) -> Value {
    let mut unix = Vec::with_capacity(text.len());
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'\r' if text.get(at + 1) == Some(&b'\n') => {}
            b'\r' => unix.push(b'\n'),
            _ => unix.push(byte),
        }
    }
    Value::new(unix)
}

pub struct Line<'a> {
    pub number: usize,
    pub indent: usize,
    /// The line without its indentation.
    pub text: &'a [u8],
    /// From the same start up to the end of the file, since a quoted value may have several lines.
    pub onward: &'a [u8],
}

pub fn lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let mut start = 0;
    text.split(|&byte| byte == b'\n').zip(1..).map(move |(line, number)| {
        let indent = line.len() - trim_start(line).len();
        let onward = &text[start + indent..];
        start += line.len() + 1;
        Line { number, indent, text: &line[indent..], onward }
    })
}

/// This trims Unicode's white space too, such as the no-break space that comes with a pasted value.
fn trim_start(text: &[u8]) -> &[u8] {
    str::from_utf8(text).map_or(text.trim_ascii_start(), |text| text.trim_start().as_bytes())
}

pub fn trim(text: &[u8]) -> &[u8] {
    str::from_utf8(text).map_or(text.trim_ascii(), |text| text.trim().as_bytes())
}

/// A value that has no quotes, without its comment. A `#` begins a comment only after white space,
/// so that a password may have one.
pub fn unquoted(text: &[u8]) -> &[u8] {
    let comment = text.windows(2).position(|pair| pair == b" #" || pair == b"\t#");
    trim(&text[..comment.unwrap_or(text.len())])
}

pub struct Quoted<'a> {
    pub value: Value,
    /// How many line endings lie between the quotes.
    pub newlines: usize,
    /// The rest of the closing quote's line.
    pub after: &'a [u8],
}

impl<'a> Line<'a> {
    /// The text after the byte at `delimiter`, and after any white space.
    pub fn value_text(&self, delimiter: usize) -> &'a [u8] {
        trim_start(&self.text[delimiter + 1..])
    }

    /// `None` unless the value opens with a quote that is closed.
    pub fn quoted(&self, delimiter: usize) -> Option<Quoted<'a>> {
        let start = self.text.len() - self.value_text(delimiter).len();
        let (&quote, inside) = self.onward[start..].split_first()?;
        if !b"\"'`".contains(&quote) {
            return None;
        }
        let mut end = 0;
        while *inside.get(end)? != quote {
            end += if inside[end] == b'\\' && quote != b'`' { 2 } else { 1 };
        }
        let after = &inside[end + 1..];
        Some(Quoted {
            value: unescape(&inside[..end], quote),
            newlines: memchr::memchr_iter(b'\n', &inside[..end]).count(),
            after: trim(&after[..memchr::memchr(b'\n', after).unwrap_or(after.len())]),
        })
    }
}

/// The escapes are python-dotenv's. A backslash before any other character stays.
fn unescape(text: &[u8], quote: u8) -> Value {
    let meaning = |escaped: u8| match (quote, escaped) {
        (b'"' | b'\'', b'\\' | b'\'') | (b'"', b'"') => Some(escaped),
        (b'"', b'a') => Some(0x07),
        (b'"', b'b') => Some(0x08),
        (b'"', b'f') => Some(0x0c),
        (b'"', b'n') => Some(b'\n'),
        (b'"', b'r') => Some(b'\r'),
        (b'"', b't') => Some(b'\t'),
        (b'"', b'v') => Some(0x0b),
        _ => None,
    };
    let mut value = Vec::with_capacity(text.len());
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        match text.get(at + 1).and_then(|&next| meaning(next)) {
            Some(meant) if byte == b'\\' => {
                value.push(meant);
                at += 2;
            }
            _ => {
                value.push(byte);
                at += 1;
            }
        }
    }
    Value::new(value)
}
