//! Shows some of the lines of a saved output.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;

/// Lines as `10-20`, `10-`, `-20` or `10`, counted from 1.
#[derive(Clone)]
pub struct Lines(RangeInclusive<usize>);

impl FromStr for Lines {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let first = if first.is_empty() { Ok(1) } else { first.parse() };
        let last = if last.is_empty() { Ok(usize::MAX) } else { last.parse() };
        match (first, last) {
            (Ok(first), Ok(last)) if 1 <= first && first <= last => Ok(Self(first..=last)),
            _ => Err("write the lines as 10-20, 10- or 10, counting from 1"),
        }
    }
}

/// Copies the `wanted` lines of `file` to `out`, without ever having a whole line in memory.
pub fn show(file: &Path, Lines(wanted): &Lines, out: &mut impl Write) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(file)?);
    let mut line = 1;
    while line <= *wanted.end() {
        let buffer = reader.fill_buf()?;
        if buffer.is_empty() {
            break;
        }
        let newline = memchr::memchr(b'\n', buffer);
        let length = newline.map_or(buffer.len(), |at| at + 1);
        if wanted.contains(&line) {
            out.write_all(&buffer[..length])?;
        }
        if newline.is_some() {
            line += 1;
        }
        reader.consume(length);
    }
    out.flush()
}
