//! Runs each heuristic that is on. Where two overlap, the earlier one gives the mask its label.

use std::ops::Range;

use super::{
    assignment, candidates, dotenv_diff, email, encoded, keywords, kubernetes, long_words,
    private_key, tokens, web_key,
};
use crate::redact::continuation::Expected;
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::bytes::{lines, shifted};
use crate::registry::Class;

pub fn find(text: &[u8], rules: &Rules, found: &mut Findings) {
    find_in_plain_text(text, rules, found);
    for word in long_words::find(text) {
        if rules.is_on(Class::PrivateKey) {
            web_key::find(text, word.clone(), found);
        }
        encoded::find(
            text,
            word,
            &|decoded, found| find_in_plain_text(decoded, rules, found),
            found,
        );
    }
}

/// Shows `line` to the heuristic that expects something of it.
pub fn follow(
    text: &[u8],
    line: Range<usize>,
    expected: Expected,
    rules: &Rules,
    found: &mut Findings,
) {
    match expected {
        Expected::PrivateKey(part) => private_key::follow(text, line, part, found),
        Expected::Assignment(value) => assignment::follow(text, line, value, found),
        Expected::RestOfToken(start) => tokens::follow(text, line, start, rules, found),
        Expected::MoreBase64(so_far) => {
            let search = |decoded: &[u8], found: &mut _| find_in_plain_text(decoded, rules, found);
            encoded::follow(text, line, so_far, &search, found);
        }
        Expected::Manifest(place) => kubernetes::follow(text, line, place, found),
        Expected::DotenvDiff => dotenv_diff::follow(text, line, found),
    }
}

fn find_in_plain_text(text: &[u8], rules: &Rules, found: &mut Findings) {
    find_operators_patterns(text, rules, found);
    let candidates = candidates::find(text);
    tokens::find(text, &candidates, rules, found);
    keywords::find(text, &candidates, rules, found);
    if rules.is_on(Class::Email) {
        email::find(text, found);
    }
}

/// Masks the first group of each match, or the whole match if it has no group.
fn find_operators_patterns(text: &[u8], rules: &Rules, found: &mut Findings) {
    for (label, pattern) in rules.patterns() {
        for line in lines(text) {
            for groups in pattern.captures_iter(&text[line.clone()]) {
                let secret = groups.get(1).unwrap_or_else(|| groups.get_match());
                found.add(shifted(secret.range(), line.start), label.clone());
            }
        }
    }
}
