//! The text of a reserved file.
//!
//! Only what exists can be made read-only. So where git or a harness would obey a file that is missing, wardsh
//! puts one there that holds only a comment, and removes it afterwards. That comment is the evidence
//! that the file is wardsh's, also after a SIGKILL.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::host::disk;

/// A number follows it.
const COMMENT: &str = "# git reads this file, so wardsh keeps an agent from making it. It goes when the call ends.\n\
    # Folders made for it: ";
/// JSON has no comments, so this is an empty object with white space that nobody else would write.
/// A space for each folder follows it.
const EMPTY_JSON: &str = "{ \t \t \t}";

pub fn text(file: &Path, folders_made: usize) -> String {
    if file.extension().is_some_and(|ending| ending == "json" || ending == "jsonc") {
        format!("{EMPTY_JSON}{:folders_made$}\n", "")
    } else {
        format!("{COMMENT}{folders_made}\n")
    }
}

/// `None` unless the file is just as wardsh wrote it.
pub fn folders_made(file: &File) -> Option<usize> {
    let mut text = [0; COMMENT.len() + 8];
    let length = file.read_at(&mut text, 0).ok().filter(|&length| length < text.len())?;
    folders_in(&text[..length])
}

pub fn is_at(path: &Path) -> bool {
    disk::open_regular(path).is_ok_and(|file| folders_made(&file).is_some())
}

pub fn is_reserved(text: &[u8]) -> bool {
    folders_in(text).is_some()
}

fn folders_in(text: &[u8]) -> Option<usize> {
    let text = str::from_utf8(text).ok()?.strip_suffix('\n')?;
    match text.strip_prefix(EMPTY_JSON) {
        Some(spaces) => spaces.chars().all(|c| c == ' ').then_some(spaces.len()),
        None => text.strip_prefix(COMMENT)?.parse().ok(),
    }
}
