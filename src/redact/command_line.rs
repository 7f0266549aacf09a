//! Finds the passwords that some programs take after a short option, and SQL after its keywords.

use super::assignment::{opening_quote, quoted_length};
use super::looks::{ahead, is_word, run};
use super::{Findings, Rules, url};

/// A program's name, an option, and whether the option's value is `user:password`.
const OPTIONS: [(&str, &str, bool); 7] = [
    ("curl", " -u", true),
    ("curl", " --user ", true),
    ("curl", " --proxy-user ", true),
    ("mysql", " -p", false),
    ("login", " -p ", false),
    ("redis-cli", " -a ", false),
    ("sshpass", " -p", false),
];

pub fn find(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    let line = ahead(text, at, 512);
    let is_program = |name: &str| {
        line.starts_with(name.as_bytes()) && line.get(run(line, is_word)) == Some(&b' ')
    };
    for (program, option, has_user) in OPTIONS.iter().filter(|(program, ..)| is_program(program)) {
        let Some(offset) = memchr::memmem::find(line, option.as_bytes()) else { continue };
        let is_same_command =
            !line[..offset].iter().any(|byte| b"|;&".contains(byte)) || *program == "curl";
        let mut start = at + offset + option.len();
        // mysql asks for the password when a space follows `-p`.
        start += usize::from(*program != "mysql" && text.get(start) == Some(&b' '));
        let mut value = word(text, start);
        if *has_user {
            value.start = memchr::memchr(b':', &text[value.clone()])
                .map_or(value.end, |colon| value.start + colon + 1);
        }
        if is_same_command && !text[value.clone()].starts_with(b"-") {
            url::mask(text, value, found);
        }
    }
    0
}

/// `IDENTIFIED BY 'password'`.
pub fn sql(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    let start = at + "IDENTIFIED BY ".len();
    if text.get(start - 1..=start) == Some(b" '") {
        url::mask(text, word(text, start), found)
    } else {
        0
    }
}

fn word(text: &[u8], at: usize) -> std::ops::Range<usize> {
    let (start, is_quoted) = opening_quote(text, at);
    let rest = ahead(text, start, 256);
    start
        ..start
            + if is_quoted {
                quoted_length(rest, &text[at..start])
            } else {
                run(rest, |byte| byte > b' ' && !b"\"'`\\".contains(&byte))
            }
}
