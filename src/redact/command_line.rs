//! Finds the passwords that some programs take after a short option, and SQL after its keywords.

use std::ops::Range;

use super::assignment::{opening_quote, quoted_length};
use super::looks::{self, ahead, behind, is_word, run, run_back};
use super::{Findings, Rules, header, url};
use crate::registry::Class;

/// How a program's name starts, and its option. mysql asks for the password if a space follows.
const OPTIONS: [(&str, &str); 11] = [
    ("mysql", " -p"),
    ("mariadb", " -p"),
    ("mongo", " -p "),
    ("login", " -p "),
    ("redis-cli", " -a "),
    ("sqlcmd", " -P "),
    ("sshpass", " -p "),
    ("sshpass", " -p"),
    ("openssl", " -pass pass:"),
    ("openssl", " -passin pass:"),
    ("openssl", " -passout pass:"),
];

/// `at` is at the space before an option.
pub fn find(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    let before = behind(text, at, 256);
    // A line of a curl command that is continued. `docker run -u 1000:1000` has numbers.
    if text[at..].starts_with(b" -u ") && before.trim_ascii().is_empty() {
        let password = after_user(text, at + 4);
        let is_made_up = looks::is_random(&text[password.clone()]);
        return if is_made_up { url::mask(text, password, found) } else { 0 };
    }
    // Not past the same option, so that a line of them is not read again for each.
    let same = memchr::memmem::rfind(before, &text[at..text.len().min(at + 4)]);
    let before = &before[same.unwrap_or(0)..];
    let command = &before[before.len() - run_back(before, |byte| !b"|;&".contains(&byte))..];
    let runs = |program: &str| {
        let mut words = command.split(|&byte| byte == b' ');
        words.any(|word| {
            word[word.len() - run_back(word, is_word)..].starts_with(program.as_bytes())
        })
    };
    let is_given = |(program, option): &&(&str, &str)| {
        text[at..].starts_with(option.as_bytes()) && runs(program)
    };
    let Some((_, option)) = OPTIONS.iter().find(is_given) else { return 0 };
    let value = word(text, at + option.len());
    let is_port = text[value.clone()].iter().all(|byte| b"0123456789:.".contains(byte));
    if is_port || text[value.clone()].starts_with(b"-") { 0 } else { url::mask(text, value, found) }
}

/// `curl -u user:password` and `curl -b name=value`, also as the last of several short options.
pub fn curl(text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> usize {
    let line = ahead(text, at, 512);
    for space in memchr::memchr_iter(b' ', line) {
        let rest = &line[space + 1..];
        let option = &rest[..run(rest, is_word)];
        let value = at + space + option.len() + 2;
        let is_short =
            |letter| matches!(option, [b'-', b'A'..=b'z', ..] if option.ends_with(letter));
        // The next command on the line, which gets its own turn if it is curl too.
        if rest.starts_with(b"| ") || rest.starts_with(b"&& ") || option == b"curl" {
            break;
        } else if rest.get(option.len()) != Some(&b' ') && !option.starts_with(b"-u") {
            continue;
        } else if is_short(b"b") && rules.has(Class::Header) && value <= text.len() {
            header::cookie_list(text, opening_quote(text, value).0, found);
        } else if !rules.has(Class::Assignment) {
            continue;
        } else if option.starts_with(b"-u") && option.len() > 2 {
            url::mask(text, after_user(text, at + space + 3), found);
        } else if is_short(b"u") || option == b"--user" || option == b"--proxy-user" {
            let start = value - usize::from(rest.get(option.len()) != Some(&b' '));
            url::mask(text, after_user(text, start), found);
        }
    }
    0
}

/// `IDENTIFIED BY 'password'`; `at` is at the `BY`.
pub fn sql(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    match looks::contains(behind(text, at, 48), "identified ") {
        true => url::mask(text, word(text, at + 3), found),
        false => 0,
    }
}

/// The password of the `user:password` at `at`.
fn after_user(text: &[u8], at: usize) -> Range<usize> {
    let both = word(text, at);
    memchr::memchr(b':', &text[both.clone()]).map_or(both.end, |colon| both.start + colon + 1)
        ..both.end
}

fn word(text: &[u8], at: usize) -> Range<usize> {
    let (start, is_quoted) = opening_quote(text, at);
    let rest = ahead(text, start, 256);
    let length = match is_quoted {
        true => quoted_length(rest, &text[at..start]),
        false => run(rest, |byte| byte > b' ' && !b"\"'`\\".contains(&byte)),
    };
    start..start + length - usize::from(!is_quoted && rest[..length].ends_with(b";"))
}
