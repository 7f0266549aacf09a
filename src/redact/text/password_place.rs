//! Tells a word that stands as a password from the same word in a path or in prose.

use std::ops::Range;

use super::bytes::{is_one_of, is_word, line_before, suffix, suffix_len};
use super::logins::pgpass_password;
use super::names::{is_name_byte, is_secret_name};

/// What may stand between a secret's name and its value.
const PUNCTUATION: &[u8] = b" \t\"'`\\=:>,()[]|?!-";
const LINKING_WORDS: &[&str] = &["is", "or", "value", "default", "str", "string"];

/// Whether `word` is given to a secret's name, or is the password of a URL or of a login.
pub fn stands_as_password(text: &[u8], word: Range<usize>) -> bool {
    let before = line_before(text, word.start, 128);
    let goes_on = match text[word.end..] {
        [b'.', next, ..] => next.is_ascii_alphanumeric(),
        [next, ..] => is_word(next) || next == b'/',
        [] => false,
    };
    let is_in_word = matches!(before, [.., last] if is_word(*last)) && !before.ends_with(b":-");
    if goes_on || is_in_word {
        return before.ends_with(b" -p") && !goes_on;
    }
    if before.ends_with(b":") {
        let login = suffix(before, |byte| byte > b' ' && !b"\"'".contains(&byte));
        let is_pgpass = pgpass_password(&text[word.start - login.len()..word.end]).is_some();
        if is_pgpass || text.get(word.end) == Some(&b'@') {
            return true;
        }
    }
    let (earlier, mut name) = split_last_name(before);
    if is_one_of(name, LINKING_WORDS) {
        name = split_last_name(earlier).1;
    }
    is_secret_name(name)
}

/// The last name in `text`, and what comes before it.
fn split_last_name(text: &[u8]) -> (&[u8], &[u8]) {
    let text = &text[..text.len() - suffix_len(text, |byte| PUNCTUATION.contains(&byte))];
    text.split_at(text.len() - suffix_len(text, is_name_byte))
}
