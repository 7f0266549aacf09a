//! Bounds what the agent is shown. The text has been redacted already, so a cut reveals nothing.

mod saved;

use std::path::PathBuf;

use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};

pub use self::saved::{Lines, Saved, find, show};
use crate::redact::Redacted;

/// Room for the marker.
const MARKER: usize = 160;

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

/// Passes on the head of a stream as it comes, and the tail when it ends, since errors come last.
pub struct Bound {
    limit: usize,
    folder: PathBuf,
    /// What has been passed on. It is kept in case the whole has to be saved.
    head: Vec<u8>,
    /// What came after the head; once there is too much, only the end of that.
    rest: Vec<u8>,
    characters: usize,
    newlines: usize,
    saved: Option<std::io::Result<Saved>>,
}

/// A character has at most four bytes, which also bounds text that is not UTF-8.
fn starts(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut last = 0;
    (0..text.len()).filter(move |&at| {
        let starts = at == 0 || text[at] & 0xc0 != 0x80 || at - last == 4;
        last = if starts { at } else { last };
        starts
    })
}

fn characters(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { starts(text).count() }
}

fn newlines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

impl Bound {
    /// A stream of more than `limit` characters is cut, and saved whole in `folder`.
    pub fn new(limit: usize, folder: PathBuf) -> Self {
        Self {
            limit,
            folder,
            head: Vec::new(),
            rest: Vec::new(),
            characters: 0,
            newlines: 0,
            saved: None,
        }
    }

    /// How many characters head and tail have between them. A tiny limit cannot hold the marker too.
    fn room(&self) -> usize {
        self.limit.saturating_sub(MARKER).max(self.limit / 2)
    }

    pub fn push(&mut self, text: Redacted) -> Redacted {
        let text = text.bytes();
        let mut shown = 0;
        if self.rest.is_empty() {
            let fits = starts(text).nth((self.room() / 2).saturating_sub(self.characters));
            let is_first_line = self.newlines == 0;
            shown = fits.map_or(text.len(), |fits| {
                memrchr(b'\n', &text[..fits])
                    .map_or(if is_first_line { fits } else { 0 }, |at| at + 1)
            });
            self.head.extend(&text[..shown]);
        }
        self.rest.extend(&text[shown..]);
        self.characters += characters(text);
        self.newlines += newlines(text);
        if let Some(Ok(saved)) = &mut self.saved {
            saved.append(text);
        } else if self.saved.is_none() && self.characters > self.limit {
            self.saved = Some(Saved::create(&self.folder, &[&self.head[..], &self.rest].concat()));
        }
        let enough = 4 * self.limit + 4;
        if self.rest.len() > 2 * enough {
            self.rest.drain(..self.rest.len() - enough);
        }
        Redacted::relayed(text[..shown].to_vec())
    }

    pub fn finish(self) -> (Redacted, Option<Cut>) {
        let Some(saved) = &self.saved else { return (Redacted::relayed(self.rest), None) };
        let surplus =
            characters(&self.rest).saturating_sub(self.room() - characters(&self.head)).max(1);
        let mut start = starts(&self.rest).nth(surplus).unwrap_or(self.rest.len());
        let next_line = memchr(b'\n', &self.rest[start - 1..]).map(|at| start + at);
        start = next_line.filter(|&at| at < self.rest.len()).unwrap_or(start);
        let tail = &self.rest[start..];

        let cut = Cut {
            id: saved.as_ref().ok().map(|saved| saved.id.clone()),
            first_line: newlines(&self.head) + 1,
            last_line: self.newlines - newlines(tail) + usize::from(self.rest[start - 1] != b'\n'),
            characters: self.characters.saturating_sub(characters(&self.head) + characters(tail)),
        };
        let (first, last) = (cut.first_line, cut.last_line);
        let how = match saved {
            Ok(saved) if saved.is_whole => {
                format!("to read them: wardsh output {} --lines {first}-{last}", saved.id)
            }
            Ok(saved) => {
                format!("only the start is saved: wardsh output {} --lines {first}-", saved.id)
            }
            Err(cause) => format!("they could not be saved: {}", cause.kind()),
        };
        let gap = if self.head.is_empty() || self.head.ends_with(b"\n") { "" } else { "\n" };
        let marker = format!(
            "{gap}[wardsh: {} characters in {} lines left out; {how} ]\n",
            cut.characters,
            last + 1 - first
        );
        (Redacted::relayed([marker.as_bytes(), tail].concat()), Some(cut))
    }
}
