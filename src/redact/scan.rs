//! Runs both searches over one piece of a stream, and says what to mask in it.

use std::collections::BTreeMap;

use super::continuation::Continuation;
use super::findings::{self, Findings, Span};
use super::heuristics::Repeats;
use super::known::{self, KnownSecrets};
use super::rules::Rules;
use super::text::{bytes, decode};
use super::{heuristics, json_line};

/// This bounds the work that one line can cause for the next.
const MAX_CONTINUATIONS_PER_LINE: usize = 16;

/// Returns the spans of `text` to mask, in order and not overlapping. `continuations` are those for
/// its first line, and are replaced with those for the line after it.
pub fn scan(
    text: &[u8],
    rules: &Rules,
    secrets: &KnownSecrets,
    repeats: &mut Repeats,
    continuations: &mut Vec<Continuation>,
) -> Vec<Span> {
    let uncoloured = decode::without_colour(text);
    let plain = uncoloured.as_ref().map_or(text, |decoded| &decoded.text);

    let mut found = Findings::continuing(std::mem::take(continuations));
    known::find(plain, secrets, &mut found);
    heuristics::find(plain, rules, &mut found);
    *continuations = follow_continuations(plain, rules, secrets, &mut found);

    let spans = repeats.add_to(plain, findings::merge(found.into_spans()));
    let mut spans = json_line::fit(plain, spans);
    if let Some(decoded) = &uncoloured {
        for span in &mut spans {
            span.range = decoded.original(span.range.clone());
        }
    }
    spans
}

/// Shows each continuation its line, from the first line to the last, which may lead to further
/// ones. Returns those for the line after `text`.
fn follow_continuations(
    text: &[u8],
    rules: &Rules,
    secrets: &KnownSecrets,
    found: &mut Findings,
) -> Vec<Continuation> {
    let mut by_line: BTreeMap<usize, Vec<Continuation>> = BTreeMap::new();
    loop {
        for (start, continuation) in found.take_continuations() {
            let waiting = by_line.entry(start).or_default();
            if !waiting.contains(&continuation) && waiting.len() < MAX_CONTINUATIONS_PER_LINE {
                waiting.push(continuation);
            }
        }
        let Some((start, continuations)) = by_line.pop_first() else { return Vec::new() };
        if start == text.len() {
            return continuations;
        }
        let line = bytes::line_from(text, start);
        for continuation in continuations {
            let line = line.clone();
            match continuation {
                Continuation::KnownValue(rest) => known::follow_value(text, line, rest, found),
                Continuation::HexDump(dump) => known::follow_dump(text, line, dump, secrets, found),
                Continuation::Heuristic(expected) => {
                    heuristics::follow(text, line, expected, rules, found);
                }
            }
        }
    }
}
