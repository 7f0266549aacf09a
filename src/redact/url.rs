//! Finds the password in a URL or a connection string. The user, host and database stay.

use std::ops::Range;

use super::looks::{
    self, ahead, behind, is_common, is_placeholder, is_random, is_word, run, run_back,
};
use super::{Findings, Rules};

const LONGEST: usize = 2048;

/// The password of the URL whose authority starts at `start`, or a token in the user's place.
pub fn password(text: &[u8], start: usize) -> Option<Range<usize>> {
    let is_inside = |byte: u8| byte > b' ' && !b"\"`<>\\".contains(&byte);
    let url = &text[start..text.len().min(start + LONGEST)];
    // Most URLs end before any `@`.
    memchr::memchr3(b'@', b' ', b'\n', url).filter(|&at| url[at] == b'@')?;
    let user = run(url, |byte| is_inside(byte) && !b":/?#'".contains(&byte));
    if url.get(user) != Some(&b':') {
        let name = &url[..memchr::memchr(b'@', &url[..user])?];
        return (name.len() >= 20 && is_random(name)).then_some(start..start + name.len());
    }
    let rest = &url[user + 1..];
    let port = run(rest, |byte| byte.is_ascii_digit());
    if url[0] == b'['
        || port <= 5
            && rest
                .get(port)
                .is_none_or(|byte| b"/?#,'".contains(byte) && port > 0 || !is_inside(*byte))
    {
        return None;
    }
    // People leave `/` and `@` unescaped in a password. It ends at the last `@` before the host.
    // Stopping at the next URL keeps the time linear on a line full of them.
    let stops =
        |at: usize| !is_inside(rest[at]) || rest[at] == b'@' || rest[at..].starts_with(b"://");
    let mut end = (0..rest.len()).find(|&at| stops(at)).filter(|&at| rest[at] == b'@')?;
    let host = run(&rest[end..], |byte| is_inside(byte) && !b"/?',".contains(&byte));
    end += memchr::memrchr(b'@', &rest[end..end + host]).unwrap_or(0);
    let secret = start + user + 1..start + user + 1 + end;
    // GitHub takes a token as the user, with a fixed password.
    Some(
        if user >= 20 && is_random(&url[..user]) && (end == 0 || rest.starts_with(b"x-oauth-basic"))
        {
            start..start + user
        } else {
            secret
        },
    )
}

pub fn find(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    // JSON may write the slashes as `\/`.
    let start = at + if text[at + 1] == b'/' { 3 } else { 5 };
    password(text, start).map_or(0, |password| mask(text, password, found))
}

/// Oracle's `jdbc:oracle:thin:user/password@host`; `at` is at the `:thin:`.
pub fn find_oracle(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    let slash = at + 6 + run(ahead(text, at + 6, 64), is_word);
    let end = slash + run(ahead(text, slash, 128), |byte| byte > b' ' && !b"@\"\\".contains(&byte));
    match (text.get(slash), text.get(end)) {
        (Some(b'/'), Some(b'@')) => mask(text, slash + 1..end, found),
        _ => 0,
    }
}

/// Go's `user:password@tcp(host)/db`; `at` is at the `@`.
pub fn find_without_scheme(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    let before = behind(text, at, 256);
    let both =
        &before[before.len() - run_back(before, |byte| byte > b' ' && !b"\"'`=".contains(&byte))..];
    let user = run(both, is_word);
    if both.get(user) == Some(&b':') && !ahead(both, user, 3).ends_with(b"//") {
        mask(text, at - both.len() + user + 1..at, found)
    } else {
        0
    }
}

/// The password in a line of PostgreSQL's password file: `host:port:database:user:password`.
pub fn pgpass(line: &[u8]) -> Option<Range<usize>> {
    let mut fields = line.splitn(5, |&byte| byte == b':');
    let [host, port, database, user, password] =
        [(); 5].map(|()| fields.next().unwrap_or_default());
    let is_plain = |field: &[u8]| {
        field == b"*"
            || !field.is_empty()
                && field.iter().all(|&byte| is_word(byte) || b"./@".contains(&byte))
    };
    let is_port = port == b"*" || port.len() <= 5 && port.iter().all(u8::is_ascii_digit);
    // Not an IPv6 address, a time or a line of /etc/shadow.
    let is_hex = [database, user].iter().all(|field| field.iter().all(u8::is_ascii_hexdigit));
    let is_last = password
        .iter()
        .enumerate()
        .all(|(at, &byte)| byte > b' ' && (byte != b':' || password[..at].ends_with(b"\\")));
    ([host, port, database, user].into_iter().all(is_plain) && is_port && !is_hex && is_last)
        .then_some(line.len() - password.len()..line.len())
        .filter(|password| !password.is_empty())
}

/// Such a line, alone or as a word of a command; `at` is at the colon before the port.
pub fn find_pgpass(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    let is_inside = |byte: u8| byte > b' ' && !b"\"'`\\".contains(&byte);
    let start =
        at - run_back(behind(text, at, 256), |byte| is_word(byte) || b"./*".contains(&byte));
    // It stops at a colon too many, which keeps a line full of them quick, and at JSON's `\n`.
    let (mut end, mut colons) = (at, 0);
    while colons <= 4 && end < at + 256 {
        end += match text[end..] {
            [b'\\', b':' | b'\\', ..] => 2,
            [byte, ..] if is_inside(byte) => {
                colons += usize::from(byte == b':');
                1
            }
            _ => break,
        };
    }
    let word = &text[start..end];
    pgpass(word).map_or(0, |part| mask(text, start + part.start..start + part.end, found))
}

pub fn mask(text: &[u8], password: Range<usize>, found: &mut Findings) -> usize {
    let value = &text[password.clone()];
    let is_template =
        looks::contains(value, "${") || looks::contains(value, "%s") && !is_random(value);
    if value.len() < 3 || is_common(value) || is_placeholder(value) || is_template {
        return 0;
    }
    found.add(password.clone(), "password");
    password.end
}
