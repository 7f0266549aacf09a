//! Picks out the lines of a stream in which a program reports that it could not use a file.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::policy::causes::ERRORS;

const MAX_LINES: usize = 32;
/// How far a line is followed, to either side of the error.
const MAX_REACH: usize = 1024;

static FINDERS: LazyLock<[Finder; ERRORS.len()]> = LazyLock::new(|| ERRORS.map(Finder::new));

#[derive(Default)]
pub struct ErrorLines(pub Vec<String>);

impl ErrorLines {
    /// The redactor passes on whole lines, so no error is split between two pieces.
    pub fn read(&mut self, text: &[u8]) {
        for error in FINDERS.iter() {
            for at in error.find_iter(text).take(MAX_LINES - self.0.len()) {
                let near = &text[at.saturating_sub(MAX_REACH)..text.len().min(at + MAX_REACH)];
                let (before, after) = near.split_at(at.min(MAX_REACH));
                let before = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
                let mut lines = after.split(|&byte| byte == b'\n');
                let mut line = [before, lines.next().unwrap_or_default()].concat();
                if line.ends_with(b":") {
                    line.push(b' ');
                    line.extend(lines.next().unwrap_or_default());
                }
                self.0.push(String::from_utf8_lossy(&line).into_owned());
            }
        }
    }
}
