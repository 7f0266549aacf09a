//! What a mask looks like, and finding one in data that is about to be sent.

use std::io::{self, Read};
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
