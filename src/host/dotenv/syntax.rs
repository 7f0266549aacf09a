//! Splits a dotenv file into its values and the text around them, by their places in the file.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Value,
    /// The value of an assignment that is commented out.
    CommentedValue,
    Comment,
    /// A line that no dotenv parser would take.
    Stray,
}

pub struct Item<'a> {
    pub role: Role,
    /// Empty unless it is a value.
    pub key: &'a str,
    /// Without its quotes.
    pub range: Range<usize>,
    pub quote: Option<char>,
}

/// In the order of the text.
pub fn items(text: &str) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    let mut start = text.len() - text.trim_start_matches('\u{feff}').len();
    while start < text.len() {
        let mut end = line_end(text, start);
        let line = text[start..end].trim_start();
        let is_comment = line.starts_with('#');
        let body = line.trim_start_matches(|c: char| c == '#' || c.is_whitespace());
        let mut rest = end - body.len();
        let mut role = if is_comment { Role::Comment } else { Role::Stray };
        if let Some((key, value)) = assignment(body) {
            let limit = if is_comment { end } else { text.len() };
            let (range, quote) = value_at(&text[..limit], end - value.len());
            rest = range.end + usize::from(quote.is_some());
            end = line_end(text, rest);
            items.push(Item {
                role: if is_comment { Role::CommentedValue } else { Role::Value },
                key,
                range,
                quote,
            });
            let has_comment = is_comment || text[rest..end].trim_start().starts_with('#');
            role = if has_comment { Role::Comment } else { Role::Stray };
        }
        let range = trimmed(text, rest..end);
        if !range.is_empty() {
            items.push(Item { role, key: "", range, quote: None });
        }
        start = end + 1;
    }
    items
}

fn line_end(text: &str, from: usize) -> usize {
    text[from..].find(['\n', '\r']).map_or(text.len(), |length| from + length)
}

fn trimmed(text: &str, range: Range<usize>) -> Range<usize> {
    let part = text[range.clone()].trim_start();
    let start = range.end - part.len();
    start..start + part.trim_end().len()
}

/// The key, and the rest of the line after `=` or `: `.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = line
        .strip_prefix("export")
        .filter(|rest| rest.starts_with([' ', '\t']))
        .unwrap_or(line)
        .trim_start();
    let length = line.find(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c))?;
    let (key, rest) = line.split_at(length);
    let rest = rest.trim_start();
    let value = rest
        .strip_prefix('=')
        .or_else(|| rest.strip_prefix(':').filter(|value| value.starts_with([' ', '\t'])))?;
    // A line of base64 ends in `=` too.
    let is_padding = value.chars().all(|c| c == '=')
        && key.len() >= 16
        && !key.contains('_')
        && key != key.to_uppercase();
    (!key.is_empty() && !is_padding).then_some((key, value))
}

fn value_at(text: &str, from: usize) -> (Range<usize>, Option<char>) {
    let end = line_end(text, from);
    let start = trimmed(text, from..end).start;
    if let Some(quote) = text[start..end].chars().next().filter(|c| "\"'`".contains(*c)) {
        let mut inside = text[start + 1..].char_indices();
        while let Some((length, c)) = inside.next() {
            if c == quote {
                return (start + 1..start + 1 + length, Some(quote));
            }
            if c == '\\' {
                inside.next();
            }
        }
    }
    // A password may begin with `#`.
    let comment = [" #", "\t#"].iter().filter_map(|mark| text[from..end].find(mark)).min();
    (trimmed(text, from..comment.map_or(end, |length| from + length)), None)
}
