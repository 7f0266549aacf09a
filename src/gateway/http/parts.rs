//! Reads a body of any size once, and keeps the size, the hash and the start of each of its parts.
//!
//! A multipart body is cut at its boundary, which is random and so must not count in a hash. Any
//! other body is one part.

use std::io::{self, Read, Write};

use aho_corasick::AhoCorasick;
use memchr::memmem;
use sha2::{Digest, Sha256};

/// Of all parts together. A part that does not fit is shown by size and hash.
const MAX_KEPT: usize = 1 << 20;
const MAX_PARTS: usize = 1000;
const MAX_PART_HEAD: usize = 8 << 10;
const END_OF_HEAD: &[u8] = b"\r\n\r\n";

pub struct Part {
    /// In a multipart body: from the boundary up to and with the empty line.
    pub head: Vec<u8>,
    pub size: u64,
    pub sha256: [u8; 32],
    /// `None` if it is too long.
    pub content: Option<Vec<u8>>,
}

pub fn read_whole(mut body: impl Read) -> io::Result<Part> {
    let mut part = PartReader::new(false, MAX_KEPT);
    io::copy(&mut io::BufReader::with_capacity(1 << 16, &mut body), &mut part)?;
    Ok(part.finish())
}

/// `None` unless the body is only parts, with nothing before or after them.
pub fn read_multipart(body: impl Read, boundary: &str) -> io::Result<Option<Vec<Part>>> {
    let delimiter = AhoCorasick::new([format!("\r\n--{boundary}")]).map_err(io::Error::other)?;
    let mut parts = Vec::new();
    let mut current = PartReader::new(true, MAX_KEPT);
    let mut is_too_many = false;
    let cut = |_: &_, _: &[u8], current: &mut &mut PartReader| {
        let room = current.room - current.content.as_ref().map_or(0, Vec::len);
        let part = std::mem::replace(*current, PartReader::new(true, room)).finish();
        is_too_many |= parts.len() > MAX_PARTS;
        if !is_too_many {
            parts.push(part);
        }
        Ok(())
    };
    // The first boundary has no line before it.
    delimiter.try_stream_replace_all_with(b"\r\n".chain(body), &mut current, cut)?;

    let last = current.finish();
    let is_closed = last.size == 0 && matches!(&last.head[..], b"--" | b"--\r\n");
    let Some((preamble, named)) = parts.split_first() else { return Ok(None) };
    let has_head = |part: &Part| part.head.starts_with(b"\r\n") && part.head.ends_with(END_OF_HEAD);
    let is_plain = is_closed && preamble.head.is_empty() && named.iter().all(has_head);
    Ok((is_plain && !is_too_many).then(|| parts.split_off(1)))
}

struct PartReader {
    head: Vec<u8>,
    is_in_head: bool,
    size: u64,
    hash: Sha256,
    content: Option<Vec<u8>>,
    /// How long `content` may get.
    room: usize,
}

impl PartReader {
    fn new(has_head: bool, room: usize) -> Self {
        let content = Some(Vec::new());
        Self { head: Vec::new(), is_in_head: has_head, size: 0, hash: Sha256::new(), content, room }
    }

    fn finish(self) -> Part {
        let Self { head, size, hash, content, .. } = self;
        Part { head, size, sha256: hash.finalize().into(), content }
    }

    /// Returns how much of `bytes` belongs to the head.
    fn extend_head(&mut self, bytes: &[u8]) -> usize {
        let before = self.head.len();
        self.head.extend(&bytes[..bytes.len().min(MAX_PART_HEAD - before)]);
        let end = memmem::find(&self.head, END_OF_HEAD).map(|at| at + END_OF_HEAD.len());
        self.head.truncate(end.unwrap_or(MAX_PART_HEAD));
        self.is_in_head = end.is_none() && self.head.len() < MAX_PART_HEAD;
        self.head.len() - before
    }
}

impl Write for PartReader {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_in_head {
            return Ok(self.extend_head(bytes));
        }
        self.size += bytes.len() as u64;
        self.hash.update(bytes);
        self.content.take_if(|_| self.size > self.room as u64);
        if let Some(content) = &mut self.content {
            content.extend(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
