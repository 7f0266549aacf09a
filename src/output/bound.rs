//! Cuts the middle out of a long stream. The head is passed on as it comes, and the tail when the
//! stream ends, since that is where errors are.

use std::io;
use std::path::PathBuf;

use memchr::{memchr, memchr_iter, memrchr};
use serde::{Deserialize, Serialize};

use super::saved::Saved;
use crate::redact::{Redacted, Redactor};

/// The characters that are set aside for the line that says what was left out.
const MARKER_ROOM: usize = 160;
const MAX_CHARACTER_BYTES: usize = 4;

/// What was left out of a stream.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cut {
    /// For `wardsh output`. `None` if the stream could not be saved.
    pub id: Option<String>,
    pub first_line: usize,
    pub last_line: usize,
    pub characters: usize,
}

/// Bounds one stream.
pub struct Bound {
    /// In characters.
    limit: usize,
    folder: PathBuf,
    /// What has been passed on. It is kept in case the whole has to be saved.
    head: Vec<u8>,
    /// What came after the head. Once there is too much of that, only its end.
    rest: Redacted,
    /// The characters and the line endings of the whole stream so far.
    characters: usize,
    newlines: usize,
    /// `None` until the stream goes over the limit.
    saved: Option<io::Result<Saved>>,
}

impl Bound {
    /// A stream of more than `limit` characters is cut, and saved whole in `folder`.
    pub fn new(limit: usize, folder: PathBuf) -> Self {
        Self {
            limit,
            folder,
            head: Vec::new(),
            rest: Redacted::default(),
            characters: 0,
            newlines: 0,
            saved: None,
        }
    }

    /// Takes the next text of the stream, and returns the part of it that belongs to the head.
    pub fn push(&mut self, mut text: Redacted) -> Redacted {
        let head_len = self.head_len(text.bytes());
        self.characters += count_characters(text.bytes());
        self.newlines += count_newlines(text.bytes());
        self.save(text.bytes());

        self.rest.append(text.split_off(head_len));
        self.head.extend(text.bytes());
        // Let the rest grow to twice what a tail can need, so that it is seldom moved.
        let max_tail_bytes = MAX_CHARACTER_BYTES * (self.limit + 1);
        if self.rest.bytes().len() > 2 * max_tail_bytes {
            self.rest.keep_last(max_tail_bytes);
        }
        text
    }

    /// Returns all that is still to be shown. If the stream was cut, that is a marker and the tail.
    pub fn finish(mut self) -> (Redacted, Option<Cut>) {
        let Some(saved) = self.saved.take() else { return (self.rest, None) };
        let tail = self.rest.split_off(self.tail_start());

        let mut last_line = self.newlines - count_newlines(tail.bytes());
        if !self.rest.bytes().ends_with(b"\n") {
            last_line += 1;
        }
        let shown = count_characters(&self.head) + count_characters(tail.bytes());
        let cut = Cut {
            id: saved.as_ref().ok().map(|saved| saved.id.clone()),
            first_line: count_newlines(&self.head) + 1,
            last_line,
            characters: self.characters.saturating_sub(shown),
        };

        let is_mid_line = !self.head.is_empty() && !self.head.ends_with(b"\n");
        let line_break = if is_mid_line { "\n" } else { "" };
        let marker = format!("{line_break}{}\n", marker(&cut, &saved));
        let mut text = Redactor::default().finish(marker.as_bytes());
        text.append(tail);
        (text, Some(cut))
    }

    /// How many characters head and tail may have together. A tiny limit has no room for the marker.
    fn room(&self) -> usize {
        self.limit.saturating_sub(MARKER_ROOM).max(self.limit / 2)
    }

    /// How many bytes of `text` still belong to the head. That has half of the room, and ends with
    /// a whole line unless even the first line is too long.
    fn head_len(&self, text: &[u8]) -> usize {
        if !self.rest.bytes().is_empty() {
            return 0;
        }
        let room = (self.room() / 2).saturating_sub(self.characters);
        let Some(fitting) = character_starts(text).nth(room) else { return text.len() };
        match memrchr(b'\n', &text[..fitting]) {
            Some(newline) => newline + 1,
            None if self.newlines == 0 => fitting,
            None => 0,
        }
    }

    /// Where in `rest` the tail starts: at the start of a line, unless even the last is too long.
    fn tail_start(&self) -> usize {
        let rest = self.rest.bytes();
        let room = self.room() - count_characters(&self.head);
        let surplus = count_characters(rest).saturating_sub(room).max(1);
        let Some(earliest) = character_starts(rest).nth(surplus) else { return rest.len() };
        match memchr(b'\n', &rest[earliest - 1..]) {
            Some(distance) if earliest + distance < rest.len() => earliest + distance,
            _ => earliest,
        }
    }

    /// Saves `text`, and all that came before it, once the stream is over the limit.
    fn save(&mut self, text: &[u8]) {
        match &mut self.saved {
            Some(Ok(saved)) => saved.append(text),
            None if self.characters > self.limit => {
                let so_far = [&self.head, self.rest.bytes(), text].concat();
                self.saved = Some(Saved::create(&self.folder, &so_far));
            }
            Some(Err(_)) | None => {}
        }
    }
}

/// Says what was left out, and how to read it.
fn marker(cut: &Cut, saved: &io::Result<Saved>) -> String {
    let Cut { first_line, last_line, characters, .. } = cut;
    let advice = match saved {
        Ok(Saved { id, is_whole: true, .. }) => {
            format!("to read them: wardsh output {id} --lines {first_line}-{last_line}")
        }
        Ok(Saved { id, .. }) => {
            format!("only the start is saved: wardsh output {id} --lines {first_line}-")
        }
        Err(cause) => format!("they could not be saved: {}", cause.kind()),
    };
    let lines = last_line + 1 - first_line;
    format!("[wardsh: {characters} characters in {lines} lines left out; {advice} ]")
}

/// Where each character starts. None counts as longer than UTF-8 allows, so that text in another
/// encoding is bounded too.
fn character_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut last_start = 0;
    (0..text.len()).filter(move |&at| {
        let is_continuation = text[at] & 0xc0 == 0x80;
        let is_start = at == 0 || !is_continuation || at - last_start == MAX_CHARACTER_BYTES;
        if is_start {
            last_start = at;
        }
        is_start
    })
}

fn count_characters(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { character_starts(text).count() }
}

fn count_newlines(text: &[u8]) -> usize {
    memchr_iter(b'\n', text).count()
}
