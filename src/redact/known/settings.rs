//! Splits the lines of a sensitive file into names and values. It is lenient, since it does not
//! know the file's format and must get what it can from a malformed one.

use memchr::{memchr, memmem};

use crate::redact::text::bytes::mentions;

pub struct Setting<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
}

/// Each `"name": "value"` in a line, for JSON that is a list or that a strict parser rejects.
pub fn json_members(line: &[u8]) -> Vec<Setting<'_>> {
    let pieces: Vec<&[u8]> = line.split(|&byte| byte == b'"').collect();
    let members = pieces.array_windows().filter(|[_, between, _]| between.trim_ascii() == b":");
    members.map(|&[name, _, value]| Setting { name, value }).collect()
}

/// The setting in a line of dotenv, INI, TOML, YAML, `.npmrc` or XML, even if it is commented out.
/// `is_bare_value` says whether a line that ends in `=` is base64, and not a name with no value.
pub fn in_line(line: &[u8], is_bare_value: fn(&[u8]) -> bool) -> Option<Setting<'_>> {
    if let Some(element) = line.strip_prefix(b"<") {
        let (name, rest) = element.split_at(memchr(b'>', element)?);
        return Some(Setting { name, value: &rest[1..memchr(b'<', rest)?] });
    }
    let prefixes = ["export ", "- ", "# ", "#"].map(str::as_bytes);
    let line = prefixes.iter().find_map(|prefix| line.strip_prefix(*prefix)).unwrap_or(line);
    // A colon counts only before white space: `.npmrc` has `//host/:_authToken=…`.
    let separator =
        (0..line.len()).find(|&at| matches!(line[at..], [b'=', ..] | [b':', b' ' | b'\t', ..]))?;
    let name = unquote(line[..separator].trim_ascii());
    let value = line[separator + 1..].trim_ascii();

    let is_padding = !name.is_empty() && value.iter().all(|&byte| byte == b'=');
    if is_padding && is_bare_value(line) || mentions(name, "://") {
        return None;
    }
    Some(Setting { name, value: unquote(value) })
}

/// Each cell of a CSV or TSV file, under the name of its column. `None` if it has only one column.
pub fn in_table<'a>(lines: &[&'a [u8]]) -> Option<Vec<Setting<'a>>> {
    let separator_in = |line: &[u8]| line.iter().copied().find(|byte| b",;\t".contains(byte));
    // A title may stand above the header.
    let header = lines.iter().position(|line| separator_in(line).is_some())?;
    let separator = separator_in(lines[header])?;
    let names = cells(lines[header], separator);

    // What looks like a header may be the first row of values.
    let mut settings: Vec<_> = names.iter().map(|value| Setting { name: b"", value }).collect();
    for row in &lines[header + 1..] {
        for (column, value) in cells(row, separator).into_iter().enumerate() {
            settings.push(Setting { name: names.get(column).copied().unwrap_or_default(), value });
        }
    }
    Some(settings)
}

fn cells(row: &[u8], separator: u8) -> Vec<&[u8]> {
    // A line break inside a cell leaves a quote open. Quotes then mean nothing in this row.
    let has_paired_quotes = memchr::memchr_iter(b'"', row).count().is_multiple_of(2);
    let mut is_quoted = false;
    let cells = row.split(|&byte| {
        if has_paired_quotes && byte == b'"' {
            is_quoted = !is_quoted;
        }
        byte == separator && !is_quoted
    });
    cells.map(|cell| unquote(cell.trim_ascii())).collect()
}

/// What is between the quotes, or else what is before a comment.
pub fn unquote(value: &[u8]) -> &[u8] {
    if let [quote @ (b'"' | b'\''), rest @ ..] = value {
        let is_closing = |&at: &usize| rest[at] == *quote && !rest[..at].ends_with(b"\\");
        return (0..rest.len()).find(is_closing).map_or(value, |end| &rest[..end]);
    }
    value[..memmem::find(value, b" #").unwrap_or(value.len())].trim_ascii()
}
