//! Finds the passwords that some programs take after a short option, and SQL after its keywords.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem};

use super::header::mask_cookies;
use super::quotes::{Quote, skip_quote};
use super::url::mask_password;
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::appearance::is_random;
use crate::redact::text::bytes::{
    after, is_visible_except, is_word, line_after, line_before, mentions, mentions_any, prefix,
    suffix,
};
use crate::registry::Class;

/// How a program's name starts, and the option before its password. Spaces matter: mysql prompts
/// for the password if a space follows `-p`.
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
pub fn find_after_option(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    let line_start = line_before(text, at, 256);
    // This continues a curl command from the line above, unless it is `docker run -u 1000:1000`.
    if text[at..].starts_with(b" -u ") && line_start.trim_ascii().is_empty() {
        let password = password_of_login(text, at + " -u ".len());
        if !is_random(&text[password.clone()]) {
            return None;
        }
        return mask_password(text, password, found);
    }
    // Look no further back than the same option, so that a line of them is not read again for each.
    let same_option = memmem::rfind(line_start, after(text, at, 4)).unwrap_or(0);
    let command = suffix(&line_start[same_option..], |byte| !b"|;&".contains(&byte));
    let (_, option) = OPTIONS.iter().find(|(program, option)| {
        text[at..].starts_with(option.as_bytes()) && names_program(command, program)
    })?;

    let password = argument(text, at + option.len());
    let value = &text[password.clone()];
    let is_port = value.iter().all(|byte| b"0123456789:.".contains(byte));
    if is_port || value.starts_with(b"-") {
        return None;
    }
    mask_password(text, password, found)
}

fn names_program(command: &[u8], program: &str) -> bool {
    let mut words = command.split(|&byte| byte == b' ');
    words.any(|word| suffix(word, is_word).starts_with(program.as_bytes()))
}

/// `curl -u user:password` and `curl -b name=value`, also as the last of several short options.
/// The line may have other keywords, so none of it is skipped.
pub fn find_in_curl(text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> Option<usize> {
    let line = line_after(text, at, 512);
    for space in memchr_iter(b' ', line) {
        let rest = &line[space + 1..];
        let option = prefix(rest, is_word);
        // The next command on the line gets its own turn, if it is curl too.
        if rest.starts_with(b"| ") || rest.starts_with(b"&& ") || option == b"curl" {
            break;
        }
        let option_start = at + space + 1;
        let has_space = rest.get(option.len()) == Some(&b' ');
        if !has_space && !option.starts_with(b"-u") {
            continue;
        }
        let next_word = option_start + option.len() + 1;
        let ends_in_short_option =
            |letter| matches!(option, [b'-', b'A'..=b'z', ..] if option.ends_with(letter));

        if ends_in_short_option(b"b") && rules.is_on(Class::Header) && next_word <= text.len() {
            mask_cookies(text, skip_quote(text, next_word), found);
        } else if rules.is_on(Class::Assignment) {
            let login = if option.starts_with(b"-u") && (option.len() > 2 || !has_space) {
                option_start + "-u".len()
            } else if ends_in_short_option(b"u") || matches!(option, b"--user" | b"--proxy-user") {
                next_word
            } else {
                continue;
            };
            mask_password(text, password_of_login(text, login), found);
        }
    }
    None
}

/// `IDENTIFIED BY 'password'`. `at` is at the `BY`.
pub fn find_in_sql(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    let before = line_before(text, at, 128);
    let is_sql = text[at] == b'B' || mentions_any(before, &["user ", "grant "]);
    if !is_sql || !mentions(before, "identified ") {
        return None;
    }
    mask_password(text, argument(text, at + "BY ".len()), found)
}

/// The password of the `user:password` at `at`. It is empty if there is no colon.
fn password_of_login(text: &[u8], at: usize) -> Range<usize> {
    let login = argument(text, at);
    match memchr(b':', &text[login.clone()]) {
        Some(colon) => login.start + colon + 1..login.end,
        None => login.end..login.end,
    }
}

/// The argument at `at`, without its quotes or the `;` that ends a command.
fn argument(text: &[u8], at: usize) -> Range<usize> {
    let start = skip_quote(text, at);
    let rest = line_after(text, start, 256);
    if let Some(quote) = Quote::at(text, at) {
        return start..start + quote.value_len(rest);
    }
    let word = prefix(rest, |byte| is_visible_except(byte, b"\"'`\\"));
    start..start + word.strip_suffix(b";").unwrap_or(word).len()
}
