//! Looks for a value, or for more of one, in the line below a secret's name.

use std::ops::Range;

use super::mask::{JOINERS, joined_string, mask_piece, mask_value};
use super::syntax::Syntax;
use crate::redact::continuation::{Expected, ExpectedValue};
use crate::redact::findings::Findings;
use crate::redact::text::appearance::is_random;
use crate::redact::text::bytes::{
    after, has_digit, is_one_of, is_visible_except, prefix, prefix_len,
};

/// What comes before the value in the line below a name that is itself a value.
const VALUE_LABELS: [&str; 5] = ["value: ", "\"value\": ", "<value>", "<string>", "default = "];
/// These may come between the two.
const OTHER_FIELDS: [&str; 4] = ["type", "\"type\"", "description", "sensitive"];

pub fn follow(text: &[u8], line: Range<usize>, expected: ExpectedValue, found: &mut Findings) {
    let indent = prefix_len(&text[line.clone()], |byte| b" \t+".contains(&byte));
    let start = line.start + indent;
    let content = &text[start..line.end];
    match expected {
        ExpectedValue::Field(kind) => {
            let has_label = |label: &&str| is_one_of(after(content, 0, label.len()), &[label]);
            if let Some(label) = VALUE_LABELS.into_iter().find(has_label) {
                let syntax = if label.starts_with('<') { Syntax::Element } else { Syntax::Setting };
                mask_value(text, start + label.len(), kind, syntax, found);
            } else if OTHER_FIELDS.iter().any(|field| content.starts_with(field.as_bytes())) {
                found.continue_after(text, line.end, Expected::Assignment(expected));
            }
        }
        ExpectedValue::Quoted(kind) if lone_string(text, start..line.end).is_some() => {
            mask_value(text, start, kind, Syntax::Loose, found);
        }
        ExpectedValue::Block(kind) if indent > 0 => {
            mask_value(text, start, kind, Syntax::Loose, found);
        }
        ExpectedValue::Joined(kind) => {
            let start = start + prefix_len(content, |byte| b" .&".contains(&byte));
            if let Some(string) = lone_string(text, start..line.end) {
                mask_piece(text, string, kind, found);
            }
        }
        ExpectedValue::InsideQuotes(kind) => {
            let piece = prefix(content, |byte| is_visible_except(byte, b"\"'`<("));
            let is_whole = !matches!(content.get(piece.len()), Some(b' ' | b'<' | b'('));
            if is_whole && (is_random(piece) || has_digit(piece)) && !piece.starts_with(b"-----") {
                mask_piece(text, start..start + piece.len(), kind, found);
            }
        }
        ExpectedValue::Quoted(_) | ExpectedValue::Block(_) => {}
    }
}

/// Rules out `"key": …` under a heading, and the docstring under `if token:`.
fn lone_string(text: &[u8], content: Range<usize>) -> Option<Range<usize>> {
    let string = joined_string(text, content.start)?;
    let rest = text.get(string.end + 1..content.end)?;
    rest.iter().all(|byte| JOINERS.contains(byte) || b",;)".contains(byte)).then_some(string)
}
