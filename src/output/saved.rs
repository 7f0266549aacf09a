//! Keeps the whole of a stream that was cut, for a while, and shows it again.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::failure::Failure;

const MAX_BYTES: usize = 64 << 20;
/// For each workspace. The oldest go first.
const MAX_TOTAL_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 1000;
const LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub struct Saved {
    pub id: String,
    pub is_whole: bool,
    file: File,
    room: usize,
}

impl Saved {
    pub fn create(folder: &Path, start: &[u8]) -> io::Result<Self> {
        prune(folder);
        let (file, path) =
            tempfile::Builder::new().prefix("o").rand_bytes(9).tempfile_in(folder)?.keep()?;
        let id = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut saved = Self { id, is_whole: true, file, room: MAX_BYTES };
        saved.append(start);
        Ok(saved)
    }

    pub fn append(&mut self, text: &[u8]) {
        let part = &text[..text.len().min(self.room)];
        self.room -= part.len();
        self.is_whole =
            self.is_whole && self.file.write_all(part).is_ok() && part.len() == text.len();
    }
}

fn age(file: &fs::Metadata) -> Duration {
    file.modified().ok().and_then(|then| then.elapsed().ok()).unwrap_or_default()
}

fn prune(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter_map(|entry| {
            entry.metadata().ok().map(|file| (age(&file), file.len(), entry.path()))
        })
        .collect();
    files.sort();
    let mut total = MAX_BYTES as u64;
    for (index, (age, size, path)) in files.into_iter().enumerate() {
        total += size;
        if age > LIFETIME || total > MAX_TOTAL_BYTES || index + 1 >= MAX_FILES {
            let _ = fs::remove_file(path);
        }
    }
}

/// The file of the output `id`, if one of `folders` has it and it has not expired.
pub fn find(
    id: &str,
    folders: impl IntoIterator<Item = PathBuf>,
) -> crate::failure::Result<PathBuf> {
    let files = folders
        .into_iter()
        .filter(|_| id.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        .map(|folder| folder.join(id));
    files
        .into_iter()
        .find(|file| file.metadata().is_ok_and(|file| file.is_file() && age(&file) <= LIFETIME))
        .ok_or_else(|| {
            Failure::not_found(format!(
                "there is no saved output {id}. It is kept for a day at most; run the command again"
            ))
        })
}

/// Lines as `10-20`, `10-`, `-20` or `10`, counted from 1.
#[derive(Clone)]
pub struct Lines(std::ops::RangeInclusive<usize>);

impl std::str::FromStr for Lines {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let number = |digits: &str, open: usize| {
            if digits.is_empty() { Some(open) } else { digits.parse().ok() }
        };
        let range = number(first, 1)
            .zip(number(last, usize::MAX))
            .filter(|(first, last)| (1..=*last).contains(first));
        range
            .map(|(first, last)| Self(first..=last))
            .ok_or("write the lines as 10-20, 10- or 10, counting from 1")
    }
}

pub fn show(file: &Path, Lines(wanted): &Lines, out: &mut impl Write) -> io::Result<()> {
    let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, File::open(file)?), 1);
    while line <= *wanted.end() {
        let buffer = reader.fill_buf()?;
        let length = memchr::memchr(b'\n', buffer).map_or(buffer.len(), |at| at + 1);
        if length == 0 {
            break;
        }
        if wanted.contains(&line) {
            out.write_all(&buffer[..length])?;
        }
        line += usize::from(buffer[length - 1] == b'\n');
        reader.consume(length);
    }
    out.flush()
}
