//! Finds vendors' tokens. Each pattern has a literal, its anchor, such as `ghp_`. A pattern is
//! tried only where the prefilter finds the first bytes of its anchor. A token may be folded over
//! several lines, at any place.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use super::token_patterns::{self, MAX_RUN, MIN_ANCHOR, Source, TokenPattern, starts_word};
use crate::redact::continuation::Expected;
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::appearance::is_random;
use crate::redact::text::bytes::{
    after, before, distinct_bytes, has_uppercase, is_blank, is_word, prefix, prefix_len, suffix_len,
};
use crate::redact::text::prefilter::Prefilter;

/// No more of a folded token is carried to the next line.
const MAX_FOLDED: usize = 4096;
/// In a longer word, an anchor that has failed once is not tried again.
const LONG_WORD: usize = 256;

/// The first bytes of an anchor.
type Key = [u8; MIN_ANCHOR];

struct Table {
    /// Knows the `keys` in their own case, which rules out most candidates.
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

/// The first four bytes of each anchor, also with a line's end among them.
pub fn keys() -> impl Iterator<Item = [u8; 4]> {
    token_patterns::sources().flat_map(|source| {
        let anchor = source.anchor();
        let [a, b, c] = [anchor[0], anchor[1], anchor[2]];
        // After an anchor of three bytes, any character of a token may come.
        let fourth_bytes = anchor.get(3).map_or(b'+'..=b'z', |&fourth| fourth..=fourth);
        let whole = fourth_bytes.chain(*b"\r\n").map(move |fourth| [a, b, c, fourth]);
        whole.chain([[a, b'\n', b, c], [a, b, b'\n', c]])
    })
}

impl Table {
    fn new() -> Self {
        let mut prefilter = Prefilter::new();
        for key in keys() {
            prefilter.insert(&key);
        }
        let mut leading = Patterns::default();
        let mut inner = Patterns::default();
        for source in token_patterns::sources() {
            let key = *source.anchor().first_chunk().expect("an anchor is that long");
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

pub fn find(text: &[u8], candidates: &[usize], rules: &Rules, found: &mut Findings) {
    let mut candidates = candidates.to_vec();
    candidates.retain(|&at| TABLE.prefilter.slot_at(text, at).is_some());
    find_leading(text, &candidates, rules, found);
    find_inner(text, &candidates, rules, found);
    // The prefilter cannot judge the last bytes, whose next line has not come yet.
    candidates.extend(text.len().saturating_sub(MIN_ANCHOR)..text.len());
    find_folded(text, &candidates, rules, found);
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
    let (token, label) = match_first(patterns, text, at, rules)?;
    found.add(token.clone(), label);
    Some(token.end)
}

fn match_first(
    patterns: &[LazyPattern],
    text: &[u8],
    at: usize,
    rules: &Rules,
) -> Option<(Range<usize>, &'static str)> {
    parsed(patterns, rules).find_map(|pattern| Some((pattern.match_at(text, at)?, pattern.label)))
}

/// Those of `patterns` whose class is on.
fn parsed<'a>(
    patterns: &'a [LazyPattern],
    rules: &Rules,
) -> impl Iterator<Item = &'a TokenPattern> {
    let all = patterns.iter().map(|lazy| lazy.parsed.get_or_init(|| lazy.source.parse()));
    all.filter(|pattern| rules.is_on(pattern.class()))
}

fn is_token_byte(byte: u8) -> bool {
    is_word(byte) || b".~+/".contains(&byte)
}

/// Looks for the start of a token at the end of a line.
fn find_folded(text: &[u8], candidates: &[usize], rules: &Rules, found: &mut Findings) {
    let mut word_end = 0;
    for &at in candidates {
        if at >= word_end {
            word_end = at + prefix_len(&text[at..], is_token_byte);
        }
        let start = &text[at..word_end];
        let may_be_folded = match text.get(word_end) {
            Some(b'\n') => !start.is_empty(),
            Some(b'\r') => start.len() >= MIN_ANCHOR,
            _ => false,
        };
        if may_be_folded && start.len() <= LONG_WORD && starts_word(text, at) {
            expect_rest(text, at..word_end, start.to_vec(), rules, found);
        }
    }
}

/// If a token may begin with `start`, of which `piece` is the part on this line, this masks the
/// piece and looks at the next line.
fn expect_rest(
    text: &[u8],
    piece: Range<usize>,
    start: Vec<u8>,
    rules: &Rules,
    found: &mut Findings,
) {
    if start.len() >= MIN_ANCHOR {
        let patterns = TABLE.leading.at(&start, 0).unwrap_or_default();
        let Some(pattern) = parsed(patterns, rules).find(|pattern| pattern.may_start_with(&start))
        else {
            return;
        };
        if pattern.has_secret_in(&start) {
            found.add(piece.clone(), pattern.label);
        }
    }
    let is_blanked_out = start.len() >= 16 && distinct_bytes(before(&start, start.len(), 8)) == 1;
    if start.len() <= MAX_FOLDED && !is_blanked_out {
        found.continue_after(text, piece.end, Expected::RestOfToken(start));
    }
}

/// Looks at the line below one that ended in `start`.
pub fn follow(
    text: &[u8],
    line: Range<usize>,
    start: Vec<u8>,
    rules: &Rules,
    found: &mut Findings,
) {
    let at = line.start + prefix_len(&text[line.clone()], is_blank);
    let rest = prefix(&text[at..line.end], is_token_byte);
    let joined = [&start, rest].concat();
    let Some(patterns) = TABLE.leading.at(&joined, 0).filter(|_| !rest.is_empty()) else { return };

    // Below a token that may be complete, other output must not pass for more of it.
    if match_first(patterns, &start, 0, rules).is_some() {
        let is_name = matches!(text[at + rest.len()..line.end], [b':', ..] | [b'=', b'!'..=b'<' | b'>'..=b'~', ..]);
        let body = &start[start.len() / 2..];
        if is_name || !is_random(rest) || has_uppercase(rest) != has_uppercase(body) {
            return;
        }
    }
    if let Some((token, label)) = match_first(patterns, &joined, 0, rules)
        && token.end > start.len()
        && is_random(before(&joined, token.end, 32))
    {
        found.add(at..at + token.end - start.len(), label);
    }
    if at + rest.len() == line.end {
        expect_rest(text, at..line.end, joined, rules, found);
    }
}
