//! The text of a reserved file.
//!
//! Only what exists can be made read-only. So where git would obey a file that is missing, wardsh
//! puts one there that holds only a comment, and removes it afterwards. That comment is the evidence
//! that the file is wardsh's, also after a SIGKILL.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// A number follows it.
const COMMENT: &str = "# git reads this file, so wardsh keeps an agent from making it. It goes when the call ends.\n\
    # Folders made for it: ";

pub fn text(folders_made: usize) -> String {
    format!("{COMMENT}{folders_made}\n")
}

/// `None` unless the file is just as wardsh wrote it.
pub fn folders_made(file: &File) -> Option<usize> {
    let mut text = [0; COMMENT.len() + 8];
    let length = file.read_at(&mut text, 0).ok().filter(|&length| length < text.len())?;
    let text = str::from_utf8(&text[..length]).ok()?;
    text.strip_prefix(COMMENT)?.strip_suffix('\n')?.parse().ok()
}
