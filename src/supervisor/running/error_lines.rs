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
    /// The redactor passes on whole lines, so no line is split between two pieces. An error that
    /// ends in a colon names its file on the next line, which may come with the next piece.
    pub fn read(&mut self, text: &[u8]) {
        if let Some(last) = self.0.last_mut() {
            continue_line(last, text);
        }
        for error in FINDERS.iter() {
            for at in error.find_iter(text).take(MAX_LINES - self.0.len()) {
                let before = &text[at.saturating_sub(MAX_REACH)..at];
                let before = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
                let after = first_line(&text[at..]);
                let mut line = String::from_utf8_lossy(&[before, after].concat()).into_owned();
                continue_line(&mut line, text.get(at + after.len() + 1..).unwrap_or_default());
                self.0.push(line);
            }
        }
    }
}

fn continue_line(line: &mut String, following: &[u8]) {
    if line.ends_with(':') && line.len() < 2 * MAX_REACH && !following.is_empty() {
        line.push(' ');
        line.push_str(&String::from_utf8_lossy(first_line(following)));
    }
}

fn first_line(text: &[u8]) -> &[u8] {
    let near = &text[..text.len().min(MAX_REACH)];
    near.split(|&byte| byte == b'\n').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_on_the_next_line_is_found_wherever_the_stream_is_split() {
        let lines = ["a\n", "They are ignored by one of your .gitignore files:\n", ".env\n", "b\n"];
        for split in 0..=lines.len() {
            let mut errors = ErrorLines::default();
            errors.read(lines[..split].concat().as_bytes());
            errors.read(lines[split..].concat().as_bytes());
            assert_eq!(errors.0, ["They are ignored by one of your .gitignore files: .env"]);
        }
    }
}
