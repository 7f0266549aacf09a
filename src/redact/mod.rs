//! The stream filter that all output passes.
//!
//! It works on whole lines, and every finder looks at one line only, or hands a [`Sequel`] to the
//! next. So a complete line leaves at once, and the result never depends on how reads split the
//! input. A line too long to hold is taken in overlapping windows at fixed offsets.

mod assignment;
mod command_line;
mod decode;
mod dump;
mod email;
mod gate;
mod header;
mod held;
mod json;
mod key_file;
mod keywords;
mod looks;
mod parts;
mod private_key;
mod sensitive_file;
mod shapes;
mod sieve;
#[cfg(test)]
mod tests;
mod url;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memrchr};
use regex::bytes::Regex;

pub use self::held::Held;
pub use self::sensitive_file::Hint;
use self::sieve::Sieve;
use crate::registry::{Class, Redact};

/// How every placeholder starts.
pub const PLACEHOLDER: &str = "[REDACTED:";

/// The most that is scanned at once.
const WINDOW: usize = 64 << 10;
/// Of a window in a long line, this much at the end is only looked at. No longer secret is sure to
/// be masked whole there.
const AHEAD: usize = 12 << 10;
/// And this much of what has left already is looked at again.
const BEHIND: usize = 4 << 10;

/// Text that may be shown to the agent. Only the redactor makes it.
#[derive(Default)]
pub struct Redacted(Vec<u8>);

impl Redacted {
    /// Text that has been through the redactor: read from the supervisor, saved, or cut to size.
    pub fn relayed(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

/// What is looked for, beside the held values.
#[derive(Clone, Default)]
pub struct Rules {
    off: Vec<Class>,
    patterns: Vec<(String, Regex)>,
}

impl Rules {
    pub fn new<'a>(settings: impl IntoIterator<Item = &'a Redact>) -> Self {
        let mut rules = Self::default();
        for Redact { off, patterns } in settings {
            rules.off.extend(off);
            rules.patterns.extend(
                patterns.iter().map(|(name, pattern)| (name.to_string(), pattern.0.clone())),
            );
        }
        rules
    }

    pub fn without(mut self, class: Class) -> Self {
        self.off.push(class);
        self
    }

    fn has(&self, class: Class) -> bool {
        !self.off.contains(&class)
    }
}

/// How often each placeholder was put in.
pub type Counts = BTreeMap<String, u64>;

pub struct Redactor {
    rules: Rules,
    held: Arc<Held>,
    /// What has not left yet, after `behind` bytes that have.
    pending: Vec<u8>,
    behind: usize,
    /// The long line's last window ended in a placeholder.
    is_masking: bool,
    sequels: Vec<Sequel>,
    room: sieve::Room,
    pub counts: Counts,
}

impl Redactor {
    pub fn new(rules: Rules, held: Arc<Held>) -> Self {
        Self {
            rules,
            held,
            pending: Vec::new(),
            behind: 0,
            is_masking: false,
            sequels: Vec::new(),
            room: sieve::Room::default(),
            counts: Counts::new(),
        }
    }

    pub fn hold(&mut self, held: Arc<Held>) {
        self.held = held;
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Redacted {
        let mut out = Vec::with_capacity(self.pending.len() + bytes.len());
        while !bytes.is_empty() {
            let next = &bytes[..bytes.len().min(WINDOW - self.pending.len())];
            // Whole lines are scanned where they lie; only a line that is split gets copied.
            let line_end =
                if self.pending.is_empty() { memrchr(b'\n', next) } else { memchr(b'\n', next) };
            let (taken, rest) = bytes.split_at(line_end.map_or(next.len(), |at| at + 1));
            bytes = rest;
            if line_end.is_some() && self.pending.is_empty() {
                self.mask(taken, taken.len(), &mut out);
                continue;
            }
            self.pending.extend(taken);
            if line_end.is_some() || self.pending.len() == WINDOW {
                self.release(line_end.is_some(), &mut out);
            }
        }
        Redacted(out)
    }

    /// The last of the input.
    pub fn finish(&mut self, bytes: &[u8]) -> Redacted {
        let mut out = self.push(bytes);
        self.release(true, &mut out.0);
        out
    }

    fn release(&mut self, is_whole: bool, out: &mut Vec<u8>) {
        let mut pending = std::mem::take(&mut self.pending);
        if is_whole {
            self.mask(&pending, pending.len(), out);
            pending.clear();
            (self.behind, self.is_masking) = (0, false);
        } else {
            // Stop between two characters, so that nobody after us has to join one.
            let stop = (WINDOW - AHEAD - 3..=WINDOW - AHEAD)
                .rfind(|&at| pending[at] & 0xc0 != 0x80)
                .unwrap_or(WINDOW - AHEAD);
            self.mask(&pending, stop, out);
            pending.drain(..stop - BEHIND);
            self.behind = BEHIND;
        }
        self.pending = pending;
    }

    /// Scans all of `text`, and writes out its part from `self.behind` to `stop`.
    fn mask(&mut self, text: &[u8], stop: usize, out: &mut Vec<u8>) {
        if text.is_empty() {
            return;
        }
        let plain = decode::without_colour(text);
        let mut found = Findings::default();
        found.sequels.extend(self.sequels.drain(..).map(|sequel| (0, sequel)));
        let scanned = plain.as_ref().map_or(text, |plain| &plain.text);
        let sieve = Sieve::new(scanned, &keywords::FINGERPRINTS, &mut self.room);
        find(scanned, &sieve, &self.rules, &self.held, &mut found);
        self.sequels = found.sequels.into_iter().map(|(_, sequel)| sequel).collect();

        let mut done = self.behind;
        let was_masking = std::mem::take(&mut self.is_masking);
        for span in json::fit(scanned, merge(found.spans)) {
            let Range { start, end } =
                plain.as_ref().map_or(span.range.clone(), |plain| plain.original(span.range));
            if end <= done || start >= stop {
                continue;
            }
            if !(was_masking && start < self.behind) {
                out.extend(&text[done..start.max(done)]);
                out.extend([PLACEHOLDER, &span.label, "]"].iter().flat_map(|part| part.bytes()));
                *self.counts.entry(span.label.into_owned()).or_default() += 1;
            }
            (done, self.is_masking) = (end.min(stop), end > stop);
        }
        out.extend(&text[done..stop]);
    }
}

type Label = Cow<'static, str>;

struct Span {
    range: Range<usize>,
    label: Label,
    /// Where spans overlap, the one found first gives the name.
    order: usize,
}

/// What a line leads the finders to expect of the next.
#[derive(Clone, PartialEq)]
enum Sequel {
    PrivateKey(private_key::Inside),
    /// The value for a secret's name, as YAML puts it.
    Value(assignment::Expected),
    Held(held::Rest),
    Dump(dump::Next),
}

#[derive(Default)]
struct Findings {
    spans: Vec<Span>,
    /// Each with the start of the line that it applies to.
    sequels: Vec<(usize, Sequel)>,
}

impl Findings {
    fn add(&mut self, range: Range<usize>, label: impl Into<Label>) {
        if !range.is_empty() {
            self.spans.push(Span { range, label: label.into(), order: self.spans.len() });
        }
    }

    /// Hands `sequel` to the next line, if `text[at..]` is only the end of this one.
    fn expect(&mut self, text: &[u8], at: usize, sequel: Sequel) {
        let blank =
            looks::run(&text[at..text.len().min(at + 200)], |byte| b" \t\r".contains(&byte));
        if text.get(at + blank) == Some(&b'\n') {
            self.sequels.push((at + blank + 1, sequel));
        }
    }
}

/// Leaves in `found.sequels` those for the line after `text`.
fn find(text: &[u8], sieve: &Sieve, rules: &Rules, held: &Held, found: &mut Findings) {
    held.find(text, sieve, found);
    for (name, pattern) in &rules.patterns {
        for (start, line) in lines(text) {
            for part in
                pattern.captures_iter(line).filter_map(|groups| groups.get(1).or(groups.get(0)))
            {
                found.add(start + part.start()..start + part.end(), name.clone());
            }
        }
    }
    shapes::find(text, sieve, rules, found);
    keywords::find(text, sieve, rules, found);
    if rules.has(Class::Email) {
        email::find(text, found);
    }
    follow(text, held, found);
}

fn follow(text: &[u8], held: &Held, found: &mut Findings) {
    let mut waiting: BTreeMap<usize, Vec<Sequel>> = BTreeMap::new();
    loop {
        for (start, sequel) in found.sequels.drain(..) {
            let same_line = waiting.entry(start).or_default();
            if !same_line.contains(&sequel) && same_line.len() < 16 {
                same_line.push(sequel);
            }
        }
        let Some((start, sequels)) = waiting.pop_first() else { return };
        if start == text.len() {
            return found.sequels.extend(sequels.into_iter().map(|sequel| (start, sequel)));
        }
        let line = start..start + lines(&text[start..]).next().map_or(0, |(_, line)| line.len());
        for sequel in sequels {
            match sequel {
                Sequel::PrivateKey(inside) => {
                    private_key::follow(text, line.clone(), inside, found)
                }
                Sequel::Value(expected) => assignment::follow(text, line.clone(), expected, found),
                Sequel::Held(rest) => held::follow(text, line.clone(), rest, found),
                Sequel::Dump(next) => dump::follow(text, line.clone(), next, held, found),
            }
        }
    }
}

/// Each line's start, and the line without its ending.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).chain((!text.ends_with(b"\n")).then_some(text.len())).map(
        move |end| {
            let line = &text[start..end];
            (std::mem::replace(&mut start, end + 1), line.strip_suffix(b"\r").unwrap_or(line))
        },
    )
}

fn merge(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| span.range.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
            if next.order < kept.order {
                (kept.order, kept.label) = (next.order, std::mem::take(&mut next.label));
            }
        }
        overlaps
    });
    spans
}
