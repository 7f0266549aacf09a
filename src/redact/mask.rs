//! What a mask looks like, and finding one in a command or in data that is about to be sent.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

/// How every mask starts.
pub const MASK_PREFIX: &str = "[REDACTED:";
/// No form of that start is longer.
pub const LONGEST_MASK_PREFIX: usize = 14;

/// That start as it is, percent-encoded, and in base64 at each place in a group of three bytes.
static FORMS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let mut forms = Vec::from(["W1JFREFDVEVEO", "tSRURBQ1RFRD", "bUkVEQUNURUQ6"].map(String::from));
    for bracket in ["[", "%5B", "%5b"] {
        forms.extend([":", "%3A", "%3a"].map(|colon| format!("{bracket}REDACTED{colon}")));
    }
    AhoCorasick::new(forms).expect("these few patterns are within its limits")
});

/// The first value under a label has no number in its mask.
pub(super) fn write(label: &str, number: u64, out: &mut Vec<u8>) {
    out.extend(MASK_PREFIX.as_bytes());
    out.extend(label.as_bytes());
    if number > 1 {
        write!(out, "#{number}").expect("a vector takes any bytes");
    }
    out.push(b']');
}

/// The first mask in `text` that is spelt just as wardsh writes it. A pattern for one is none.
pub fn whole_mask(text: &str) -> Option<&str> {
    text.match_indices(MASK_PREFIX).find_map(|(start, _)| {
        let inside = &text[start + MASK_PREFIX.len()..];
        let length = inside.find(|c: char| !c.is_alphanumeric() && !"_-.#".contains(c))?;
        let is_whole = length > 0 && inside[length..].starts_with(']');
        is_whole.then(|| &text[start..=start + MASK_PREFIX.len() + length])
    })
}

/// Where the start of the first mask is.
pub fn find_mask(bytes: &[u8]) -> Option<Range<usize>> {
    FORMS.find(bytes).map(|found| found.range())
}

pub fn has_mask(mut stream: impl Read) -> io::Result<bool> {
    let mut window = Vec::new();
    while stream.by_ref().take(1 << 16).read_to_end(&mut window)? > 0 {
        if find_mask(&window).is_some() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(LONGEST_MASK_PREFIX));
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

    use super::*;

    #[test]
    fn only_a_mask_as_it_is_written_is_whole() {
        for mask in ["[REDACTED:email]", "[REDACTED:email#12]", "[REDACTED:db_pass.txt]"] {
            assert_eq!(whole_mask(&format!("[REDACTED: x={mask};")), Some(mask));
        }
        for text in
            ["[REDACTED]", "[REDACTED:]", r"\[REDACTED:email\]", "[REDACTED:.*]", "[REDACTED:a"]
        {
            assert_eq!(whole_mask(text), None, "{text}");
        }
    }

    #[test]
    fn a_mask_is_found_in_its_usual_encodings_and_across_reads() {
        for before in ["", "a", "ab", "abc"] {
            for (text, is_mask) in [("[REDACTED:password]", true), ("[REDACTED] or so", false)] {
                let text = format!("{before}{text}");
                let percent = utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string();
                for form in [BASE64_STANDARD.encode(&text), percent, text] {
                    assert_eq!(find_mask(form.as_bytes()).is_some(), is_mask, "{form}");
                    for padding in (1 << 16) - 20..1 << 16 {
                        let stream = io::repeat(b' ').take(padding).chain(form.as_bytes());
                        assert_eq!(has_mask(stream).unwrap(), is_mask, "{padding} and {form}");
                    }
                }
            }
        }
    }
}
