//! Cuts a stream into pieces to scan, and writes each piece out with its masks.
//!
//! The pieces are whole lines. Every finder looks at one line only, or leaves a [`Continuation`]
//! for the next. So a complete line is passed on at once, and the result never depends on how reads
//! split the input. A line too long to buffer is scanned in overlapping windows at fixed offsets.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memrchr};

use super::call_memory::CallMemory;
use super::continuation::Continuation;
use super::known::KnownSecrets;
use super::mask;
use super::redacted::Redacted;
use super::redacted_json::RedactedJson;
use super::rules::Rules;
use super::scan::scan;
use super::text::bytes::is_utf8_continuation;
use super::text::decode::without_colour;

/// The most that is scanned at once.
pub(super) const WINDOW: usize = 64 << 10;
/// In a long line, this much at the end of a window is scanned but not yet written out. A longer
/// secret may not be masked whole there.
pub(super) const LOOKAHEAD: usize = 12 << 10;
/// In a long line, this much of what has been written out is scanned again with the next window.
const LOOKBEHIND: usize = 4 << 10;

/// For each label, how many masks had it.
pub type Counts = BTreeMap<String, u64>;

/// Redacts one stream. The default one has every heuristic on, and knows no secret.
#[derive(Default)]
pub struct Redactor {
    rules: Rules,
    known: Arc<KnownSecrets>,
    memory: CallMemory,
    /// The line that has not ended yet, or the current window of it.
    pending: Vec<u8>,
    /// How much of the start of `pending` has been written out already.
    written: usize,
    /// Whether the last mask that was written out reaches into the next window.
    is_in_mask: bool,
    /// What the finders expect of the next line.
    continuations: Vec<Continuation>,
    pub counts: Counts,
}

impl Redactor {
    pub fn new(rules: Rules, known: Arc<KnownSecrets>) -> Self {
        Self { rules, known, ..Self::default() }
    }

    /// Makes this stream one of several that mask the same values, with the same numbers.
    pub fn sharing(self, memory: CallMemory) -> Self {
        Self { memory, ..self }
    }

    /// Replaces the known secrets, for the rest of the stream.
    pub fn hold(&mut self, known: Arc<KnownSecrets>) {
        self.known = known;
    }

    /// Takes the next bytes of the stream, and returns as much as can be passed on so far.
    pub fn push(&mut self, mut bytes: &[u8]) -> Redacted {
        let mut out = Vec::with_capacity(self.pending.len() + bytes.len());
        while !bytes.is_empty() {
            let room = WINDOW - self.pending.len();
            let taken = self.take(&bytes[..bytes.len().min(room)], &mut out);
            bytes = &bytes[taken..];
        }
        Redacted::new(out)
    }

    /// Takes the last bytes of the stream, and returns all that is left.
    pub fn finish(&mut self, bytes: &[u8]) -> Redacted {
        let mut out = self.push(bytes).into_bytes();
        self.write_pending_line(&mut out);
        Redacted::new(out)
    }

    /// Redacts all of a short text.
    pub fn whole(mut self, text: impl AsRef<[u8]>) -> String {
        String::from_utf8_lossy(self.finish(text.as_ref()).bytes()).into_owned()
    }

    /// Redacts each string of `value` as a stream of its own, apart from this redactor's stream.
    pub fn redact_json(&self, value: serde_json::Value) -> RedactedJson {
        RedactedJson::new(value, &|text| {
            let redactor = Self::new(self.rules.clone(), self.known.clone());
            redactor.sharing(self.memory.clone()).finish(text.as_bytes())
        })
    }

    /// Takes the start of `bytes`, which fit into the window, and returns how much it took.
    fn take(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> usize {
        // Whole lines are scanned in place. Only a line that a read has split gets copied.
        if self.pending.is_empty()
            && let Some(last_newline) = memrchr(b'\n', bytes)
        {
            let lines = &bytes[..=last_newline];
            self.write_masked(lines, lines.len(), out);
            return lines.len();
        }
        if let Some(newline) = memchr(b'\n', bytes) {
            self.pending.extend(&bytes[..=newline]);
            self.write_pending_line(out);
            return newline + 1;
        }
        self.pending.extend(bytes);
        if self.pending.len() == WINDOW {
            self.write_full_window(out);
        }
        bytes.len()
    }

    fn write_pending_line(&mut self, out: &mut Vec<u8>) {
        let line = std::mem::take(&mut self.pending);
        self.write_masked(&line, line.len(), out);
        self.written = 0;
        self.is_in_mask = false;
    }

    fn write_full_window(&mut self, out: &mut Vec<u8>) {
        let mut window = std::mem::take(&mut self.pending);
        // Stop between two characters, so that no reader has to join the halves of one.
        let limit = WINDOW - LOOKAHEAD;
        let stop =
            (limit - 3..=limit).rfind(|&at| !is_utf8_continuation(window[at])).unwrap_or(limit);
        self.write_masked(&window, stop, out);
        window.drain(..stop - LOOKBEHIND);
        self.pending = window;
        self.written = LOOKBEHIND;
    }

    /// Scans all of `text`, and writes out the part from `self.written` to `stop`.
    fn write_masked(&mut self, text: &[u8], stop: usize, out: &mut Vec<u8>) {
        if text.is_empty() {
            return;
        }
        let mut memory = self.memory.lock();
        let spans =
            scan(text, &self.rules, &self.known, &mut memory.repeats, &mut self.continuations);
        let was_in_mask = std::mem::take(&mut self.is_in_mask);
        let mut done = self.written;
        for span in spans {
            let Range { start, end } = span.range;
            if end <= done || start >= stop {
                continue;
            }
            let has_its_mask = was_in_mask && start < self.written;
            if !has_its_mask {
                out.extend(&text[done..start.max(done)]);
                let (label, number) = if span.is_known {
                    (span.label, 1)
                } else {
                    let uncoloured = without_colour(&text[start..end]);
                    let value = uncoloured.as_ref().map_or(&text[start..end], |plain| &plain.text);
                    memory.numbers.label_and_number(value, span.label)
                };
                mask::write(&label, number, out);
                *self.counts.entry(label.into_owned()).or_default() += 1;
            }
            done = end.min(stop);
            self.is_in_mask = end > stop;
        }
        out.extend(&text[done..stop]);
    }
}
