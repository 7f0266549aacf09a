//! Reads the log from its oldest line on, and goes on reading as it grows and rotates.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::entry::{Entry, VERSION};
use super::files::{CURRENT, older};

pub struct Reader {
    state: PathBuf,
    /// The oldest first. The last stays open, so that its inode is not given to another.
    files: VecDeque<(u64, BufReader<File>)>,
    line: Vec<u8>,
    /// Lines that a crash cut short.
    pub damaged: usize,
}

impl Reader {
    pub fn new(state: &Path) -> Self {
        Self { state: state.to_owned(), files: VecDeque::new(), line: Vec::new(), damaged: 0 }
    }

    /// `None` when there is nothing more for now.
    pub fn next(&mut self) -> io::Result<Option<Entry>> {
        loop {
            let is_last = self.files.len() <= 1;
            if let Some((_, file)) = self.files.front_mut() {
                file.read_until(b'\n', &mut self.line)?;
            }
            if self.line.ends_with(b"\n") {
                match serde_json::from_slice::<Entry>(&std::mem::take(&mut self.line)) {
                    Ok(entry) if entry.version > VERSION => {
                        return Err(io::Error::other("a later wardsh wrote it. Use that one"));
                    }
                    Ok(entry) => return Ok(Some(entry)),
                    Err(_) => self.damaged += 1,
                }
            } else if !is_last {
                self.damaged += usize::from(!std::mem::take(&mut self.line).is_empty());
                self.files.pop_front();
            } else if !self.open_newer()? {
                return Ok(None);
            }
        }
    }

    /// Returns whether there are any.
    fn open_newer(&mut self) -> io::Result<bool> {
        let known = self.files.len();
        // Listed after the current one is open, so that a rotation in between loses nothing.
        let older =
            std::iter::once_with(|| older(&self.state)).flat_map(|files| files.into_iter().rev());
        for path in [self.state.join(CURRENT)].into_iter().chain(older.map(|(_, path)| path)) {
            let opened = match File::open(path) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let inode = opened.metadata()?.ino();
            match self.files.iter().position(|(open, _)| *open == inode) {
                Some(index) if index < known => break,
                Some(_) => {} // rotated while we looked
                None => self.files.insert(known, (inode, BufReader::new(opened))),
            }
        }
        Ok(self.files.len() > known)
    }
}
