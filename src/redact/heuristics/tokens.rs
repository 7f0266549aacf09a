//! Finds vendors' tokens. Each pattern has a literal, its anchor, such as `ghp_`. A pattern is
//! tried only where the prefilter finds the first bytes of its anchor.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use super::token_patterns::{self, MAX_RUN, MIN_ANCHOR, Source, TokenPattern, starts_word};
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::bytes::{after, before, is_word, prefix_len, suffix_len};
use crate::redact::text::prefilter::Prefilter;

/// No token is shorter, so a shorter text never builds the table.
const MIN_TOKEN: usize = 16;
/// In a longer word, an anchor that has failed once is not tried again.
const LONG_WORD: usize = 256;

/// The first bytes of an anchor.
type Key = [u8; MIN_ANCHOR];

struct Table {
    /// Knows the first four bytes of each anchor. Three alone are too common in ordinary text.
    prefilter: Prefilter<4>,
    /// The patterns that start with their anchor.
    leading: Patterns,
    /// Those that have random text before it.
    inner: Patterns,
}

/// For each key, its patterns in the order of the file.
#[derive(Default)]
struct Patterns(BTreeMap<Key, Vec<LazyPattern>>);

/// A pattern is parsed only when its anchor turns up.
struct LazyPattern {
    source: Source,
    parsed: OnceLock<TokenPattern>,
}

static TABLE: LazyLock<Table> = LazyLock::new(Table::new);

impl Table {
    fn new() -> Self {
        let mut prefilter = Prefilter::new();
        let mut leading = Patterns::default();
        let mut inner = Patterns::default();
        for source in token_patterns::sources() {
            let anchor = source.anchor();
            let key @ [a, b, c] = [anchor[0], anchor[1], anchor[2]];
            // After an anchor of three bytes, any character of a token may come.
            let fourth_bytes = anchor.get(3).map_or(b'+'..=b'z', |&fourth| fourth..=fourth);
            for fourth in fourth_bytes {
                prefilter.insert(&[a, b, c, fourth]);
            }
            let patterns = if source.starts_with_literal() { &mut leading } else { &mut inner };
            patterns
                .0
                .entry(key)
                .or_default()
                .push(LazyPattern { source, parsed: OnceLock::new() });
        }
        Self { prefilter, leading, inner }
    }
}

impl Patterns {
    /// Those whose anchor may be at `at`.
    fn at(&self, text: &[u8], at: usize) -> Option<&[LazyPattern]> {
        self.0.get(text[at..].first_chunk::<MIN_ANCHOR>()?).map(Vec::as_slice)
    }
}

pub fn find(text: &[u8], rules: &Rules, found: &mut Findings) {
    if text.len() < MIN_TOKEN {
        return;
    }
    let mut candidates = Vec::new();
    TABLE.prefilter.for_each_candidate(text, |at, _| candidates.push(at));
    find_leading(text, &candidates, rules, found);
    find_inner(text, &candidates, rules, found);
}

fn find_leading(text: &[u8], candidates: &[usize], rules: &Rules, found: &mut Findings) {
    // Each key that has failed in a long word, with the end of that word. Trying it again and again
    // in the same word would take quadratic time.
    let mut failed_until: BTreeMap<&[u8], usize> = BTreeMap::new();
    let mut done = 0;
    for &at in candidates {
        if at < done || !starts_word(text, at) {
            continue;
        }
        let Some(patterns) = TABLE.leading.at(text, at) else { continue };
        let key = after(text, at, MIN_ANCHOR);
        if failed_until.get(key).is_some_and(|&end| at < end) {
            continue;
        }
        if let Some(end) = mask_token(patterns, text, at, rules, found) {
            done = end;
            continue;
        }
        let word_len = prefix_len(after(text, at, MAX_RUN), is_word);
        if word_len > LONG_WORD {
            failed_until.insert(key, at + word_len);
        }
    }
}

fn find_inner(text: &[u8], candidates: &[usize], rules: &Rules, found: &mut Findings) {
    let mut done = 0;
    for &at in candidates {
        if at >= done
            && follows_random_text(text, at)
            && let Some(patterns) = TABLE.inner.at(text, at)
            && let Some(end) = mask_token(patterns, text, at, rules, found)
        {
            done = end;
        }
    }
}

/// Whether a word of 8 letters and digits ends at `at`, or 32 characters of base64 come before it.
fn follows_random_text(text: &[u8], at: usize) -> bool {
    let follows =
        |length, test: fn(u8) -> bool| suffix_len(before(text, at, length), test) == length;
    let ends_word =
        !text[at].is_ascii_alphanumeric() && follows(8, |byte| byte.is_ascii_alphanumeric());
    ends_word || follows(32, |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/'))
}

/// For an inner anchor that has too little text before it for `find_inner`, and so is a keyword.
pub fn find_at_keyword(
    text: &[u8],
    at: usize,
    rules: &Rules,
    found: &mut Findings,
) -> Option<usize> {
    mask_token(TABLE.inner.at(text, at)?, text, at, rules, found)
}

/// Masks the token of the first pattern that matches with its anchor at `at`, and returns its end.
fn mask_token(
    patterns: &[LazyPattern],
    text: &[u8],
    at: usize,
    rules: &Rules,
    found: &mut Findings,
) -> Option<usize> {
    for LazyPattern { source, parsed } in patterns {
        let pattern = parsed.get_or_init(|| source.parse());
        if rules.is_on(pattern.class())
            && let Some(token) = pattern.match_at(text, at)
        {
            found.add(token.clone(), pattern.label);
            return Some(token.end);
        }
    }
    None
}
