//! Turns the errors of toml and serde into faults in the registry's own words.
//!
//! Those errors have only a span and a text. This is the one place that reads the text, and the
//! rest of the module works with what is made of it here.

use toml::de::Error;

use super::fault::Fault;

/// serde's words, and ours for the same.
const REWORDINGS: [(&str, &str); 6] = [
    ("unknown field", "unknown key"),
    ("unknown variant", "unknown value"),
    ("missing field", "add the key"),
    ("expected i64", "expected a number without quotes"),
    ("expected a nonzero u32", "expected a nonzero number without quotes"),
    ("expected a sequence", "expected a list in [ ]"),
];

/// Valid TOML that does not fit the registry's types.
pub struct TypeError {
    pub fault: Fault,
    pub is_unknown_key: bool,
}

impl TypeError {
    pub fn new(error: &Error) -> Self {
        let original = error.message();
        let mut fault = Fault::new(error.span().unwrap_or(0..0), reword(original));
        // As in "unknown field `a`, expected `b` or `c`".
        let mut quoted = original.split('`').skip(1).step_by(2);
        if let Some(subject) = quoted.next() {
            if original.starts_with("unknown") {
                fault = fault.suggest(subject, quoted);
            } else if original.starts_with("missing field") {
                fault = fault.for_lack_of(&[subject]);
            }
        }
        Self { fault, is_unknown_key: original.starts_with("unknown field") }
    }

    /// Whether it is about this string. An error in one item of a list may have the span of the
    /// whole list, but the checks in `values` and `hosts` begin their errors with the item.
    pub fn is_about(&self, item: &str) -> bool {
        self.fault.message.starts_with(&format!("{item:?}"))
    }
}

fn reword(original: &str) -> String {
    let mut message = original.to_owned();
    for (theirs, ours) in REWORDINGS {
        message = message.replace(theirs, ours);
    }
    // A string where none belongs may be a pasted token, and the agent reads this message.
    if message.starts_with("invalid type: string")
        && let Some((_, expected)) = message.rsplit_once(", expected ")
    {
        message = format!("invalid type: string, expected {expected}");
    }
    if let Some((found, _)) = message.split_once("expected struct") {
        message = format!("{found}expected a table, as in {{ key = \"value\" }}");
    }
    message
}

/// For a `text` that is not valid TOML.
pub fn syntax_fault(error: &Error, text: &str) -> Fault {
    let span = error.span().unwrap_or(0..0);
    let mut message = error.message().to_owned();
    if let Some(character) = line_around(text, span.start).chars().find(|&c| is_look_alike(c)) {
        message += &format!(
            "; this line has U+{:04X}, so retype it with plain quotes, signs and spaces",
            u32::from(character)
        );
    } else if message.contains("duplicate key") {
        message +=
            "; the file has this table or key further up, so keep one and merge the other into it";
    } else if message.contains("unquoted key") {
        message += "; put a name with other characters in quotes";
    }
    Fault::new(span, message)
}

fn line_around(text: &str, at: usize) -> &str {
    let at = text.floor_char_boundary(at);
    let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    text[start..].split('\n').next().unwrap_or_default()
}

/// What a word processor, a web page or another keyboard puts for one of TOML's own signs.
fn is_look_alike(c: char) -> bool {
    let is_quote = matches!(c, '\u{2018}'..='\u{201f}' | '«' | '»');
    let is_full_width = matches!(c, '\u{ff01}'..='\u{ff5e}');
    let is_space = matches!(c, '\u{200b}' | '\u{feff}') || c.is_whitespace() && !c.is_ascii();
    is_quote || is_full_width || is_space
}
