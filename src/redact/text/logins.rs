//! Where the password is in a URL, in a line of `.pgpass` and in a base64 login.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::{memchr, memchr3, memrchr};
use zeroize::Zeroizing;

use super::appearance::is_random;
use super::bytes::{after, is_visible_except, is_word, line_before, prefix, prefix_len, suffix};

const MAX_URL: usize = 2048;

/// The password of the URL whose authority begins at `start`, or a token in the user's place.
pub fn url_password(text: &[u8], start: usize) -> Option<Range<usize>> {
    let url = after(text, start, MAX_URL);
    // Most URLs end before any `@`.
    if url[memchr3(b'@', b' ', b'\n', url)?] != b'@' {
        return None;
    }
    let user = prefix(url, |byte| is_url_byte(byte) && !b":/?#'".contains(&byte));
    let Some(rest) = url[user.len()..].strip_prefix(b":") else {
        let name = &user[..memchr(b'@', user)?];
        return is_token(name).then_some(start..start + name.len());
    };
    let is_ipv6_host = url.starts_with(b"[");
    if is_ipv6_host || starts_with_port(rest) {
        return None;
    }
    let length = password_len(rest)?;
    // GitHub takes a token as the user, with no password or a fixed one.
    if is_token(user) && (length == 0 || rest.starts_with(b"x-oauth-basic")) {
        return Some(start..start + user.len());
    }
    let password = start + user.len() + 1;
    Some(password..password + length)
}

fn is_url_byte(byte: u8) -> bool {
    is_visible_except(byte, b"\"`<>\\")
}

fn is_token(user: &[u8]) -> bool {
    user.len() >= 20 && is_random(user)
}

/// Whether `rest`, which follows a colon, is a host's port and not a user's password.
fn starts_with_port(rest: &[u8]) -> bool {
    let digits = prefix_len(rest, |byte| byte.is_ascii_digit());
    let ends_port = |&byte: &u8| !is_url_byte(byte) || digits > 0 && b"/?#,'".contains(&byte);
    digits <= 5 && rest.get(digits).is_none_or(ends_port)
}

/// People leave `/` and `@` unescaped in a password, so it ends at the last `@` before the host.
fn password_len(rest: &[u8]) -> Option<usize> {
    // Stopping at the next URL keeps the time linear on a line that is full of them.
    let stop = (0..rest.len())
        .find(|&at| !is_url_byte(rest[at]) || rest[at] == b'@' || rest[at..].starts_with(b"://"))?;
    if rest[stop] != b'@' {
        return None;
    }
    let up_to_path = prefix(&rest[stop..], |byte| is_url_byte(byte) && !b"/?',".contains(&byte));
    Some(stop + memrchr(b'@', up_to_path)?)
}

/// The password in a line of PostgreSQL's password file: `host:port:database:user:password`.
pub fn pgpass_password(line: &[u8]) -> Option<Range<usize>> {
    let mut fields = line.splitn(5, |&byte| byte == b':');
    let host = fields.next()?;
    let port = fields.next()?;
    let database = fields.next()?;
    let user = fields.next()?;
    let password = fields.next().filter(|password| !password.is_empty())?;

    let is_plain = |field: &[u8]| {
        let is_name = field.iter().all(|&byte| is_word(byte) || b"./@".contains(&byte));
        field == b"*" || !field.is_empty() && is_name
    };
    let is_port = port == b"*" || port.len() <= 5 && port.iter().all(u8::is_ascii_digit);
    // An IPv6 address, a time and a line of /etc/shadow have colons too.
    let is_hex = database.iter().chain(user).all(u8::is_ascii_hexdigit);
    let is_last_field = password
        .iter()
        .enumerate()
        .all(|(at, &byte)| byte > b' ' && (byte != b':' || password[..at].ends_with(b"\\")));
    let is_pgpass = [host, port, database, user].into_iter().all(is_plain)
        && is_port
        && !is_hex
        && is_last_field;
    is_pgpass.then_some(line.len() - password.len()..line.len())
}

/// Whether the byte at `at` is in a name such as `arn:aws:logs:*:*:log-group:app`, whose colons
/// separate no user from a password.
pub fn is_in_resource_name(text: &[u8], at: usize) -> bool {
    let word =
        suffix(line_before(text, at + 1, 128), |byte| is_word(byte) || b":*./${}".contains(&byte));
    word.starts_with(b"arn:") || word.starts_with(b"urn:")
}

/// The `user:password` of which `text` is the base64, if it is that.
pub fn decode_login(text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let login = Zeroizing::new(STANDARD.decode(text).ok()?);
    let user = prefix_len(&login, |byte| is_word(byte) || b".@$+".contains(&byte));
    let is_text = login.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    (user > 0 && login.get(user) == Some(&b':') && is_text).then_some(login)
}
