//! Runs each heuristic that is on. Where two overlap, the earlier one gives the mask its label.

use super::{email, keywords, tokens};
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::bytes::{lines, shifted};
use crate::registry::Class;

pub fn find(text: &[u8], rules: &Rules, found: &mut Findings) {
    find_operators_patterns(text, rules, found);
    tokens::find(text, rules, found);
    keywords::find(text, rules, found);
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
