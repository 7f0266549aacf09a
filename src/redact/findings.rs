//! Collects what the finders report about one piece of text.

use std::borrow::Cow;
use std::ops::Range;

use super::continuation::Continuation;
use super::text::bytes::prefix_len;

/// A line with more trailing white space than this leads to no continuation.
const MAX_TRAILING_SPACE: usize = 200;

/// The name in a mask.
pub type Label = Cow<'static, str>;

/// A stretch of text to mask.
pub struct Span {
    pub range: Range<usize>,
    pub label: Label,
    /// Whether it has a known value in it, rather than only what a heuristic found.
    pub is_known: bool,
}

pub struct Findings {
    /// In the order in which they were found.
    spans: Vec<Span>,
    /// Each with the start of the line that it is for.
    continuations: Vec<(usize, Continuation)>,
}

impl Findings {
    /// Starts with the continuations for the text's first line.
    pub fn continuing(continuations: Vec<Continuation>) -> Self {
        let continuations = continuations.into_iter().map(|each| (0, each)).collect();
        Self { spans: Vec::new(), continuations }
    }

    /// For what a heuristic has found.
    pub fn add(&mut self, range: Range<usize>, label: impl Into<Label>) {
        if !range.is_empty() {
            self.spans.push(Span { range, label: label.into(), is_known: false });
        }
    }

    pub fn add_known(&mut self, range: Range<usize>, label: String) {
        if !range.is_empty() {
            self.spans.push(Span { range, label: label.into(), is_known: true });
        }
    }

    /// Leaves `continuation` for the next line, if this one has only white space from `at` on.
    pub fn continue_after(
        &mut self,
        text: &[u8],
        at: usize,
        continuation: impl Into<Continuation>,
    ) {
        let rest = &text[at..text.len().min(at + MAX_TRAILING_SPACE)];
        let end = at + prefix_len(rest, |byte| b" \t\r".contains(&byte));
        if text.get(end) == Some(&b'\n') {
            self.continuations.push((end + 1, continuation.into()));
        }
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub fn take_continuations(&mut self) -> Vec<(usize, Continuation)> {
        std::mem::take(&mut self.continuations)
    }

    pub fn into_spans(self) -> Vec<Span> {
        self.spans
    }
}

/// Puts `spans` in the order of the text. Those that overlap become one, with the label of a known
/// value if there is one among them, and otherwise with that of the first in the list.
pub fn merge(spans: Vec<Span>) -> Vec<Span> {
    let mut ranked: Vec<(usize, Span)> = spans.into_iter().enumerate().collect();
    ranked.sort_by_key(|(_, span)| span.range.start);

    let mut merged: Vec<Span> = Vec::new();
    let mut label_rank = (false, 0);
    for (index, span) in ranked {
        let rank = (!span.is_known, index);
        match merged.last_mut() {
            Some(last) if span.range.start < last.range.end => {
                last.range.end = last.range.end.max(span.range.end);
                if rank < label_rank {
                    last.label = span.label;
                    last.is_known = span.is_known;
                    label_rank = rank;
                }
            }
            _ => {
                merged.push(span);
                label_rank = rank;
            }
        }
    }
    merged
}
